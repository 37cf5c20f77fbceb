// The text that stands around a picture's or a clip's rows in the prompt.
#pragma once

#include <cstdint>
#include <span>

#include "abi/vision.h"

namespace tf::radio {

// `runs` has the count of rows of the image, or of each tubelet.
void tell_layout(const tf_media& media, std::span<const uint32_t> runs, const tf_vision_layout& layout);

}  // namespace tf::radio
