#include <csetjmp>
#include <cstdio>
// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include "core/media/codecs.h"

namespace tf::core {
namespace {

// Encoders write about ten. Each costs a pass over the whole picture, however few bytes it takes.
constexpr int kMaxScans = 100;

// JPEG stores the inks inverted, as Adobe's programs began to.
void inks_to_rgb(const uint8_t* inks, size_t count, uint8_t* rgb) {
  for (size_t i = 0; i < count; ++i) {
    for (size_t c = 0; c < 3; ++c) rgb[3 * i + c] = (inks[4 * i + c] * inks[4 * i + 3] + 127) / 255;
  }
}

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = leave;
    errors_.emit_message = note_warning;
    progress_.progress_monitor = count_scans;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  PictureHeader open(std::string_view file) {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
    });
    PictureHeader header{{jpeg_.image_width, jpeg_.image_height}};
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (!data.starts_with(kExifPrefix)) continue;
      header.orientation = read_exif_orientation(data);
      break;
    }
    return header;
  }

  Picture decode() {
    const size_t width = jpeg_.image_width;
    const bool has_inks = jpeg_.out_color_space == JCS_CMYK;
    if (!has_inks) jpeg_.out_color_space = JCS_RGB;
    Picture picture = blank_picture({jpeg_.image_width, jpeg_.image_height}, 3);
    std::vector<uint8_t> inks(has_inks ? 4 * width : 0);
    guarded([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        uint8_t* rgb = picture.pixels.data() + 3 * width * jpeg_.output_scanline;
        JSAMPROW line = has_inks ? inks.data() : rgb;
        jpeg_read_scanlines(&jpeg_, &line, 1);
        if (has_inks) inks_to_rgb(line, width, rgb);
      }
    });
    // Only a single Huffman scan can show that it lacks nothing but the end marker.
    if (ran_out_ && (jpeg_has_multiple_scans(&jpeg_) || jpeg_.arith_code)) refuse_cut_off("JPEG");
    return picture;
  }

 private:
  static JpegReader& self(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  [[noreturn]] static void leave(j_common_ptr jpeg) { std::longjmp(self(jpeg).way_out_, 1); }

  // Viewers show slightly damaged files, and so do we. But the library would fill a missing part with grey.
  static void note_warning(j_common_ptr jpeg, int level) {
    if (level >= 0) return;
    if (self(jpeg).ran_out_) leave(jpeg);
    self(jpeg).ran_out_ = jpeg->err->msg_code == JWRN_JPEG_EOF;
  }

  static void count_scans(j_common_ptr jpeg) {
    if (self(jpeg).jpeg_.input_scan_number > kMaxScans) leave(jpeg);
  }

  // The library leaves by longjmp, so `calls` must own nothing that has a destructor.
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (setjmp(way_out_) == 0) return calls();
    if (ran_out_) refuse_cut_off("JPEG");
    if (jpeg_.input_scan_number > kMaxScans) refuse_damaged("JPEG", fmt::format("it has over {} scans", kMaxScans));
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message);
    refuse_damaged("JPEG", message);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf way_out_{};
  bool ran_out_ = false;
};

}  // namespace

PictureHeader read_jpeg_header(std::string_view file) { return JpegReader().open(file); }

Picture decode_jpeg(std::string_view file) {
  JpegReader reader;
  reader.open(file);
  return reader.decode();
}

}  // namespace tf::core
