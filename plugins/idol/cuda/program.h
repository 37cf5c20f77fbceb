// One job as a list of launches. It is made without a device, so the plan learns its needs from the same list.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <vector>

#include "plugins/idol/cuda/weights.h"
#include "plugins/idol/target.h"
#include "sdk/cuda/blas.h"

namespace tf::idol::cuda {

// The parts of the workspace. A step's input is in one of the first two, and the other is spare.
enum class Region : uint8_t { kFirst, kSecond, kHidden, kSums, kGroups };
inline constexpr size_t kRegions = 5;

struct Place {
  Region region = Region::kFirst;
  size_t offset = 0;  // bytes

  Place operator+(size_t bytes) const { return {region, offset + bytes}; }
};

// What launches run with.
struct Machine {
  sdk::cuda::Queue queue;
  sdk::cuda::Blas& blas;
  const Weights& weights;
  std::array<std::byte*, kRegions> regions;

  template <typename T = float>
  T* at(Place place) const {
    return reinterpret_cast<T*>(regions[static_cast<size_t>(place.region)] + place.offset);
  }
};

struct Launch {
  double cost = 0;  // about its milliseconds on an H100
  std::function<void(const Machine&)> run;
};

struct Program {
  std::vector<Launch> launches;
  std::array<size_t, kRegions> region_bytes{};
  std::vector<Weight> weights;  // the same for every size of picture
};

struct Arithmetic {
  bool split = false;
  bool hopper = false;
};

Program lower(const Vae& vae, Arithmetic arithmetic, const Encoding& job);
Program lower(const Vae& vae, Arithmetic arithmetic, const Decoding& job);

}  // namespace tf::idol::cuda
