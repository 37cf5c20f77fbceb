// build: core/media/picture.cpp core/media/exif.cpp core/media/format.cpp core/media/pixels.cpp
// build: core/media/jpeg.cpp core/media/png.cpp core/media/webp.cpp -ljpeg -lpng -lwebp -lwebpdemux -lfmt
// build: core/media/bmp.cpp core/media/gif.cpp core/media/tiff.cpp -lstb -lgif -ltiff
// build: core/media/heif.cpp core/media/child.cpp core/media/confinement.cpp
#include "core/media/picture.h"

#include "tests/fuzz/fuzz.h"

void fuzz(std::string_view input) {
  using namespace tf::core;
  const PictureOptions options{.max_pixels = 1 << 16};
  const Picture picture = decode_picture(input, options);
  require(picture.size == read_picture_size(input, options));
  require(picture.pixels.size() == size_t{picture.size.width} * picture.size.height * 3);
}
