#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/media/codecs.h"

namespace tf::core {
namespace {

// Reads as far as the pixels of the first frame.
class GifReader {
 public:
  explicit GifReader(std::string_view file) : rest_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, read, &error));
    if (!gif_) refuse(error);
    for (GifRecordType record = next_record(); record != IMAGE_DESC_RECORD_TYPE; record = next_record()) {
      if (record == TERMINATE_RECORD_TYPE) refuse_damaged("GIF", "it has no frame");
      read_extension();
    }
    check(DGifGetImageDesc(gif_.get()));
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;

  // A frame that juts out widens the screen, as in browsers.
  PictureSize size() const {
    const GifImageDesc& frame = gif_->Image;
    return {static_cast<uint32_t>(std::max(gif_->SWidth, frame.Left + frame.Width)),
            static_cast<uint32_t>(std::max(gif_->SHeight, frame.Top + frame.Height))};
  }

  // What the frame leaves of the screen is transparent.
  Picture decode() {
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width == 0 || frame.Height == 0) refuse_damaged("GIF", "its first frame has no pixels");
    const bool fills_screen = size() == PictureSize{uint32_t(frame.Width), uint32_t(frame.Height)};
    Picture picture = blank_picture(size(), fills_screen && transparent_ == NO_TRANSPARENT_COLOR ? 3 : 4);
    const Palette colours = palette();
    std::vector<GifPixelType> line(frame.Width);
    for (const int y : line_order()) {
      check(DGifGetLine(gif_.get(), line.data(), frame.Width));
      uint8_t* to = &picture.pixels[(size_t{picture.size.width} * (frame.Top + y) + frame.Left) * picture.channels];
      for (const GifPixelType index : line) to = std::copy_n(colours[index].begin(), picture.channels, to);
    }
    return picture;
  }

 private:
  using Palette = std::array<std::array<uint8_t, 4>, 256>;
  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int read(GifFileType* gif, GifByteType* to, int wanted) {
    GifReader& self = *static_cast<GifReader*>(gif->UserData);
    const size_t count = self.rest_.copy(reinterpret_cast<char*>(to), wanted);
    self.rest_.remove_prefix(count);
    self.is_cut_off_ |= count < static_cast<size_t>(wanted);
    return static_cast<int>(count);
  }

  [[noreturn]] void refuse(int error) const {
    if (is_cut_off_) refuse_cut_off("GIF");
    const char* cause = GifErrorString(error);
    refuse_damaged("GIF", cause != nullptr ? cause : "it is damaged");
  }

  void check(int status) const {
    if (status != GIF_OK) refuse(gif_->Error);
  }

  GifRecordType next_record() {
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    check(DGifGetRecordType(gif_.get(), &record));
    return record;
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // its length, then its bytes
    check(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control;
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  Palette palette() const {
    const ColorMapObject* map = gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    if (map == nullptr) refuse_damaged("GIF", "it has no palette");
    Palette colours;
    for (int i = 0; i < std::ssize(colours); ++i) {
      const GifColorType colour = i < map->ColorCount ? map->Colors[i] : GifColorType{};
      colours[i] = {colour.Red, colour.Green, colour.Blue, static_cast<uint8_t>(i == transparent_ ? 0 : 255)};
    }
    return colours;
  }

  std::vector<int> line_order() const {
    using Passes = std::vector<std::array<int, 2>>;  // each its first line and its step
    std::vector<int> lines;
    for (const auto [first, step] : gif_->Image.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int y = first; y < gif_->Image.Height; y += step) lines.push_back(y);
    }
    return lines;
  }

  std::string_view rest_;
  bool is_cut_off_ = false;
  int transparent_ = NO_TRANSPARENT_COLOR;
  std::unique_ptr<GifFileType, Close> gif_;
};

}  // namespace

PictureHeader read_gif_header(std::string_view file) { return {GifReader(file).size()}; }

Picture decode_gif(std::string_view file) { return GifReader(file).decode(); }

}  // namespace tf::core
