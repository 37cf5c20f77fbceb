// A lane keeps one state and a ring of raw inputs, indexed by position. The ring is both the convolution's history and
// the record from which a window's kept rows are replayed, so taking rows back costs nothing.
#include <algorithm>

#include "sdk/engine/device_buffer.h"
#include "sdk/ops/gated_norm/cpu.h"
#include "sdk/ops/mamba_conv/cpu.h"
#include "sdk/ops/mamba_scan/cpu.h"
#include "sdk/targets/cpu/mixer.h"
#include "sdk/targets/cpu/products.h"

namespace tf::sdk::cpu {
namespace {

// Replayed rows and new ones.
constexpr size_t kMaxScanRows = size_t{2} * kMaxWindowRows;

struct LaneMemory {
  Rows state;  // [heads * head_dim, state_size]
  Rows ring;   // [ring rows, conv width + heads]: the convolution's input, then dt

  LaneMemory(const Mamba& mamba, Scratch& memory)
      : state(memory.take(mamba.inner_width(), mamba.state_size)),
        ring(memory.take(mamba.conv_taps - 1 + kMaxScanRows, mamba.conv_width() + mamba.heads)) {}
};

size_t lane_bytes(const Mamba& mamba) {
  Scratch memory;
  [[maybe_unused]] const LaneMemory lane(mamba, memory);
  return memory.bytes();
}

struct MambaBuffers {
  Rows projected;    // [rows, inner + conv width + heads]
  Rows scanned;      // [rows, inner]
  Rows convolved;    // [scan rows, conv width]
  Rows draft_state;  // a lane's state past the rows that are sure to be kept

  MambaBuffers(const Mamba& mamba, size_t rows, Scratch& scratch)
      : projected(scratch.take(rows, mamba.in_proj.rows)),
        scanned(scratch.take(rows, mamba.inner_width())),
        convolved(scratch.take(kMaxScanRows, mamba.conv_width())),
        draft_state(scratch.take(mamba.inner_width(), mamba.state_size)) {}
};

// A window, or as much of a piece as the ring takes at once.
struct Stretch {
  size_t position;
  size_t replay_rows;
  size_t sure_rows;  // those of its own rows that go into the lane's state
  Rows inputs;       // as the ring holds them
  Rows outputs;
};

class MambaMixer final : public Mixer {
 public:
  MambaMixer(const Mamba& mamba, const Setting& setting)
      : mamba_(mamba),
        conv_(mamba),
        scan_(mamba),
        gain_(mamba.gate_norm.values()),
        epsilon_(setting.model.norm_epsilon),
        memory_(setting.lane_buffers.take(setting.config.lanes * lane_bytes(mamba))) {
    Scratch memory(memory_.as<float>());
    for (uint32_t lane = 0; lane < setting.config.lanes; ++lane) lanes_.emplace_back(mamba, memory);
  }

  void run(const Pass& pass, Rows input, Rows output) override {
    Scratch scratch = pass.scratch;
    const MambaBuffers buffers(mamba_, input.count, scratch);
    const size_t inner = mamba_.inner_width();
    multiply(pass.pool, mamba_.in_proj, input, buffers.projected);

    const Rows raw = buffers.projected.columns(inner, buffers.projected.width - inner);
    size_t row = 0;
    for (const Run& run : pass.runs) {
      for (size_t done = 0; done < run.tokens.size(); done += kMaxWindowRows) {
        const size_t rows = std::min<size_t>(kMaxWindowRows, run.tokens.size() - done);
        const Stretch stretch{run.position + done, run.replay_rows, pass.is_round() ? 1 : rows, raw.slice(row, rows),
                              buffers.scanned.slice(row, rows)};
        advance(pass.pool, lanes_[run.lane], stretch, buffers);
        row += rows;
      }
    }

    pass.pool.for_each(input.count, kExpCost * inner, [&](size_t i) {
      gated_norm(buffers.scanned[i], buffers.projected[i].first(inner), gain_, mamba_.groups, epsilon_);
    });
    multiply(pass.pool, mamba_.out_proj, buffers.scanned, output);
  }

  void list_state(const Prefix& prefix, Regions& regions) const override {
    const LaneMemory& lane = lanes_[prefix.lane];
    regions.add(lane.state.data, lane.state.count * lane.state.width);
    regions.add_last_rows(mamba_.conv_taps - 1, prefix.position, lane.ring.width,
                          [&](uint32_t position) { return lane.ring[position % lane.ring.count].data(); });
  }

 private:
  void advance(ThreadPool& pool, const LaneMemory& lane, const Stretch& stretch, const MambaBuffers& buffers) const {
    const Rows ring = lane.ring;
    if (stretch.position == 0) std::fill_n(lane.state.data, lane.state.count * lane.state.width, 0.0F);
    for (size_t i = 0; i < stretch.inputs.count; ++i) {
      std::ranges::copy(stretch.inputs[i], ring[(stretch.position + i) % ring.count].begin());
    }

    const size_t first = stretch.position - stretch.replay_rows;
    const size_t rows = stretch.replay_rows + stretch.inputs.count;
    pool.for_each(rows, kExpCost * mamba_.conv_width(),
                  [&](size_t i) { conv_.run(ring, first + i, buffers.convolved[i]); });

    pool.for_each(mamba_.heads, 3 * rows * mamba_.head_dim * mamba_.state_size, [&](size_t head) {
      const float* before = lane.state.data;
      for (size_t i = 0; i < rows; ++i) {
        float* after = i < stretch.replay_rows + stretch.sure_rows ? lane.state.data : buffers.draft_state.data;
        const float* dt = &ring[(first + i) % ring.count][mamba_.conv_width()];
        // A replayed row's output is not wanted: it lands where the first new row's will overwrite it.
        float* y = stretch.outputs[i - std::min(i, stretch.replay_rows)].data();
        scan_.step(head, buffers.convolved[i].data(), dt, before, after, y);
        before = after;
      }
    });
  }

  const Mamba& mamba_;
  MambaConv conv_;
  MambaScan scan_;
  std::vector<float> gain_;
  float epsilon_;
  DeviceBuffer memory_;
  std::vector<LaneMemory> lanes_;
};

}  // namespace

MixerBytes measure(const Mamba& mamba) {
  return {.scratch = scratch_bytes<MambaBuffers>(mamba), .lane = lane_bytes(mamba)};
}

std::unique_ptr<Mixer> lower(const Mamba& mamba, const Setting& setting) {
  return std::make_unique<MambaMixer>(mamba, setting);
}

}  // namespace tf::sdk::cpu
