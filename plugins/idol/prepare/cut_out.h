#pragma once

#include "plugins/idol/prepare/bitmap.h"

namespace tf::idol {

inline constexpr Size kIdolSize{1024, 1024};

// Idol's preparation: the object in the middle of a black RGB square of kIdolSize, `margin` times its own extent. An
// opaque picture of that size is taken as prepared already. Refuses any other that is not a cut-out of something.
Bitmap centred_cut_out(Bitmap picture, double margin);

}  // namespace tf::idol
