// HEIC and AVIF hold a frame of video, whose decoder takes what the frame asks for, whatever the file's header says. So
// they are read by a confined program of their own, with memory for the size in that header.
#include <algorithm>
#include <filesystem>
#include <sstream>

#include "core/media/child.h"
#include "core/media/codecs.h"
#include "core/media/pixels.h"
#include "core/util/ascii.h"
#include "core/util/bytes.h"

namespace tf::core {
namespace {

constexpr std::string_view kName = "HEIC or AVIF";
constexpr std::chrono::seconds kTimeout(60);
constexpr uint32_t kThreads = 4;
constexpr uint64_t kBaseBytes = 768 * kMiB;  // mostly for a thread on each core
constexpr uint64_t kBytesAPixel = 32;        // two copies in four samples of 16 bits, and their conversions
constexpr size_t kLineBytes = 64;

struct Output {
  PictureSize size;
  uint32_t channels = 0;
  bool is_premultiplied = false;
  std::string pixels;
};

// With 0 pixels it reads only the header.
Output run_decoder(std::string_view file, uint64_t pixels) {
  static const std::filesystem::path kProgram =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "tools" / "tf-heif";
  if (!std::filesystem::exists(kProgram)) refuse_damaged(kName, "the server lacks its program tools/tf-heif");
  std::vector<std::string> command = {kProgram};
  if (pixels > 0) command.emplace_back("pixels");
  Output output;
  const auto take = [&](std::string_view bytes) {
    if (output.pixels.append(bytes).size() > kLineBytes + 4 * pixels) refuse_damaged(kName, "it has too many pixels");
  };
  const ChildLimits limits{std::chrono::steady_clock::now() + kTimeout, kBaseBytes + kBytesAPixel * pixels, kThreads};
  ChildEnd end = run_child(command, sealed_file(file), limits, take, {});
  std::erase_if(end.errors, [](unsigned char c) { return c < ' ' || c > '~'; });
  if (end.kind == ChildEnd::Kind::kFailed) refuse_damaged(kName, end.errors.substr(0, 200));
  if (end.kind != ChildEnd::Kind::kSucceeded)
    refuse_damaged(kName, "its decoder crashed, or ran out of time or memory");

  std::string_view rest = output.pixels;
  std::istringstream(std::string(take_until(rest, '\n'))) >> output.size.width >> output.size.height >>
      output.channels >> output.is_premultiplied;
  output.pixels.erase(0, output.pixels.size() - rest.size());
  return output;
}

}  // namespace

PictureHeader read_heif_header(std::string_view file) { return {run_decoder(file, 0).size}; }

Picture decode_heif(std::string_view file) {
  const PictureSize size = read_heif_header(file).size;
  const Output output = run_decoder(file, uint64_t{size.width} * size.height);
  Picture picture = blank_picture(size, output.channels == 4 ? 4 : 3);
  if (output.pixels.size() != picture.pixels.size())
    refuse_damaged(kName, "its pixels are not of the size in its header");
  std::ranges::copy(output.pixels, picture.pixels.begin());
  if (output.is_premultiplied) undo_premultiplying(picture);
  return picture;
}

}  // namespace tf::core
