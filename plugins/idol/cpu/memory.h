// Where the CPU target keeps things. All places and sizes count values, of fp32 or float64.
#pragma once

#include <cstddef>
#include <map>

#include "plugins/idol/target.h"

namespace tf::idol::cpu {

// Attention scores this many queries at a time.
inline constexpr size_t kSliceQueries = 768;

struct WeightPlaces {
  WeightPlaces(const Vae& vae, const Setup& setup);

  std::map<const Conv*, size_t> convs;  // the packed weights, then the bias
  std::map<const Norm*, size_t> norms;  // the gain, then the bias
  size_t total = 0;
};

size_t packed_values(const Conv& conv);

// Enough for any picture of up to Setup::max_pixels.
struct WorkspaceSizes {
  WorkspaceSizes(const Vae& vae, const Setup& setup);

  size_t total() const { return 3 * activation + 2 * packed_keys + scores; }

  size_t activation = 0;
  size_t packed_keys = 0;  // as many again for the values
  size_t scores = 0;
  size_t norm_scratch = 0;  // always float64, and apart from the total
};

}  // namespace tf::idol::cpu
