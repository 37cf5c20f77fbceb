// build: core/media/exif.cpp
#include "core/media/exif.h"

#include "tests/fuzz/fuzz.h"

void fuzz(std::string_view input) {
  using tf::core::Orientation;
  const Orientation orientation = tf::core::read_exif_orientation(input);
  require(orientation >= Orientation::kUpright && orientation <= Orientation::kTurnLeft);
}
