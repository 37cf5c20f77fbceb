#include "sdk/targets/cuda/upload.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <vector>

#include "sdk/base/device_buffer.h"
#include "sdk/cuda/launch.h"
#include "sdk/formats/loading.h"

namespace tf::sdk::cuda {
namespace {

// Reading the files is the slow part, so several threads do it, each through a slot of its own.
constexpr size_t kWorkers = 8;
constexpr size_t kSlotBytes = kStagingBytes / kWorkers;

// Whole tiles of one matrix that fit a slot.
struct Slice {
  const Matrix* matrix;
  uint32_t first_tile;
  uint32_t tiles;
  std::byte* to;
  float* scale;  // the matrix's, in host memory
};

void cut(const MatrixStack& stack, float* scale, std::vector<Slice>& slices) {
  const PackedMatrix& packed = stack.packed;
  auto* to = const_cast<std::byte*>(packed.data);
  for (const Matrix& matrix : stack.stored) {
    const auto most = static_cast<uint32_t>(kSlotBytes / (taken_row_bytes(matrix) * kTileRows));
    if (most == 0) throw Error(TF_UNSUPPORTED, matrix.name + " has rows too long for the CUDA target to load");
    for (uint32_t first = 0; first < packed.tiles(); first += most) {
      slices.push_back(
          {&matrix, first, std::min(most, packed.tiles() - first), to + first * packed.tile_bytes(), scale});
    }
    to += packed.matrix_bytes();
    ++scale;
  }
}

void upload_scales(const MatrixStack& stack, std::span<const float> scales) {
  // A copy from pageable memory has left its source by the time the call returns.
  check(cudaMemcpyAsync(const_cast<float*>(stack.packed.scales), scales.data(), scales.size_bytes(),
                        cudaMemcpyHostToDevice, cudaStreamPerThread),
        "uploading weights");
}

// Returns the bytes read.
size_t move_slice(const tf_device& device, const Slice& slice, std::byte* pinned, std::byte* staged) {
  const Matrix& matrix = *slice.matrix;
  const uint32_t first_row = std::min(slice.first_tile * kTileRows, matrix.rows);
  const uint32_t rows = std::min(slice.tiles * kTileRows, matrix.rows - first_row);
  const size_t code_bytes = row_bytes(matrix.format, matrix.cols);
  if (slice.first_tile == 0) *slice.scale = take_scale(device, matrix);
  const size_t bytes = take_rows(device, matrix, first_row, rows, pinned);

  const Queue queue{cudaStreamPerThread, false};
  check(cudaMemcpyAsync(staged, pinned, rows * taken_row_bytes(matrix), cudaMemcpyHostToDevice, queue.stream),
        "uploading weights");
  repack(queue,
         {staged, staged + rows * code_bytes, matrix.format, rows, matrix.cols, static_cast<uint32_t>(code_bytes)},
         slice.tiles, slice.to);
  check(cudaStreamSynchronize(queue.stream), "repacking weights");
  return bytes;
}

}  // namespace

void upload_matrices(std::span<const MatrixStack* const> stacks, const tf_device& device, std::byte* staging) {
  std::vector<Slice> slices;
  std::vector<std::vector<float>> scales(stacks.size());
  for (size_t i = 0; i < stacks.size(); ++i) {
    scales[i].resize(stacks[i]->stored.size());
    cut(*stacks[i], scales[i].data(), slices);
  }
  const uint64_t total = stored_bytes(stacks);
  int ordinal = 0;
  check(cudaGetDevice(&ordinal), "finding the device");
  const DeviceBuffer pinned(device, kStagingBytes, TF_MEMORY_PINNED);

  std::atomic<size_t> next = 0;
  std::atomic<uint64_t> done = 0;
  std::vector<std::future<void>> workers;
  for (size_t worker = 0; worker < std::clamp<size_t>(device.target->threads, 1, kWorkers); ++worker) {
    workers.push_back(std::async(std::launch::async, [&, slot = worker * kSlotBytes] {
      check(cudaSetDevice(ordinal), "choosing the device");
      for (size_t index = next++; index < slices.size(); index = next++) {
        try {
          done += move_slice(device, slices[index], pinned.as<std::byte>() + slot, staging + slot);
        } catch (...) {
          next = slices.size();  // the others need not finish
          throw;
        }
      }
    }));
  }
  for (std::future<void>& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      device.progress(&device, done, total);
    }
    worker.get();
  }
  for (size_t i = 0; i < stacks.size(); ++i) upload_scales(*stacks[i], scales[i]);
  check(cudaStreamSynchronize(cudaStreamPerThread), "uploading weights");
  device.progress(&device, total, total);
}

}  // namespace tf::sdk::cuda
