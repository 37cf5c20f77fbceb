#pragma once

#include <cstdint>
#include <map>
#include <mutex>

#include "host/http/exchange.h"

namespace tf::host {

// Where every request ends: one line in the log, and a count. Any thread may call it.
class RequestLog {
 public:
  void add(const http::Request& request, const http::Outcome& outcome);
  std::map<int, uint64_t> counts_by_status() const;

 private:
  mutable std::mutex mutex_;
  std::map<int, uint64_t> counts_;
};

}  // namespace tf::host
