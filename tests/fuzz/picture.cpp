// build: core/media/picture.cpp core/media/exif.cpp core/media/format.cpp core/media/pixels.cpp
// build: core/media/jpeg.cpp core/media/png.cpp core/media/webp.cpp -ljpeg -lpng -lwebp -lwebpdemux -lfmt
#include "core/media/picture.h"

#include "tests/fuzz/fuzz.h"

void fuzz(std::string_view input) {
  using namespace tf::core;
  const PictureOptions options{.max_pixels = 1 << 16};
  const Picture picture = decode_picture(input, options);
  require(picture.size == read_picture_size(input, options));
  require(picture.pixels.size() == size_t{picture.size.width} * picture.size.height * 3);
}
