#pragma once

#include "core/media/exif.h"
#include "core/media/picture.h"

namespace tf::core {

PictureSize upright_size(PictureSize stored, Orientation orientation);
Picture make_upright(Picture stored, Orientation orientation);

// Makes straight alpha of premultiplied, if there is any.
void undo_premultiplying(Picture& picture);

// Always RGB.
Picture over_white(Picture picture);

// The mean of each square of `factor` pixels a side; those at the edges may be smaller.
Picture shrink(Picture picture, uint32_t factor);
PictureSize shrunk_size(PictureSize size, uint32_t factor);

}  // namespace tf::core
