#include "sdk/contract/case.h"

#include <algorithm>
#include <utility>

namespace tf::sdk::contract {

void Cases::add(Where where, Case entry) {
  if (std::ranges::count(kTargets, where) == 0) return;
  entry.where = where;
  cases_.push_back(std::move(entry));
}

void Cases::add(const Case& entry) {
  for (const Where where : kTargets) add(where, entry);
}

std::string describe(const Shape& shape) {
  std::string text = "rows " + std::to_string(shape.rows);
  if (shape.n != 0) text += ", n " + std::to_string(shape.n);
  if (shape.k != 0) text += ", k " + std::to_string(shape.k);
  if (shape.variant != 0) text += ", variant " + std::to_string(shape.variant);
  return text;
}

}  // namespace tf::sdk::contract
