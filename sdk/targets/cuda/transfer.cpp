#include "sdk/targets/cuda/transfer.h"

#include <algorithm>
#include <vector>

#include "sdk/engine/given_rows.h"

namespace tf::sdk::cuda {

void send_pages(const Program& program, uint32_t lane, std::span<const uint32_t> pages, uint32_t position,
                cudaStream_t stream) {
  const uint32_t first = divide_up(position, kPageTokens);
  if (first >= pages.size()) return;
  check(cudaMemcpyAsync(program.page_table + size_t{lane} * program.pages_per_lane + first, &pages[first],
                        pages.subspan(first).size_bytes(), cudaMemcpyHostToDevice, stream),
        "sending a page table");
}

void send_given_rows(const Program& program, std::span<const uint16_t* const> given, float* stage,
                     cudaStream_t stream) {
  // So few that one copy travels while the next one's rows are widened.
  constexpr uint32_t kRowsPerCopy = 256;
  const Rows& residual = program.residual;
  const size_t bytes = residual.width * sizeof(float);
  for (uint32_t first = 0; first < given.size();) {
    uint32_t end = first;
    for (; end < given.size() && end < first + kRowsPerCopy && given[end] != nullptr; ++end) {
      widen_given_row(given[end], residual.width, stage + size_t{end} * residual.width);
    }
    if (end > first) {
      check(cudaMemcpy2DAsync(residual.row(first), residual.stride() * sizeof(float),
                              stage + size_t{first} * residual.width, bytes, bytes, end - first, cudaMemcpyHostToDevice,
                              stream),
            "sending a piece's embeddings");
    }
    first = std::max(end, first + 1);
  }
}

void fetch_rows(const void* from, uint32_t stride, uint32_t width, uint32_t rows, void* to, cudaStream_t stream) {
  const size_t bytes = width * sizeof(float);
  check(cudaMemcpy2DAsync(to, bytes, from, stride * sizeof(float), bytes, rows, cudaMemcpyDeviceToHost, stream),
        "fetching rows");
  wait(stream, "fetching rows");
}

void run_launches(const LoweredBlock& block, const Pass& pass, const Queue& queue, const TraceSink& sink,
                  const std::string& prefix) {
  for (const Launch& launch : block.launches) {
    if (!launch.serves(pass)) continue;
    launch.run(queue_for(pass.role, queue), pass);
    if (!sink) continue;
    // A fault then names its launch.
    wait(queue.stream, ("tracing " + launch.name).c_str());
    for (const Stage& stage : launch.stages) {
      const uint32_t rows = stage.view.of(pass).rows;
      std::vector<float> values(size_t{rows} * stage.width);
      fetch_rows(stage.data, stage.stride, stage.width, rows, values.data(), queue.stream);
      sink(prefix + stage.name, stage.dtype, values.data(), rows, stage.width);
    }
  }
}

}  // namespace tf::sdk::cuda
