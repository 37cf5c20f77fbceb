// The fused kernel's norms and scans. Every SM does all of a norm for itself, which
// costs less than one more exchange would.
#pragma once

#include "sdk/fused/exchange.cuh"
#include "sdk/ops/norm.cuh"

namespace tf::sdk::fused {

inline constexpr uint32_t kNormThreads = 512;  // as rms_norm_rows has

// The order of the sums is rms_norm_rows' where the whole row is one group, and otherwise gated_norm_groups'.
__device__ inline void normalize(const Phase& phase) {
  constexpr int kMost = kMostColumns / 4 / kNormThreads;
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t warp = __shfl_sync(kWholeWarp, threadIdx.x / 32, 0);
  // A warp has every 16th chunk.
  const int count = warp < kNormThreads / 32 ? (phase.chunks + 15 - warp) / 16 : 0;
  float4 gains[kMost];
  uint32_t words[kMost][4] = {};
#pragma unroll
  for (int i = 0; i < kMost; ++i) {
    gains[i] =
        i < count ? __ldg(static_cast<const float4*>(phase.constants) + i * kNormThreads + threadIdx.x) : float4{};
  }
  auto& values = reinterpret_cast<float4(&)[kMost]>(words);
  if (phase.from != kNotExchanged) {
    await(words, phase.from + 4 * threadIdx.x, 4 * kNormThreads, count);
  } else {
#pragma unroll
    for (int i = 0; i < kMostHidden / 4 / kNormThreads; ++i) {
      if (i < count) values[i] = __ldcg(static_cast<const float4*>(phase.plain) + i * kNormThreads + threadIdx.x);
    }
  }

  float scales[kMost];
  if (phase.normalizes) {
    const float squares = warp_reduce(sum_of_squares(values[0]) + sum_of_squares(values[1]), Add{});
    if (lane == 0) shared().squares[warp] = squares;
    meet();
    const float total = warp_reduce(lane < kNormThreads / 32 ? shared().squares[lane] : 0, Add{});
    scales[0] = scales[1] = scales[2] = scales[3] = norm_scale(total, phase.width, phase.factor);
  } else {
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
      const float squares = warp_reduce(sum_of_squares(values[i]), Add{});
      if (lane == 0 && i < count) shared().squares[16 * i + warp] = squares;
    }
    meet();
    // Eight lanes take each of the warp's groups.
    const uint32_t group_chunks = phase.width / kChunk;
    const uint32_t first = Divisor::by(group_chunks).of(16 * (lane / 8) + warp) * group_chunks;
    float total = lane % 8 < group_chunks && lane / 8 < count ? shared().squares[first + lane % 8] : 0;
#pragma unroll
    for (int distance = 4; distance > 0; distance /= 2) total += __shfl_xor_sync(kWholeWarp, total, distance);
    const float scale = norm_scale(total, phase.width, phase.factor);
#pragma unroll
    for (int i = 0; i < kMost; ++i) scales[i] = __shfl_sync(kWholeWarp, scale, 8 * i);
  }
#pragma unroll
  for (int i = 0; i < kMost; ++i) {
    if (i >= count) break;
    const float4 v = normalized(values[i], scales[i], gains[i]);
    reinterpret_cast<uint2*>(shared().input + i * kNormThreads / 2 + run_place(threadIdx.x / 2))[lane % 2] = {
        pack_bf16(v.x, v.y), pack_bf16(v.z, v.w)};
  }
  meet();
}

__device__ inline void take_operand(const Phase& phase) {
  for (uint32_t run = threadIdx.x; run < 16 * phase.chunks; run += kThreads) {
    const auto pair = [&](int i) {
      return __ldcg(static_cast<const uint32_t*>(phase.plain) + Operand::place(8 * run + 2 * i) / 2);
    };
    shared().input[run_place(run)] = {pair(0), pair(1), pair(2), pair(3)};
  }
  meet();
}

// One thread's column of a head's steps. wait() follows each stage.
template <typename Wait>
__device__ inline void convolve(const Phase& phase, const Scan& op, const HeadColumn& own, Wait wait) {
  const BatchRun& run = shared().run;
  const ConvFilter filter(op.conv, own.column);
  const sdk::Ring<float>& ring = op.conv.ring;
  float* const saved = ring.data + size_t{run.lane} * ring.length * ring.stride + own.column;
  int position = run.position - run.replay_rows - (kConvTaps - 1);
  uint32_t slot = (position + ring.length) % ring.length;
  const auto advance = [&] {
    ++position;
    slot = slot + 1 == ring.length ? 0 : slot + 1;
  };
  float raw[kConvTaps];
#pragma unroll
  for (uint32_t i = 1; i < kConvTaps; ++i, advance()) raw[i] = position < 0 ? 0 : saved[slot * ring.stride];
  const float newest = await(phase.from + op.conv.first_column + own.column);
#pragma unroll 1
  for (uint32_t step = 0; step <= run.replay_rows; ++step, advance()) {
    const bool is_new = step == run.replay_rows;
    const float input = is_new ? newest : saved[slot * ring.stride];
#pragma unroll
    for (uint32_t i = 0; i < kConvTaps; ++i) raw[i] = i + 1 < kConvTaps ? raw[i + 1] : input;
    float* output = own.in(shared().steps) + step % kStageSteps * own.kStride;
    if (own.is_real) filter.write(raw, output);
    if (own.is_padding) *output = 0;
    if (is_new && own.is_real && own.saves) saved[slot * ring.stride] = input;
    if (is_new || step % kStageSteps == kStageSteps - 1) wait(is_new, [] {});
  }
}

// An SM takes a head at a time. Its first warps hold the state, while the others run the conv.
__device__ inline void scan(const Phase& phase) {
  constexpr uint32_t kScanThreads = 4 * kMostHeadDim;
  static_assert(kScanThreads + HeadColumn::count(kMostHeadDim) <= kThreads);
  const Scan& op = shared().scans[phase.width];
  const BatchRun& run = shared().run;
#pragma unroll 1
  for (uint32_t head = blockIdx.x; head < op.scan.heads; head += gridDim.x) {
    // The norm that follows meets before it writes over the last stage.
    const auto hand_over = [&](bool is_last_stage, auto use) {
      __syncwarp();
      meet();
      use();
      __syncwarp();
      if (!is_last_stage || head + gridDim.x < op.scan.heads) meet();
    };
    if (threadIdx.x >= kScanThreads) {
      convolve(phase, op, HeadColumn(op.scan, head, threadIdx.x - kScanThreads), hand_over);
      continue;
    }
    HeadScan<kFusedSpans> state(op.scan, Role::kDecode, run, head);
    const float gate = silu(await(phase.from + state.channel()));
#pragma unroll 1
    for (uint32_t first = 0; first <= run.replay_rows; first += kStageSteps) {
      hand_over(first + kStageSteps > run.replay_rows, [&] {
        state.take_lone(shared().steps, first, [&](uint32_t /*row*/, uint32_t channel, float value) {
          publish(phase.to + channel, __float_as_uint(__fmul_rn(value, gate)));
        });
      });
    }
  }
}

}  // namespace tf::sdk::fused
