// A pass as a list of short tasks. A step takes as many as should fit its time, which moves no bit of the result.
#include "plugins/radio/cuda/encoder.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <utility>

#include "plugins/radio/cuda/layers.h"
#include "plugins/radio/ops/resize/cuda.h"
#include "sdk/formats/floats.h"
#include "sdk/targets/cuda/graph.h"

namespace tf::radio::cuda {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::duration<double> kStepTime{0.010};
constexpr double kFirstStepWork = 1e12;  // multiply-adds
constexpr double kHostByteWork = 3e4;    // what a card does while the host copies a byte
constexpr size_t kFetchValues = size_t{8} << 20;
constexpr uint32_t kMostGraphRows = 1400;  // a tubelet, or a small picture
constexpr size_t kGraphBlocks = 8;

static_assert(size_t{kMaxSourceSide} * kChannels <= Staging::kPieceBytes);

// Lets no buffer go back to the host while queued work uses it, even when loading fails half way.
struct Drain {
  cudaStream_t stream;

  ~Drain() {
    if (cudaStreamSynchronize(stream) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }
};

class CudaEncoder final : public Encoder {
 public:
  CudaEncoder(const Tower& tower, const tf_device& device)
      : tower_(tower),
        queue_{static_cast<cudaStream_t>(device.stream(&device, 0)), device.target->compute_capability >= 90},
        staging_(device, queue_.stream),
        memory_(device, Workspace(tower, nullptr).bytes),
        space_(tower, memory_.as<std::byte>()),
        layers_(tower, weights_, space_, device, queue_),
        drain_{queue_.stream} {
    weights_ = load_weights(tower, device, staging_, weight_memory_);
  }

  void begin(const Pass& pass) override {
    pass_ = pass;
    tasks_.clear();
    for (uint32_t frame = 0; frame < pass.frames.size(); ++frame) add_frame(frame);
    add_tower();
    pass.rows != nullptr ? add_projector() : add_embedding();
  }

  bool step() override {
    const Clock::time_point started = Clock::now();
    double work = 0;
    while (!tasks_.empty() && (work == 0 || work + tasks_.front().work <= step_work_)) {
      work += tasks_.front().work;
      tasks_.front().run();
      tasks_.pop_front();
    }
    staging_.finish();
    // A pass's last step may be too short to tell the card's speed.
    if (!tasks_.empty()) step_work_ = work * (kStepTime / (Clock::now() - started));
    return tasks_.empty();
  }

 private:
  struct Task {
    double work;
    std::function<void()> run;
  };

  void add(double work, std::function<void()> run) { tasks_.push_back({work, std::move(run)}); }

  uint32_t rows() const { return tower_.prefix.rows + static_cast<uint32_t>(pass_.grid.count()); }
  static double size_of(const Weights::Linear& linear) { return static_cast<double>(linear.outputs) * linear.inputs; }

  Resize resize_of(uint32_t frame) const {
    const uint32_t side = tower_.patch_side;
    const uint32_t patch_values = kChannels * side * side;
    Resize op{.filter = tower_.preprocessing.filter,
              .from_width = pass_.width,
              .from_height = pass_.height,
              .to_width = pass_.grid.width * side,
              .to_height = pass_.grid.height * side,
              .narrowed = space_.scratch,
              .unfinished = space_.unfinished,
              .patches = space_.wide + size_t{frame} * patch_values,
              .patch_side = side,
              .patch_stride = static_cast<uint32_t>(pass_.frames.size()) * patch_values};
    std::ranges::copy(tower_.preprocessing.mean, op.mean);
    std::ranges::copy(tower_.preprocessing.deviation, op.deviation);
    return op;
  }

  void add_frame(uint32_t frame) {
    const Resize op = resize_of(frame);
    const size_t line_bytes = size_t{kChannels} * op.from_width;
    const auto most_lines = static_cast<uint32_t>(
        std::min(Staging::kPieceBytes / line_bytes, space_.scratch_values / (size_t{kChannels} * op.to_width)));
    for (uint32_t first = 0; first < op.from_height; first += most_lines) {
      const Band band{space_.band, first, std::min(most_lines, op.from_height - first)};
      const uint8_t* pixels = pass_.frames[frame] + first * line_bytes;
      const size_t bytes = band.lines * line_bytes;
      add(kHostByteWork * static_cast<double>(bytes), [=, this] {
        staging_.send(space_.band, bytes, [&](std::byte* piece) { std::memcpy(piece, pixels, bytes); });
        run(queue_, op, band);
      });
    }
  }

  void add_tower() {
    const double count = rows();
    add(count * size_of(weights_.embedder), [this] { layers_.embed(pass_.grid, pass_.frames.size() > 1); });
    const bool repeated = std::exchange(last_rows_, rows()) == rows();
    if (repeated && rows() <= kMostGraphRows && rows() != graph_rows_) {
      graph_rows_ = rows();
      graphs_.clear();
    }
    rows() == graph_rows_ ? add_block_graphs() : add_blocks();
    add(count * tower_.width, [this] { result_ = layers_.features(rows()); });
  }

  double attention_work(const Weights::Block& block) const {
    return rows() * (size_of(block.qkv) + size_of(block.projection) + 2.0 * rows() * tower_.width);
  }
  double mlp_work(const Weights::Block& block) const { return rows() * (size_of(block.up) + size_of(block.down)); }

  void add_blocks() {
    for (const Weights::Block& block : weights_.blocks) {
      add(attention_work(block), [this, &block] { layers_.attend(block, rows()); });
      add(mlp_work(block), [this, &block] { layers_.feed_forward(block, rows()); });
    }
  }

  // The same launches, with shorter gaps between them.
  void add_block_graphs() {
    const std::span<const Weights::Block> all = weights_.blocks;
    for (size_t first = 0; first < all.size(); first += kGraphBlocks) {
      const auto blocks = all.subspan(first, std::min(kGraphBlocks, all.size() - first));
      const auto queue_blocks = [=, this] {
        for (const Weights::Block& block : blocks) {
          layers_.attend(block, rows());
          layers_.feed_forward(block, rows());
        }
      };
      add(static_cast<double>(blocks.size()) * (attention_work(blocks[0]) + mlp_work(blocks[0])),
          [=, this] { graphs_.try_emplace(first, queue_.stream, queue_blocks).first->second.launch(queue_.stream); });
    }
  }

  void add_projector() {
    const size_t count = pass_.grid.count() / kPatchesPerRow;
    add(static_cast<double>(count) * (size_of(weights_.projector_up) + size_of(weights_.projector_down)),
        [this] { result_ = layers_.project(result_, pass_.grid); });
    add_fetch(0, count * weights_.projector_down.outputs, pass_.rows);
  }

  void add_embedding() {
    const size_t width = tower_.width;
    for (size_t i = 0; i < tower_.summary_rows.size(); ++i) {
      add_fetch(tower_.summary_rows[i] * width, width, pass_.summary + i * width);
    }
    if (pass_.features != nullptr) add_fetch(tower_.prefix.rows * width, pass_.grid.count() * width, pass_.features);
  }

  static void deliver(std::span<const std::byte> piece, uint16_t* to) { std::memcpy(to, piece.data(), piece.size()); }
  static void deliver(std::span<const std::byte> piece, float* to) {
    const auto* values = reinterpret_cast<const uint16_t*>(piece.data());
    std::transform(values, values + piece.size() / sizeof(uint16_t), to, sdk::bf16_to_float);
  }

  // Values [first, first + count) of the result.
  template <typename T>
  void add_fetch(size_t first, size_t count, T* to) {
    for (size_t done = 0; done < count; done += kFetchValues) {
      const size_t values = std::min(kFetchValues, count - done);
      add(kHostByteWork * static_cast<double>(values * sizeof(T)), [=, this] {
        staging_.fetch(result_ + first + done, values * sizeof(uint16_t),
                       [&](size_t offset, auto piece) { deliver(piece, to + done + offset / sizeof(uint16_t)); });
      });
    }
  }

  const Tower& tower_;
  const sdk::cuda::Queue queue_;
  Staging staging_;
  sdk::DeviceBuffer weight_memory_;
  sdk::DeviceBuffer memory_;
  Weights weights_;
  const Workspace space_;
  Layers layers_;
  std::map<size_t, sdk::cuda::Graph> graphs_;  // by first block, for the latest small size that came twice running
  uint32_t graph_rows_ = 0;
  uint32_t last_rows_ = 0;
  Drain drain_;

  Pass pass_;
  std::deque<Task> tasks_;
  const uint16_t* result_ = nullptr;
  double step_work_ = kFirstStepWork;
};

}  // namespace

std::unique_ptr<Encoder> load_encoder(const Tower& tower, const tf_device& device) {
  return std::make_unique<CudaEncoder>(tower, device);
}

}  // namespace tf::radio::cuda
