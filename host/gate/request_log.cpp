#include "host/gate/request_log.h"

#include <string>
#include <string_view>

#include "core/util/log.h"

namespace tf::host {
namespace {

constexpr int kClientLeft = 499;  // as nginx has it

// A client's bytes must not pass for another field, nor reach a terminal as commands.
std::string printable(std::string_view text) {
  constexpr size_t kMostBytes = 100;
  std::string shown;
  for (const unsigned char c : text.substr(0, kMostBytes)) {
    shown += c > ' ' && c < 0x7f ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return shown.empty() ? "-" : shown;
}

bool is_poll(const http::Request& request) {
  return request.path == "/health" || request.path == "/metrics" || request.path == "/v1/plugins";
}

}  // namespace

void RequestLog::add(const http::Request& request, const http::Outcome& outcome) {
  const int status = outcome.is_whole ? outcome.status : kClientLeft;
  {
    const std::lock_guard lock(mutex_);
    ++counts_[status];
  }
  std::string notes = outcome.notes;
  if (request.headers.contains("x-forwarded-for")) notes += " for=" + printable(request.header("x-forwarded-for"));
  core::log_line(status == 200 && is_poll(request) ? core::LogLevel::kDebug : core::LogLevel::kInfo,
                 fmt::format("{} {} {} {} {:.3f}s{}", request.peer.address, printable(request.method),
                             printable(request.path), status, outcome.seconds, notes));
}

std::map<int, uint64_t> RequestLog::counts_by_status() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace tf::host
