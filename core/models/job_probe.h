// For the job by which two builds of a tower or a VAE are compared.
#pragma once

#include <random>
#include <string_view>
#include <vector>

#include "core/media/picture.h"

namespace tf::core {

inline Picture probe_picture() {
  Picture picture = blank_picture({64, 64});
  std::minstd_rand random(1);
  for (uint8_t& value : picture.pixels) value = static_cast<uint8_t>(random());
  return picture;
}

template <typename Value>
std::string_view bytes_of(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

}  // namespace tf::core
