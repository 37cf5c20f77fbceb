// Compares two targets block by block, through tf.inspect/1.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "core/plugins/language_instance.h"
#include "host/verify/report.h"

namespace tf::host::verification {

struct Trace {
  struct Block {
    std::vector<float> output;     // [rows, hidden]: the residual after the block
    std::vector<int32_t> experts;  // [rows, top_k]; empty unless the block routes
  };

  size_t rows = 0;
  std::map<uint32_t, Block> blocks;        // empty if the plugin cannot trace
  std::vector<std::vector<float>> logits;  // of the last rows
};

// Of a text's first few tokens, in both arithmetics: few enough for a CPU to finish the largest model.
Trace record_trace(core::LanguageInstance& instance, std::span<const int32_t> tokens);

void compare_traces(Report& report, const Trace& actual, const Trace& expected);

}  // namespace tf::host::verification
