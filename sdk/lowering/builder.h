// What a block is written with. A block asks the builder for its weights, its activations and its state, and adds ops
// over them. From that alone the engine plans its memory, and snapshots, rolls back and hands over its lanes.
//
// A block is lowered twice, to plan and to load, and must do the same both times. It reads no weight and touches no
// pointer that it is given here. Whatever does not fit throws TF_UNSUPPORTED, with its name.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "sdk/base/kv_cache.h"
#include "sdk/lowering/program.h"
#include "sdk/ops/linear/linear.h"

namespace tf::sdk {

// Where a program lies. As it is constructed, it only measures, for one lane and one page.
struct Memory {
  Arena weights{};
  Arena drafter_weights{};
  Arena lasting{};
  Arena scratch{};
  Arena lane_state{};
  Arena page_pool{};
  uint32_t lanes = 1;
  uint32_t pages = 1;
};

// Throws TF_UNSUPPORTED unless `holds`, for what is described and would not be computed.
void require(bool holds, const std::string& problem);

class Builder : public StepBuilder {
 public:
  Builder(Where where, const Limits& limits, uint32_t max_context, const Memory& memory, KernelSink sink);

  const Limits limits;
  Program program;
  std::vector<Steps> blocks;  // the model's so far, which a drafter may add to
  // These hold for what is added next.
  float norm_epsilon = 0;
  std::string stage_prefix;
  bool in_drafter = false;

  // ---- Weights. A matrix that is asked for again, as a tied head is, is placed once. On CUDA the next build
  // is lent the packed matrices if their names, formats and shapes are equal, so rename one whose values you change.

  PackedMatrix pack(const Matrix& matrix);
  // For matrices of which a round reads only a part: an embedding table, or experts, all of one shape and format.
  PackedMatrix pack_stack(std::vector<Matrix> stack);
  // As fp32, padded with zeros. Null for an absent vector; otherwise it must have `size` values.
  const float* floats(const std::string& name, const Vector& vector, uint32_t size);
  // `make` is called when the model is loaded, and may read weights.
  const float* floats(uint32_t size, std::function<std::vector<float>()> make);

  // ---- Activations, for max_rows rows or `per_row` times as many. They start as garbage, which a
  // Rowwise with no input clears, and last until the block ends.

  Rows rows(uint32_t width, size_t per_row = 1) { return rows_in(scratch, width, max_rows * per_row); }
  Operand operand(uint32_t width, size_t per_row = 1) { return operand_in(scratch, width, max_rows * per_row); }
  Rows rows_in(Arena& arena, uint32_t width, size_t count) const;
  Operand operand_in(Arena& arena, uint32_t width, size_t count) const;

  // ---- State. It is undefined where the lane has not written it: at position 0, start from nothing. Builds exchange
  // state whose names and shapes are equal, so rename it when its meaning changes.

  // For rows that read what the `history` positions before them stored. Rolling back is free.
  template <typename T>
  Ring<T> ring(const std::string& name, uint32_t width, uint32_t history) {
    return typed<T>(byte_ring(name, width * sizeof(T), history, 0, rows_ahead()));
  }
  // For every token. A page is a [kPageTokens, width] array for each of `widths` in turn. Rolling back is free.
  template <typename T>
  Paged<T> paged(const std::string& name, std::vector<uint32_t> widths) {
    for (uint32_t& width : widths) width *= sizeof(T);
    const Paged<std::byte> bytes = byte_pages(name, widths);
    return {reinterpret_cast<T*>(bytes.data), bytes.table, bytes.pages_per_lane,
            bytes.page_values / uint32_t{sizeof(T)}};
  }
  KvCache kv_cache(uint32_t kv_heads, uint32_t head_dim);

  // [lanes, width], for a state too large to keep for each position. It is rolled back by replay: a kernel saves each
  // row's inputs in a replay_ring(), first steps through BatchRun::replay_rows of those, and stores the state after
  // BatchRun::stored_steps(). Mark such steps with Step::replays: they also get runs of no rows, which only replay.
  Rows recurrent_state(const std::string& name, uint32_t width);
  // With `overwrites` the ring is half as long, and a window's row may take the place of a step that is at least
  // `history` before it. So the thread that saves a value must be the one that has read all those.
  template <typename T>
  Ring<T> replay_ring(const std::string& name, uint32_t width, uint32_t history, bool overwrites = false) {
    const uint32_t replayed = std::max(rows_ahead(), kPrefillChunk) - 1;
    return typed<T>(byte_ring(name, width * sizeof(T), history, replayed, overwrites ? 1 : rows_ahead()));
  }
  // From now on, and for every block, pieces store recurrent state only at positions that are multiples of
  // kPrefillChunk, and the rows past the last one are replayed. So a kernel may take a piece's steps in chunks of that
  // many, in an arithmetic of its own, and no bit depends on where the prompt was cut.
  void chunk_prefills() { program.prefill_chunk = kPrefillChunk; }
  // The most replayed and new rows that a pass may bring.
  uint32_t max_steps() const { return sdk::max_steps(max_rows); }

  // ---- The ops that most blocks need. Any other goes through add(), in sdk/program/step_builder.h.

  // The GEMM alone, for the caller to give an epilogue.
  Linear linear(const Matrix& matrix, const Operand& input);
  // matrix * input.
  Rows project(const std::string& name, const Matrix& matrix, const Operand& input);
  // The same for several matrices. On CUDA, neighbours of one format that have no tensor_scale are one GEMM, so the
  // results may be column ranges of one array: read them by Rows::row().
  struct Projection {
    const char* name;
    const Matrix& matrix;
    Rows& result;
  };
  void project_together(const std::vector<Projection>& projections, const Operand& input);
  // output += matrix * input.
  Step& accumulate(const std::string& name, const Matrix& matrix, const Operand& input, const Rows& output);
  // Does nothing for an absent one.
  void add_bias(const std::string& name, const Vector& bias, const Rows& values);
  Operand to_operand(const Rows& input);

  // Adds collected steps for these passes. The first waits for the other branch if `joins`.
  void place(Steps collected, Passes passes, Branch branch = Branch::kMain, bool joins = false);
  // Sets Step::stateless from that step on.
  void mark_stateless(size_t first_step);

  // ---- Inspection.

  // A trace reports these values as they are after the steps so far, under stage_prefix + name.
  void trace(const std::string& name, const Rows& values);
  void trace(const std::string& name, const char* dtype, const void* values, uint32_t width);
  // A total for a kernel to add to in rounds. Null in a drafter.
  uint64_t* tally(TallyReport report);

 private:
  // How far past a lane's kept rows a window or a proposal may write.
  uint32_t rows_ahead() const { return std::max(limits.window_rows, kMaxDraftDepth + 1); }
  uint32_t stride(uint32_t width) const { return on_cuda() ? padded(width) : width; }
  // With `shared_scale` it takes no scale of its own, and so starts where the last matrix ended.
  PackedMatrix pack_next(std::vector<Matrix> stack, const float* shared_scale);
  Ring<std::byte> byte_ring(const std::string& name, uint32_t width, uint32_t history, uint32_t replayed,
                            uint32_t ahead);
  Paged<std::byte> byte_pages(const std::string& name, const std::vector<uint32_t>& widths);

  template <typename T>
  static Ring<T> typed(const Ring<std::byte>& bytes) {
    constexpr uint32_t kSize = sizeof(T);
    return {reinterpret_cast<T*>(bytes.data), bytes.length, bytes.width / kSize, bytes.stride / kSize};
  }

  const uint32_t lanes_;
  const uint32_t pages_;
  std::map<std::tuple<std::string, const std::byte*, uint32_t, uint32_t>, PackedMatrix> packed_;
};

}  // namespace tf::sdk
