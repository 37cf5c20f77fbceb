#pragma once

#include <cstddef>

#include "sdk/ops/delta_net/scan.h"

namespace tf::sdk {

// DeltaScan for prefills on CUDA, kPrefillChunk steps at a time on tensor cores. With d a chunk's decays, b its
// strengths and s a channel's state before it,
//
//     u[t] + b[t] sum over j < t of d[j+1..t] (k[t] . k[j]) u[j] = b[t] (v[t] - d[0..t] s . k[t])
//     y[t] = d[0..t] s . q[t] + sum over j <= t of d[j+1..t] (q[t] . k[j]) u[j]
//     s   <- d[0..15] s + sum over j of d[j+1..15] u[j] k[j]
//
// The first line is a triangular system whose matrix holds no state, so all chunks' are inverted at once. Operands are
// split as in sdk/cuda/split.cuh. Chunks count from a run's first step: the block must call Builder::chunk_prefills().
struct DeltaChunkScan {
  static constexpr const char* kName = "delta_chunk_scan";
  // What a chunk keeps of each key head and of each value head, as the tensor cores take it.
  static constexpr uint32_t kKeyBytes = 2 * kPrefillChunk * kDeltaDim * 4;
  static constexpr uint32_t kHeadBytes = (2 * kPrefillChunk + 2) * kPrefillChunk * 4;

  DeltaScan scan{};
  std::byte* chunks = nullptr;  // plan() takes it: [slots(), chunk_bytes()]

  // A run's chunks start in slot first_step / kPrefillChunk + its index, which leaves room for each one's last.
  static uint32_t slots(uint32_t steps, uint32_t runs) { return steps / kPrefillChunk + runs; }
  TF_HOST_DEVICE size_t chunk_bytes() const {
    return size_t{scan.heads.key_heads} * kKeyBytes + size_t{scan.heads.value_heads} * kHeadBytes;
  }

  void plan(StepBuilder& build) {
    scan.heads.need_kernels(build);
    build.name_kernel("prompt delta net", "delta_prepare_chunks, delta_scan_chunks (mma.sync)");
    chunks = build.scratch.take<std::byte>(slots(max_steps(build.max_rows), kMaxLanes) * chunk_bytes());
  }
};

namespace cuda {
void run(const Queue& queue, const Pass& pass, const DeltaChunkScan& op);
}

}  // namespace tf::sdk
