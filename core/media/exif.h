#pragma once

#include <cstdint>
#include <string_view>

namespace tf::core {

// What makes a stored picture upright, under EXIF's numbers.
enum class Orientation : uint8_t {
  kUpright = 1,
  kMirror = 2,
  kHalfTurn = 3,
  kFlip = 4,
  kTranspose = 5,
  kTurnRight = 6,
  kTransverse = 7,
  kTurnLeft = 8,
};

inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

// From a TIFF structure, after kExifPrefix or not. Damaged metadata is no reason to refuse a picture: it is upright.
Orientation read_exif_orientation(std::string_view exif);

}  // namespace tf::core
