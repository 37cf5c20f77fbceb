// A block's mixer, lowered to CPU ops, and what all kinds have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "sdk/engine/lane_buffers.h"
#include "sdk/engine/target.h"
#include "sdk/ops/rms_norm/cpu.h"
#include "sdk/ops/rows.h"
#include "sdk/targets/cpu/thread_pool.h"

namespace tf::sdk::cpu {

// A piece may have as many rows as a round, and both use the same arithmetic.
inline constexpr uint32_t kMaxPassRows = kMaxRoundRows;

// Hands out activations from one buffer. With no buffer it only measures, so planning and running share their sums.
class Scratch {
 public:
  explicit Scratch(float* base = nullptr) : base_(base) {}

  Rows take(size_t count, size_t width) {
    constexpr size_t kCacheLineFloats = 16;
    const Rows rows{base_ != nullptr ? base_ + used_ : nullptr, count, width, width};
    used_ += (count * width + kCacheLineFloats - 1) / kCacheLineFloats * kCacheLineFloats;
    return rows;
  }
  size_t bytes() const { return used_ * sizeof(float); }

 private:
  float* base_;
  size_t used_ = 0;
};

// The most that `Buffers(part, rows, scratch)` takes.
template <typename Buffers, typename Part>
size_t scratch_bytes(const Part& part) {
  Scratch scratch;
  [[maybe_unused]] const Buffers buffers(part, kMaxPassRows, scratch);
  return scratch.bytes();
}

// One trip through the blocks: a piece, or a round's windows, their rows one after another.
struct Pass {
  std::span<const Run> runs;
  ThreadPool& pool;
  Scratch scratch;  // each mixer takes from a copy of its own

  bool is_round() const { return runs.front().window != nullptr; }
};

// Calls use(run, position, row) for each row of a pass in turn.
template <typename Use>
void for_each_row(std::span<const Run> runs, const Use& use) {
  size_t row = 0;
  for (const Run& run : runs) {
    for (uint32_t i = 0; i < run.tokens.size(); ++i) use(run, run.position + i, row++);
  }
}

class Mixer {
 public:
  virtual ~Mixer() = default;
  // input and output: [rows, hidden].
  virtual void run(const Pass& pass, Rows input, Rows output) = 0;
  virtual void list_state(const Prefix& /*prefix*/, Regions& /*regions*/) const {}
  // [rows, top_k] for the last pass; empty if it does not route.
  virtual std::span<const uint32_t> chosen_experts() const { return {}; }
  virtual uint64_t distinct_experts() const { return 0; }
};

struct MixerBytes {
  uint64_t scratch = 0;
  uint64_t lane = 0;
};

MixerBytes measure(const Mamba& mamba);
MixerBytes measure(const Attention& attention);
MixerBytes measure(const Moe& moe);
MixerBytes measure(const Mlp& mlp);
MixerBytes measure(const Custom& custom);

struct Setting {
  const Model& model;
  const tf_device& device;
  const tf_generate_config& config;
  LaneBuffers& lane_buffers;
  const TraceSink& trace;  // the executor's own, which outlives all that is lowered
};

std::unique_ptr<Mixer> lower(const Mamba& mamba, const Setting& setting);
std::unique_ptr<Mixer> lower(const Attention& attention, const Setting& setting);
std::unique_ptr<Mixer> lower(const Moe& moe, const Setting& setting);
std::unique_ptr<Mixer> lower(const Mlp& mlp, const Setting& setting);
std::unique_ptr<Mixer> lower(const Custom& custom, const Setting& setting);

// What an exponential costs, in the multiply-adds that ThreadPool counts.
inline constexpr size_t kExpCost = 32;

// Each row of x into that of y, which may be x.
inline void normalize(ThreadPool& pool, Rows x, std::span<const float> gain, float epsilon, Rows y) {
  pool.for_each(x.count, 8 * gain.size(), [&](size_t row) { rms_norm(x[row], gain, epsilon, y[row]); });
}

// Traces a stage, whose rows lie back to back.
inline void report(const TraceSink& trace, const std::string& name, Rows values) {
  if (trace) trace(name, "F32", values.data, static_cast<uint32_t>(values.count), static_cast<uint32_t>(values.width));
}

// Traces the experts that a block chose, if it routes, and then the residual stream after it.
inline void report_block(const TraceSink& trace, const std::string& name, const Mixer& mixer, Rows residual) {
  const std::span<const uint32_t> experts = mixer.chosen_experts();
  const auto rows = static_cast<uint32_t>(residual.count);
  if (trace && !experts.empty()) {
    trace(name + ".experts", "I32", experts.data(), rows, static_cast<uint32_t>(experts.size() / rows));
  }
  report(trace, name + ".output", residual);
}

// y += x.
inline void add(Rows x, Rows y) {
  for (size_t row = 0; row < x.count; ++row) {
    for (size_t i = 0; i < x.width; ++i) y[row][i] += x[row][i];
  }
}

}  // namespace tf::sdk::cpu
