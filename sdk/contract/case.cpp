#include "sdk/contract/case.h"

#include <algorithm>

#include "sdk/program/op.h"

namespace tf::sdk::contract {

void Cases::add(Where where, Case entry) {
  if (std::ranges::count(kTargets, where) == 0) return;
  entry.where = where;
  cases_.push_back(entry);
  for (const std::string& op : entry.ops) {
    const Replacement* replacement = Replacement::find(op, where);
    if (replacement == nullptr || entry.planted) continue;
    Case& copy = cases_.emplace_back(entry);
    copy.name += ".replaced";
    copy.kernels = replacement->names;
    copy.tests_replacement = true;
  }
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
