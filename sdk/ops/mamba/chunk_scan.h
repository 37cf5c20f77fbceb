#pragma once

#include <cstddef>

#include "sdk/ops/mamba/scan.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

// MambaScan for prefills on CUDA, kPrefillChunk steps at a time on tensor cores. With d the decays and s the step sizes
// of a chunk, and S the state before it,
//
//     y[t] = d[0..t] S C[t] + sum over j <= t of d[j+1..t] s[j] (C[t] . B[j]) x[j] + skip x[t]
//     S   <- d[0..15] S + sum over j of d[j+1..15] s[j] x[j] B[j]^T
//
// Every operand is split into two bf16, which hold 16 bits of it; sums and the state are fp32. Chunks are counted from
// a run's first step, so the block must call Builder::chunk_prefills().
struct MambaChunkScan {
  static constexpr const char* kName = "mamba_chunk_scan";
  static constexpr uint32_t kStateSize = 128;
  // Of one chunk: each group's B and C, and each head's weights, as the tensor cores take them.
  static constexpr uint32_t kGroupBytes = 2 * kPrefillChunk * kStateSize * 4;
  static constexpr uint32_t kHeadBytes = (kPrefillChunk + 2) * kPrefillChunk * 4;

  MambaScan scan{};
  std::byte* chunks = nullptr;  // plan() takes it: [most_chunks(), chunk_bytes()]

  static bool serves(const MambaScan& scan) { return scan.state_size == kStateSize && scan.head_dim % 16 == 0; }
  // A run's first chunk is number first_step / kPrefillChunk + its index.
  static uint32_t most_chunks(uint32_t steps, uint32_t runs) { return steps / kPrefillChunk + runs; }
  TF_HOST_DEVICE size_t chunk_bytes() const { return size_t{scan.groups} * kGroupBytes + scan.heads * kHeadBytes; }

  void plan(StepBuilder& build) {
    build.name_kernel("prompt mamba", "mamba_prepare_chunks, mamba_scan_chunks (mma.sync)");
    chunks = build.scratch.take<std::byte>(most_chunks(max_steps(build.max_rows), kMaxLanes) * chunk_bytes());
  }
};

namespace cuda {
void run(const Queue& queue, const Pass& pass, const MambaChunkScan& op);
}

}  // namespace tf::sdk
