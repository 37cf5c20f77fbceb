#pragma once

#include <cstdint>

namespace tf::idol {

struct Size {
  uint32_t width = 0;
  uint32_t height = 0;

  uint64_t pixels() const { return uint64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

struct Shape {
  Size size;
  uint32_t channels = 0;

  uint64_t values() const { return size.pixels() * channels; }
};

// How a convolution reads its input. Outside the picture all is zero.
enum class Window : uint8_t {
  kPoint,  // 1x1
  kSame,   // 3x3, centred
  kDown,   // 3x3 at stride 2, padded only on the right and below
  kUp,     // 3x3, centred, over the input doubled by repeating each pixel
};

constexpr uint32_t side_of(Window window) { return window == Window::kPoint ? 1 : 3; }

constexpr Size size_after(Window window, Size input) {
  if (window == Window::kDown) return {input.width / 2, input.height / 2};
  return window == Window::kUp ? Size{2 * input.width, 2 * input.height} : input;
}

// Along one axis, the input that tap `tap` of output `at` reads; -1 for the padding.
constexpr int64_t source_of(Window window, uint32_t at, uint32_t tap, uint32_t input_extent) {
  if (window == Window::kPoint) return at;
  int64_t source = window == Window::kDown ? 2 * int64_t{at} + tap : int64_t{at} + tap - 1;
  if (window == Window::kUp) source >>= 1;
  return source < input_extent ? source : -1;
}

}  // namespace tf::idol
