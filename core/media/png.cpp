#include <png.h>

#include <csetjmp>
#include <cstring>
#include <new>
#include <stdexcept>
#include <string>

#include "core/media/codecs.h"
#include "core/media/integers.h"

namespace tf::core {
namespace {

constexpr size_t kSignatureBytes = 8;
constexpr size_t kChunkFrameBytes = 12;  // length, type, checksum
constexpr size_t kHeaderChunkBytes = kChunkFrameBytes + 13;

class PngReader {
 public:
  explicit PngReader(std::string_view file) : unread_(file) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, leave, [](png_structp, png_const_charp) {});
    info_ = png_create_info_struct(png_);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    int passes = 0;
    guarded([&] {
      png_set_read_fn(png_, this, read);
      // Skips all but the pixels and their transparency; compressed text and profiles could be huge.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    Picture picture = blank_picture({png_get_image_width(png_, info_), png_get_image_height(png_, info_)},
                                    png_get_channels(png_, info_));
    const size_t line_bytes = size_t{picture.size.width} * picture.channels;
    guarded([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (size_t y = 0; y < picture.size.height; ++y) png_read_row(png_, &picture.pixels[y * line_bytes], nullptr);
      }
    });
    return picture;
  }

 private:
  [[noreturn]] static void leave(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep to, size_t count) {
    PngReader& self = *static_cast<PngReader*>(png_get_io_ptr(png));
    self.ran_out_ = count > self.unread_.size();
    if (self.ran_out_) png_longjmp(png, 1);
    std::memcpy(to, self.unread_.data(), count);
    self.unread_.remove_prefix(count);
  }

  // The library leaves by longjmp, so `calls` must own nothing that has a destructor.
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) == 0) return calls();
    if (ran_out_) refuse_cut_off("PNG");
    refuse_damaged("PNG", message_);
  }

  std::string_view unread_;
  std::string message_;
  bool ran_out_ = false;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

}  // namespace

// Not by libpng, which reaches EXIF that follows the pixels only by decoding them.
PictureHeader read_png_header(std::string_view file) {
  if (file.size() < kSignatureBytes + kHeaderChunkBytes) refuse_cut_off("PNG");
  std::string_view chunks = file.substr(kSignatureBytes);
  if (chunks.substr(4, 4) != "IHDR") refuse_damaged("PNG", "it does not begin with its header");
  PictureHeader header{{integer_at(chunks, 8, 4, ByteOrder::kBig), integer_at(chunks, 12, 4, ByteOrder::kBig)}};
  while (chunks.size() >= kChunkFrameBytes) {
    const size_t length = integer_at(chunks, 0, 4, ByteOrder::kBig);
    const std::string_view type = chunks.substr(4, 4);
    if (length > chunks.size() - kChunkFrameBytes || type == "IEND") break;
    if (type == "acTL") header.is_animated = integer_at(chunks, 8, 4, ByteOrder::kBig) > 1;
    if (type == "eXIf") header.orientation = read_exif_orientation(chunks.substr(8, length));
    chunks.remove_prefix(kChunkFrameBytes + length);
  }
  return header;
}

Picture decode_png(std::string_view file) { return PngReader(file).decode(); }

std::string encode_png(const Picture& picture) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = picture.size.width;
  image.height = picture.size.height;
  image.format = picture.channels == 4 ? PNG_FORMAT_RGBA : PNG_FORMAT_RGB;
  if (picture.pixels.size() != size_t{image.width} * image.height * PNG_IMAGE_PIXEL_CHANNELS(image.format)) {
    throw std::invalid_argument("a picture's pixels do not match its size");
  }
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(bytes, '\0');
  if (png_image_write_to_memory(&image, file.data(), &bytes, 0, picture.pixels.data(), 0, nullptr) == 0) {
    throw std::runtime_error(fmt::format("cannot write a PNG: {}", image.message));
  }
  file.resize(bytes);
  return file;
}

}  // namespace tf::core
