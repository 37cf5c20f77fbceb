#pragma once

#include <ostream>
#include <string>

#include "host/bench/row.h"

namespace tf::bench {

// Prints rows as they come, with a column for each field that they have, and a heading whenever the columns change.
class Table {
 public:
  explicit Table(std::ostream& out) : out_(out) {}

  void print(const Row& row);

 private:
  std::ostream& out_;
  std::string heading_;
};

}  // namespace tf::bench
