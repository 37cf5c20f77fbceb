#pragma once

#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "plugins/radio/cpu/workspace.h"
#include "plugins/radio/target.h"
#include "sdk/base/device_buffer.h"
#include "sdk/cpu/thread_pool.h"

namespace tf::radio::cpu {

// Reads the matrices where the checkpoint has them, and rounds nothing but the projected rows.
class CpuEncoder final : public Encoder {
 public:
  CpuEncoder(const Tower& tower, const tf_device& device);

  void begin(const Pass& pass) override;
  bool step() override;

 private:
  // Work on `count` items, such as lines or rows, that can be left after any `chunk` of them.
  struct Stage {
    size_t count;
    size_t chunk;
    std::function<void(size_t first, size_t count)> run;
    size_t done = 0;
  };

  RowSpan picture(size_t frame) const;
  RowSpan patch_rows() const;
  std::span<const float> floats(const sdk::Vector& vector);
  void apply(const Linear& linear, RowSpan x, RowSpan y);
  void apply(const LayerNorm& norm, RowSpan x, RowSpan y);
  void add_to(RowSpan residual, const Linear& linear, const sdk::Vector& scale, RowSpan x);

  void resize(size_t frame, size_t first, size_t count);
  void embed(size_t first, size_t count);
  void start_block(const Block& block, size_t first, size_t count);
  void finish_block(const Block& block, size_t first, size_t count);
  void project(size_t first, size_t count);
  void deliver_embedding();

  const Tower& tower_;
  sdk::DeviceBuffer memory_;
  Workspace workspace_;
  sdk::cpu::ThreadPool pool_;
  std::unordered_map<const sdk::Vector*, std::vector<float>> vectors_;
  Pass pass_;
  std::deque<Stage> stages_;
};

}  // namespace tf::radio::cpu
