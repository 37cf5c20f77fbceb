// A model lowered to launches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"
#include "sdk/engine/target.h"
#include "sdk/ops/draw/cuda.h"

namespace tf::sdk::cuda {

// Hands out addresses and never touches them, so a plan can lower onto memory that does not exist.
class Arena {
 public:
  Arena() = default;
  explicit Arena(void* base) : base_(reinterpret_cast<uintptr_t>(base)) {}

  template <typename T>
  T* take(size_t count) {
    constexpr size_t kAlignment = 256;
    const uintptr_t address = base_ + used_;
    used_ += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    peak_ = used_ > peak_ ? used_ : peak_;
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  size_t used() const { return used_; }
  size_t peak() const { return peak_; }
  // Lets everything taken since used() was `mark` be taken again.
  void rewind(size_t mark) { used_ = mark; }

 private:
  uintptr_t base_ = 0;
  size_t used_ = 0;
  size_t peak_ = 0;
};

struct Memory {
  Arena weights;
  Arena workspace;
  Arena lane_state;
  Arena kv_pool;
  uint32_t lanes = 1;
  uint32_t pages = 1;
  Arena drafter_weights{};  // apart, because the model's are shared by its checkpoint's name
};

// In a graph, side launches run beside main ones. Taking the launches in order on one stream is always right too.
enum class Branch : uint8_t { kMain, kSide };

// The passes that take a launch. A round of one row may want a block's launches in another order.
enum class Passes : uint8_t { kAll, kLoneRow, kOthers };

// Some of a drafter's launches work on other rows than the pass's own.
struct View {
  const Batch* batch = nullptr;  // null: the pass's
  uint32_t run_rows = 0;         // 0: as the pass has them

  Pass of(const Pass& pass) const {
    return {pass.role, run_rows > 0 ? pass.runs * run_rows : pass.rows, pass.runs,
            batch != nullptr ? batch : pass.batch};
  }
};

// 4-byte values that a trace reports.
struct Stage {
  std::string name;
  const char* dtype;
  const void* data;
  uint32_t width;
  uint32_t stride;
  View view;
};

struct Launch {
  std::string name;
  std::function<void(const Queue&, const Pass&)> run;
  Branch branch = Branch::kMain;
  bool joins = false;           // follows everything listed before it on the other branch as well
  std::vector<Stage> stages{};  // what it leaves
  Passes passes = Passes::kAll;

  bool serves(const Pass& pass) const {
    return passes != (pass.role == Role::kDecode && pass.rows == 1 ? Passes::kOthers : Passes::kLoneRow);
  }
};

// A prompt's kernels are long. Started early, their blocks would crowd onto the few SMs that happen to be free.
inline Queue queue_for(Role role, const Queue& queue) {
  return {queue.stream, queue.overlap && role == Role::kDecode, queue.hopper};
}

struct LoweredBlock {
  std::vector<Launch> launches;
  const int32_t* chosen_experts = nullptr;  // [rows, top_k] once the launches have run
  uint32_t top_k = 0;
};

struct MatrixUpload {
  const Matrix* source;
  std::byte* packed;
};

struct FloatsUpload {
  std::function<std::vector<float>()> values;  // deferred, since a plan reads no weights
  float* destination;
  size_t size;  // zeros follow the values up to here
};

// Points into the model and the memory it was lowered onto.
struct Program {
  LoweredBlock embedding;
  std::vector<LoweredBlock> blocks;
  LoweredBlock head;    // rounds only
  LoweredBlock settle;  // the launches that fold a run's replayed rows into the Mamba states
  // Both are empty without a drafter. It follows after the blocks, beside the head.
  LoweredBlock follow;
  LoweredBlock propose;  // all of LiLiCorr's drafts, or one of MTP's

  // The drafter's come last.
  std::vector<MatrixUpload> matrices;
  std::vector<FloatsUpload> floats;
  size_t model_matrices = 0;
  size_t model_floats = 0;
  // Together they are Executor::list_state.
  std::vector<std::function<void(const Prefix&, Regions&)>> state;

  Batch* batch = nullptr;
  // In a proposal: for MTP the batch as its cache counts positions, and for LiLiCorr the nodes' tokens.
  Batch* second_batch = nullptr;
  uint32_t* page_table = nullptr;  // [lanes, pages_per_lane]
  uint32_t pages_per_lane = 0;
  Rows residual;
  Rows logits;
  Draw draw;  // a round's
  // Adjacent, to come back in one copy.
  int32_t* drawn = nullptr;              // [kMaxRoundRows]
  uint64_t* distinct_experts = nullptr;  // [blocks], and one more for a drafter to count in
};

// For a batch in device memory, which the host may not touch.
inline int32_t* tokens_of(Batch* batch) {
  return reinterpret_cast<int32_t*>(reinterpret_cast<std::byte*>(batch) + offsetof(Batch, tokens));
}

// The workspace must be zero before the first launch. Throws TF_UNSUPPORTED for a block that no kernel serves.
Program lower(const Model& model, Memory& memory, const KernelSink& chosen);

}  // namespace tf::sdk::cuda
