// What lowering is written with: memory, weights and launches, added to a program one after another.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sdk/cuda/kv_cache.h"
#include "sdk/ops/linear/cuda.h"
#include "sdk/targets/cuda/program.h"

namespace tf::sdk::cuda {

// These throw TF_UNSUPPORTED. `served` says which values there is a kernel for.
void need_kernel(bool exists, const std::string& what, uint32_t value, const std::string& served);
void need_at_most(const std::string& what, uint32_t value, uint32_t most);

Linear storing(const PackedMatrix& weights, const Operand& input, const Rows& sums);
Linear adding(const PackedMatrix& weights, const Operand& input, const Rows& sums);
Linear feeding(const PackedMatrix& weights, const Operand& input, Epilogue epilogue, const Operand& operand);

Rows rows_in(Arena& arena, uint32_t width, size_t count);

struct Builder {
  const Model& model;
  Memory& memory;
  const KernelSink& chosen;
  Program program{};

  // These hold for what is added next.
  LoweredBlock block{};
  Branch branch = Branch::kMain;
  View view{};
  size_t max_rows = kMaxPieceRows;
  Rows residual{};
  float norm_epsilon = model.norm_epsilon;
  std::string stage_prefix{};
  Arena* weights = &memory.weights;

  // For drafters to borrow.
  PackedMatrix embeddings{};
  PackedMatrix head{};
  uint32_t* route_blocks_done = nullptr;

  // Workspace for max_rows rows, or `per_row` times as many.
  Rows rows(uint32_t width, size_t per_row = 1);
  Operand operand(uint32_t width, size_t per_row = 1);
  // A share of the paged pool, of which a prefix has filled all but its last `lag` positions.
  KvCache kv_cache(const Attention& attention, uint32_t lag = 0);

  const float* floats(uint32_t size, std::function<std::vector<float>()> values);
  // Null for an absent one.
  const float* floats(const Vector& vector);
  const float* frequencies(const Attention& attention);
  PackedMatrix pack(const std::vector<const Matrix*>& stack);
  PackedMatrix pack(const Matrix& matrix) { return pack(std::vector{&matrix}); }

  template <typename Op>
  Launch& add(const std::string& name, const Op& op) {
    const auto launch = [op, rows = view](const Queue& queue, const Pass& pass) { run(queue, rows.of(pass), op); };
    return block.launches.emplace_back(Launch{name, launch, branch});
  }
  Launch& multiply(const std::string& name, const Linear& linear);
  Rows project(const std::string& name, const Matrix& matrix, const Operand& input, Company company = Company::kNone);
  Launch& add_to_residual(const std::string& name, const Matrix& matrix, const Operand& input);
  // The residual stream's.
  Operand normed(const Vector& gain);

  // A trace reports these after the last launch so far.
  void trace(const std::string& name, const Rows& values);
  void trace(const std::string& name, const char* dtype, const void* values, uint32_t width);

  // Ends the block.
  LoweredBlock finish();
};

}  // namespace tf::sdk::cuda
