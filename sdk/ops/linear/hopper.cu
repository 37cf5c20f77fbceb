// The GEMM of many rows on Hopper's warpgroups: weights are unpacked into registers while the tensor cores multiply
// those before them. A wgmma sums 16 columns exactly as an mma does, so the bits are tiled_gemm's.
#include "sdk/cuda/hopper.cuh"
#include "sdk/ops/linear/panel.cuh"

namespace tf::sdk::cuda {
namespace {

#if TF_HOPPER_CODE
template <typename Weights, int kRowTiles, uint32_t kThreads>
__device__ inline void multiply_rows(const GemmArgs& linear, const ExpertTask& task, uint32_t* sources,
                                     const typename Weights::Table& table) {
  using Block = Panel<Weights, kRowTiles, kThreads>;
  Block panel(linear, task, &aligned_shared<uint4>(), sources);
  typename Block::Shares next;
  panel.fetch_weights(panel.begin, next);
  __syncthreads();
  wait_for_inputs();
  panel.fetch_inputs(panel.begin);
  panel.fetch_inputs(panel.begin + 1);
  wait_for_copies<1>();
  publish_shared_stores();
  __syncthreads();

  float sums[kPanelTiles][4 * kRowTiles] = {};
#pragma unroll 1
  for (uint32_t chunk = panel.begin; chunk < panel.end; ++chunk) {
    const typename Block::Shares shares = {next[0], next[1]};
    panel.fetch_weights(chunk + 1, next);
    using Row = typename Weights::Row;
    const Row rows[kPanelTiles][2] = {{{shares[0], 0, table}, {shares[0], 1, table}},
                                      {{shares[1], 0, table}, {shares[1], 1, table}}};
    const uint64_t inputs = tile_descriptor<128>(&panel.stage_of(chunk));
#pragma unroll
    for (int step = 0; step < 4 * kPanelTiles; ++step) {
      const int run = step / kPanelTiles;
      const int tile = step % kPanelTiles;
      const uint4 even = rows[tile][0].run(run);
      const uint4 odd = rows[tile][1].run(run);
      uint32_t low[4] = {even.x, odd.x, even.y, odd.y};
      uint32_t high[4] = {even.z, odd.z, even.w, odd.w};
      const uint64_t at = inputs + (run / 2 * Block::Stage::kRows * 128 + run % 2 * 64) / 16;
      pin(low);
      pin(high);
      wgmma_begin();
      wgmma(sums[tile], low, at);
      wgmma(sums[tile], high, at + 2);
      wgmma_commit();
      wgmma_wait<1>();
      // The chunk before is done with, so one barrier frees its stage and publishes the next chunk's.
      if (step == 1) {
        wait_for_copies<0>();
        publish_shared_stores();
        __syncthreads();
      }
      if (step == 2) panel.fetch_inputs(chunk + 2);
    }
  }
  wgmma_wait<0>();
  pin(sums[0]);
  pin(sums[1]);
  panel.store(reinterpret_cast<float(&)[kPanelTiles][kRowTiles][4]>(sums));
}

// A tall block takes two of an expert's tasks, which unpacks its weights half as often. The second's block gets none.
__device__ inline ExpertTask paired_task(const ExpertTask* tasks, ExpertTask own) {
  const uint32_t lane = threadIdx.x % 32;
  const ExpertTask next = blockIdx.y + 1 < gridDim.y ? tasks[blockIdx.y + 1] : ExpertTask{};
  uint32_t earlier = 0;
  for (uint32_t found = 32; found == 32; earlier += found) {
    const uint32_t back = earlier + lane + 1;
    found = __popc(__ballot_sync(kWholeWarp,
                                 own.count > 0 && back <= blockIdx.y && tasks[blockIdx.y - back].expert == own.expert));
  }
  if (earlier % 2 == 1) return {};
  if (own.count > 0 && next.expert == own.expert) own.count += next.count;
  return own;
}
#endif

template <typename Weights, int kRowTiles, uint32_t kThreads>
__global__ void __launch_bounds__(kThreads, (kRowTiles == 8 && Weights::kLoads == 1 ? 512 : 256) / kThreads)
    hopper_gemm(GemmArgs linear, uint32_t rows) {
#if TF_HOPPER_CODE
  __shared__ typename Weights::Table table;
  __shared__ __align__(16) uint32_t sources[8 * kRowTiles];
  ExpertTask task = begin_panel(linear, rows, 8 * kRowTiles, table);
  if (kRowTiles == 16 && linear.groups.tasks != nullptr) task = paired_task(linear.groups.tasks, task);
  if (task.count == 0) return;
  if (task.count <= 32) return multiply_rows<Weights, 4, kThreads>(linear, task, sources, table);
  if constexpr (kRowTiles == 16) {
    if (task.count <= 64) return multiply_rows<Weights, 8, kThreads>(linear, task, sources, table);
    if (task.count <= 96) return multiply_rows<Weights, 12, kThreads>(linear, task, sources, table);
  }
  multiply_rows<Weights, kRowTiles, kThreads>(linear, task, sources, table);
#endif
}

template <typename Weights, int kRowTiles, uint32_t kThreads>
void launch_hopper(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices) {
  constexpr size_t kShared = kPanelStages * sizeof(StagedInputs<kRowTiles>) + kTileAlignment;
  launch<hopper_gemm<Weights, kRowTiles, kThreads>, kThreads, kShared>(
      queue, panel_grid(linear, pass, kThreads, 8 * kRowTiles, slices), args_of(linear), pass.rows);
  if (slices > 1) add_slices(queue, linear, pass.rows, slices, Weights::kUnit);
}

template <typename Weights, uint32_t kThreads>
void choose_height(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices) {
  constexpr uint32_t kFewestTallWarpgroups = 200;  // fewer would leave SMs idle
  constexpr uint32_t kFewestTallSlots = 72;        // of an expert, on average
  const dim3 grid = panel_grid(linear, pass, kThreads, 128, slices);
  const ExpertGroups& groups = linear.groups;
  const bool tall = groups.tasks != nullptr
                        ? pass.rows * groups.top_k >= kFewestTallSlots * groups.experts
                        : pass.rows > 64 && grid.x * grid.y * grid.z * (kThreads / kWarpgroup) >= kFewestTallWarpgroups;
  (tall ? launch_hopper<Weights, 16, kThreads> : launch_hopper<Weights, 8, kThreads>)(queue, linear, pass, slices);
}

}  // namespace

void hopper_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices) {
  with_policy(linear.weights.format, [&]<typename Weights>(Weights) {
    if constexpr (Weights::kEveryTile && Weights::kLoads < 8) {
      // Two warpgroups share their activations, but make too few blocks of a short piece. The experts' way up has so
      // few columns that one block should start and end while another multiplies.
      if (pass.rows >= 1024 && !linear.gather)
        return choose_height<Weights, 2 * kWarpgroup>(queue, linear, pass, slices);
      choose_height<Weights, kWarpgroup>(queue, linear, pass, slices);
    }
  });
}

}  // namespace tf::sdk::cuda
