#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <new>

#include "core/media/codecs.h"
#include "core/media/pixels.h"

namespace tf::core {
namespace {

// One strip of the largest picture, in four samples of 16 bits. A tile's size is not bound by the picture's.
constexpr tmsize_t kMaxBlockBytes = tmsize_t{512} << 20;
constexpr uint64_t kUsualTilePixels = uint64_t{2048} * 2048;

// Of the file's first page.
class TiffReader {
 public:
  explicit TiffReader(std::string_view file) : file_(file) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMaxBlockBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_error, nullptr);
    tiff_.reset(TIFFClientOpenExt(
        "picture", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t self) -> toff_t { return of(self).file_.size(); }, nullptr, nullptr,
        options.get()));
    if (!tiff_) refuse();
  }
  TiffReader(const TiffReader&) = delete;
  TiffReader& operator=(const TiffReader&) = delete;

  PictureHeader header() const {
    PictureHeader header{{tag<uint32_t>(TIFFTAG_IMAGEWIDTH), tag<uint32_t>(TIFFTAG_IMAGELENGTH)}};
    const auto orientation = tag<uint16_t>(TIFFTAG_ORIENTATION);
    if (orientation >= 1 && orientation <= 8) header.orientation = static_cast<Orientation>(orientation);
    return header;
  }

  Picture decode() {
    const PictureSize size = header().size;
    check_tiles(size);
    const bool is_premultiplied = claim_premultiplied();
    TIFFRGBAImage image;
    if (TIFFRGBAImageBegin(&image, tiff_.get(), 1, error_.data()) == 0) refuse();
    const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> ending(&image, TIFFRGBAImageEnd);
    image.orientation = image.req_orientation = ORIENTATION_TOPLEFT;  // as stored
    std::vector<uint32_t> raster(size_t{size.width} * size.height);
    if (TIFFRGBAImageGet(&image, raster.data(), size.width, size.height) == 0) refuse();

    Picture picture = blank_picture(size, image.alpha != 0 ? 4 : 3);
    uint8_t* to = picture.pixels.data();
    for (const uint32_t pixel : raster) {
      for (uint32_t c = 0; c < picture.channels; ++c) *to++ = static_cast<uint8_t>(pixel >> 8 * c);
    }
    if (is_premultiplied) undo_premultiplying(picture);
    return picture;
  }

 private:
  static TiffReader& of(thandle_t self) { return *static_cast<TiffReader*>(self); }

  static tmsize_t read(thandle_t handle, void* to, tmsize_t wanted) {
    TiffReader& self = of(handle);
    const size_t count = self.at_ < self.file_.size() ? self.file_.copy(static_cast<char*>(to), wanted, self.at_) : 0;
    self.at_ += count;
    self.is_cut_off_ |= count < static_cast<size_t>(wanted);
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    TiffReader& self = of(handle);
    return self.at_ = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? self.at_ : self.file_.size());
  }

  static int note_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format, va_list values) {
    if (self != nullptr) std::vsnprintf(of(self).error_.data(), of(self).error_.size(), format, values);
    return 1;  // and print nothing
  }

  [[noreturn]] void refuse() const {
    if (is_cut_off_) refuse_cut_off("TIFF");
    refuse_damaged("TIFF", error_.data());
  }

  template <typename Value>
  Value tag(uint32_t name) const {
    Value value = 0;
    TIFFGetField(tiff_.get(), name, &value);
    return value;
  }

  // Each tile is decoded whole, however little of it the picture covers.
  void check_tiles(PictureSize size) const {
    const uint64_t tile_pixels = uint64_t{tag<uint32_t>(TIFFTAG_TILEWIDTH)} * tag<uint32_t>(TIFFTAG_TILELENGTH);
    const uint64_t most = 16 * std::max(uint64_t{size.width} * size.height, kUsualTilePixels);
    if (tile_pixels > most / std::max<uint32_t>(TIFFNumberOfTiles(tiff_.get()), 1)) {
      refuse_damaged("TIFF", "its tiles are far larger than its picture");
    }
  }

  // libtiff premultiplies straight alpha, which loses bits, unless it is told that this has been done. Returns the
  // truth.
  bool claim_premultiplied() {
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    if (TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) return false;
    if (kinds[0] != EXTRASAMPLE_UNASSALPHA) return kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    std::vector<uint16_t> claimed(kinds, kinds + count);
    claimed[0] = EXTRASAMPLE_ASSOCALPHA;
    TIFFSetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, count, claimed.data());
    return false;
  }

  std::string_view file_;
  uint64_t at_ = 0;
  bool is_cut_off_ = false;
  std::array<char, 1024> error_{};  // of the size that libtiff asks for
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace

PictureHeader read_tiff_header(std::string_view file) { return TiffReader(file).header(); }

Picture decode_tiff(std::string_view file) { return TiffReader(file).decode(); }

}  // namespace tf::core
