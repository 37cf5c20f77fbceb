#include "host/cli/piped_input.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "core/util/bytes.h"
#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::host {

std::string read_piped_input() {
  constexpr size_t kMostBytes = 32 * core::kMiB;
  if (isatty(STDIN_FILENO) != 0) return {};
  if (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 0) == 0) {
    core::log_info("waiting for standard input; </dev/null goes without it");
  }
  std::string text;
  std::array<char, 65536> chunk{};
  while (const ssize_t count = read(STDIN_FILENO, chunk.data(), chunk.size())) {
    if (count < 0) {
      if (errno == EINTR) continue;
      if (errno == EBADF) break;  // closed, or open for writing alone, as nohup leaves it
      throw core::InputError(fmt::format("cannot read standard input: {}", std::strerror(errno)));
    }
    text.append(chunk.data(), count);
    if (text.size() > kMostBytes) {
      throw core::InputError(fmt::format("standard input has more than {}", core::format_bytes(kMostBytes)));
    }
  }
  if (text.find('\0') != std::string::npos) {
    throw core::InputError("standard input is not UTF-8 text; give a picture with --image, and a clip with --video");
  }
  if (constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF"; text.starts_with(kByteOrderMark)) {
    text.erase(0, kByteOrderMark.size());
  }
  return text;
}

}  // namespace tf::host
