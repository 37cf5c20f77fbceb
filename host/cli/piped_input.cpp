#include "host/cli/piped_input.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "core/util/bytes.h"
#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::host {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kPatience{3};
constexpr size_t kMostBytes = 32 * core::kMiB;

// Its end counts too. A negative time has no limit.
bool input_comes_within(int milliseconds) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  int ready = 0;
  while ((ready = poll(&input, 1, milliseconds)) < 0 && errno == EINTR) {
  }
  return ready > 0;
}

// nohup leaves it open for writing alone.
bool can_be_read() {
  const int flags = fcntl(STDIN_FILENO, F_GETFL);
  return flags >= 0 && (flags & O_ACCMODE) != O_WRONLY && isatty(STDIN_FILENO) == 0;
}

bool is_standard_input(const std::string& file) {
  std::error_code absent;
  return std::filesystem::equivalent(file, "/dev/stdin", absent);
}

}  // namespace

PipedInput::PipedInput(const std::vector<std::string>& other_inputs)
    : deadline_(Clock::now() + kPatience),
      is_awaited_(can_be_read() && std::ranges::none_of(other_inputs, is_standard_input)) {}

std::string PipedInput::read() {
  if (!is_awaited_) return {};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
  if (!input_comes_within(static_cast<int>(std::max<int64_t>(left.count(), 0)))) {
    core::log_warning("nothing came on standard input in {} s, so the prompt stands alone; </dev/null saves the wait",
                      kPatience.count());
    return {};
  }
  is_awaited_ = false;
  std::string text;
  std::array<char, 65536> chunk{};
  for (ssize_t count = 1; count != 0 && input_comes_within(-1);) {
    count = ::read(STDIN_FILENO, chunk.data(), chunk.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
      throw core::InputError(fmt::format("cannot read standard input: {}", std::strerror(errno)));
    }
    text.append(chunk.data(), std::max<ssize_t>(count, 0));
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

void PipedInput::refuse_if_late() const {
  if (char byte = 0; is_awaited_ && input_comes_within(0) && ::read(STDIN_FILENO, &byte, 1) > 0) {
    throw core::InputError("the piped input came too late for this answer; write it to a file, and give that with <");
  }
}

}  // namespace tf::host
