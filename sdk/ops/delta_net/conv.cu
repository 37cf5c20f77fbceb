// A warp takes one head's query, key or value, or past those 32 of the rates, through some positions of one run.
#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/delta_net/conv.h"
#include "sdk/ops/delta_net/quads.cuh"
#include "sdk/ops/run_tiles.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kWarps = 4;
constexpr int kTaps = DeltaConv::kCudaTaps;
constexpr int kStrip = 8;                     // positions that are loaded at once
constexpr uint32_t kPromptRows = 2 * kStrip;  // of a run, for each of its blocks

struct Span {
  int begin;
  int end;
  int first_saved;  // the run's end, for a block that saves nothing
};

// A thread's raw inputs by position: a float or a float4 of the new rows, and before those of the ring.
template <typename T>
class RawColumn {
 public:
  __device__ RawColumn(const Ring<float>& ring, uint32_t ring_column, const BatchRun& run, const Rows& fresh,
                       uint32_t column)
      : ring_(ring),
        ring_column_(ring_column),
        lane_(run.lane),
        position_(run.position),
        end_(position_ + run.rows),
        fresh_(fresh.row(run.first_row) + column),
        fresh_stride_(fresh.stride) {}

  // Zeros stand for the positions outside [0, end).
  template <int kCount>
  __device__ void load(int first, int end, T (&raw)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int at = first + i;
      raw[i] = at < 0 || at >= end ? T{} : *(at < position_ ? saved(at) : fresh(at));
    }
  }

  __device__ void prefetch(int first) const {
    for (int at = max(first, 0); at < position_; ++at) prefetch_l2(saved(at));
  }

  __device__ void save_from(int first) const {
    for (; first < end_; first += kStrip) {
      T raw[kStrip];
      load(first, end_, raw);
#pragma unroll
      for (int i = 0; i < kStrip; ++i) {
        if (first + i < end_) *saved(first + i) = raw[i];
      }
    }
  }

 private:
  __device__ T* saved(int at) const { return reinterpret_cast<T*>(ring_.at(lane_, at) + ring_column_); }
  __device__ const T* fresh(int at) const {
    return reinterpret_cast<const T*>(fresh_ + size_t(at - position_) * fresh_stride_);
  }

  const Ring<float> ring_;
  const uint32_t ring_column_;
  const uint32_t lane_;
  const int position_;
  const int end_;
  const float* const fresh_;
  const uint32_t fresh_stride_;
};

__device__ inline uint32_t step_of(const BatchRun& run, int position) {
  return run.first_step + run.replay_rows + position - run.position;
}

__device__ inline void write_vectors(const DeltaConv& op, const BatchRun& run, uint32_t channel, Span span) {
  const RawColumn<float4> column(op.ring, channel, run, op.projected, channel);
  float4 taps[kTaps];
#pragma unroll
  for (int i = 0; i < kTaps; ++i) taps[i] = load4(op.taps + i * op.heads.channels() + channel);
  const bool is_value = channel >= 2 * op.heads.key_width();
  constexpr float kQueryLength = 0.08838834764831845F;
  static_assert(kDeltaDim == 128, "kQueryLength is 1 / sqrt(kDeltaDim)");
  const float length = channel < op.heads.key_width() ? kQueryLength : 1;
  column.prefetch(span.begin - (kTaps - 1));
  wait_for_inputs();

  for (int first = span.begin; first < span.end; first += kStrip) {
    float4 raw[kTaps - 1 + kStrip];
    column.load(first - (kTaps - 1), span.end, raw);
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      if (first + i >= span.end) break;
      float4 x{};
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        const float4 in = raw[i + tap];
        x = make_float4(fmaf(taps[tap].x, in.x, x.x), fmaf(taps[tap].y, in.y, x.y), fmaf(taps[tap].z, in.z, x.z),
                        fmaf(taps[tap].w, in.w, x.w));
      }
      x = make_float4(silu(x.x), silu(x.y), silu(x.z), silu(x.w));
      if (!is_value) x = times(x, length * rsqrtf(warp_reduce(dot(x, x, 0), Add{}) + DeltaConv::kEpsilon));
      *reinterpret_cast<float4*>(op.place(step_of(run, first + i), channel)) = x;
    }
  }
  column.save_from(span.first_saved);
}

__device__ inline void write_rates(const DeltaConv& op, const BatchRun& run, uint32_t index, Span span) {
  const bool is_decay = index < op.heads.value_heads;
  const uint32_t head = is_decay ? index : index - op.heads.value_heads;
  const RawColumn<float> column(op.ring, op.heads.channels() + index, run, is_decay ? op.a : op.b, head);
  const float bias = op.decay_bias[head];
  const float rate = op.decay_rate[head];
  wait_for_inputs();

  for (int first = span.begin; first < span.end; first += kStrip) {
    float raw[kStrip];
    column.load(first, span.end, raw);
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      if (first + i >= span.end) break;
      const float sum = raw[i] + bias;
      op.steps.rates.row(step_of(run, first + i))[index] =
          is_decay ? expf(rate * (sum > 20 ? sum : log1pf(expf(sum)))) : 1 / (1 + expf(-raw[i]));
    }
  }
  column.save_from(span.first_saved);
}

// Rows [first, first + count) of a run. The block that has row 0 also replays. It alone reads the ring, so it saves.
__device__ inline void write_steps(const DeltaConv& op, Role role, const BatchRun& run, uint32_t first,
                                   uint32_t count) {
  const uint32_t end = run.position + run.rows;
  const Span span{static_cast<int>(first == 0 ? run.position - run.replay_rows : run.position + first),
                  static_cast<int>(min(run.position + first + count, end)),
                  static_cast<int>(first == 0 ? op.first_saved(run, role) : end)};
  const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const uint32_t quads = op.heads.channels() / 4;
  if (thread < quads) return write_vectors(op, run, 4 * thread, span);
  if (thread - quads < 2 * op.heads.value_heads) write_rates(op, run, thread - quads, span);
}

template <Role kRole>
__global__ void __launch_bounds__(32 * kWarps) delta_conv_steps(DeltaConv op, Pass pass) {
  release_next_kernel();
  if constexpr (kRole == Role::kPrefill) {
    const RunTiles tiles{kPromptRows};
    const RunTiles::Tile tile = tiles.find(pass, blockIdx.y);
    if (tile.index < tiles.count(tile.run)) write_steps(op, kRole, tile.run, tile.index * kPromptRows, kPromptRows);
  } else if (blockIdx.y < pass.batch->run_count) {
    write_steps(op, kRole, pass.batch->runs[blockIdx.y], 0, kMaxWindowRows);
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const DeltaConv& op) {
  const uint32_t across = divide_up(op.heads.channels() / 4 + 2 * op.heads.value_heads, 32 * kWarps);
  if (pass.role == Role::kDecode) {
    return launch<delta_conv_steps<Role::kDecode>, 32 * kWarps>(queue, dim3(across, pass.runs), op, pass);
  }
  launch<delta_conv_steps<Role::kPrefill>, 32 * kWarps>(queue, dim3(across, RunTiles{kPromptRows}.blocks(pass)), op,
                                                        pass);
}

}  // namespace tf::sdk::cuda
