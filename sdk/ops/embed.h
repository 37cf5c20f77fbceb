#pragma once

#include <cstdint>

#include "sdk/formats/packed.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

// Looks each row's token up. The table is packed like any matrix, so a tied head shares it.
struct Embed {
  static constexpr const char* kName = "embed";

  PackedMatrix table{};
  Rows output{};
  // Null for the batch's. Otherwise a valid id for each of Pass::rows, which an earlier op of the pass may write.
  const int32_t* tokens = nullptr;

  static void plan(StepBuilder& build) {
    if (build.on_cuda()) build.name_kernel("embedding", "embed_tokens");
  }
};

namespace cpu {

inline void run(const Queue& queue, const Pass& pass, const Embed& op) {
  const int32_t* tokens = op.tokens != nullptr ? op.tokens : pass.batch->tokens;
  queue.pool.for_each(pass.rows, size_t{4} * op.table.cols,
                      [&](size_t row) { decode_row(*op.table.stored, tokens[row], op.output[row].data()); });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const Embed& op);
}

}  // namespace tf::sdk
