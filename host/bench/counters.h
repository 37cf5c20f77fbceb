#pragma once

#include <map>
#include <string>

#include "host/bench/endpoint.h"
#include "host/bench/rates.h"

namespace tf::bench {

// A model's running totals, by name. tf-host has them in /health; other servers have none.
class Counters {
 public:
  static Counters read(const Endpoint& endpoint, const std::string& model);

  // A total that `earlier` lacks had not started counting. If either reading failed, there are none.
  Counters since(const Counters& earlier) const;
  Counters& operator+=(const Counters& other);
  Figure operator[](const std::string& name) const;

 private:
  std::map<std::string, double> totals_;
  bool read_ = false;
};

}  // namespace tf::bench
