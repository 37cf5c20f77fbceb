// Adds launches to a program, and keeps count of the memory and the weights that they use.
#pragma once

#include <cstring>
#include <optional>
#include <utility>

#include "plugins/idol/cuda/program.h"
#include "plugins/idol/ops/group_norm/cuda.h"

namespace tf::idol::cuda {

// In a Launch's units.
constexpr double fma_cost(double multiply_adds) { return multiply_adds / 25e9; }
constexpr double tensor_cost(double multiply_adds) { return multiply_adds / 300e9; }
constexpr double memory_cost(double bytes) { return bytes / 2.5e9; }

// fp32 [height, width, channels] in the workspace.
struct Value {
  Place place;
  Shape shape;
  uint32_t summaries = 0;  // for each channel, if its convolution left them in Region::kSums

  size_t bytes() const { return shape.values() * sizeof(float); }
  Grouped grouped(const Machine& machine, uint32_t groups = 1) const {
    return {machine.at(place), static_cast<uint32_t>(shape.size.pixels()), shape.channels, shape.channels / groups};
  }
};

// How a convolution's input is held.
enum class Form : uint8_t { kFloats, kTerms, kPicture };

// Where its result goes.
struct Destination {
  Place place;
  bool adds = false;       // to what is there
  bool summarised = true;  // where the kernel can
};

class Builder {
 public:
  explicit Builder(Arithmetic arithmetic) : arithmetic_(arithmetic) {}

  Program finish() && { return std::move(program_); }

  void add(double cost, std::function<void(const Machine&)> run) {
    program_.launches.push_back({cost, std::move(run)});
  }
  void reserve(Place place, size_t bytes);

  // `make` gives a vector of `count` values.
  template <typename T, typename Make>
  void use(const void* key, size_t count, Make make) {
    const size_t bytes = count * sizeof(T);
    program_.weights.push_back({key, bytes, [bytes, make](void* to) { std::memcpy(to, make().data(), bytes); }});
  }
  void use(const sdk::Vector& tensor);

  Form form_for(const Conv& conv) const;
  // Writes x to `to` in that form. `norm` is null for Apply::kCopy.
  Value prepare(const Value& x, const Norm* norm, Apply apply, Form form, Place to);
  Value convolve(const Conv& conv, const Value& x, Form form, Destination to);

 private:
  void find_statistics(const Value& x, const Norm& norm);

  const Arithmetic arithmetic_;
  Program program_;
};

// Adds attention's result to x, in place. It uses the region at `spare`, and Region::kHidden.
Value attend(Builder& builder, const Attention& attention, const Value& x, Place spare);

}  // namespace tf::idol::cuda
