#pragma once

#include <boost/json/value.hpp>
#include <set>
#include <string>

#include "host/bench/rates.h"

namespace tf::bench {

// One line of results: the table and the JSON both print its fields.
struct Row {
  boost::json::object fields;
  // Why the benchmark fails, if it does.
  std::set<std::string> problems;

  void set(const char* name, Figure figure) { fields[name] = figure ? boost::json::value(*figure) : nullptr; }
};

}  // namespace tf::bench
