// What the ops' cases share.
#pragma once

#include <string>
#include <utility>

#include "plugins/idol/ops/terms.h"
#include "sdk/contract/op.h"
#include "sdk/contract/sums.h"

namespace tf::idol {

using sdk::contract::Case;
using sdk::contract::Cases;
using sdk::contract::Expected;
using sdk::contract::gamma;
using sdk::contract::kRound;
using sdk::contract::Layout;
using sdk::contract::Precision;
using sdk::contract::Table;
using sdk::contract::Tensor;
using sdk::contract::Trial;
using sdk::contract::Type;
using sdk::contract::Where;

// The low term is within 2^-8 of what the high one leaves, which is within 2^-8 of the value.
inline constexpr double kSplitRounds = 0x1p-16 / kRound;

// `entry` with a body whose reference rounds to fp16 somewhere. The bound must be tight enough to tell.
inline void add_control(Cases& cases, Case entry, const std::string& flaw, std::function<void(Trial&)> body) {
  entry.name = "planted." + entry.name + "." + flaw;
  entry.body = std::move(body);
  entry.planted = sdk::contract::Gate::kShapes;
  entry.ops = {};
  entry.served = entry.small;
  cases.add(Where::kCuda, std::move(entry));
}

// Row by row, with a tensor for each term.
struct TermsOutput {
  TermsOutput(Trial& trial, uint32_t rows, uint32_t width)
      : high(trial.output(rows, width, Layout::kBf16)), low(trial.output(rows, width, Layout::kBf16)) {}

  cuda::Terms terms() const {
    return {.high = high.as<uint16_t>(), .low = low.as<uint16_t>(), .row_stride = high.width};
  }

  Table read(const Trial& trial) const {
    Table sum = trial.read(high);
    const Table rest = trial.read(low);
    for (size_t i = 0; i < sum.values.size(); ++i) sum.values[i] += rest.values[i];
    return sum;
  }

  Tensor high;
  Tensor low;
};

}  // namespace tf::idol
