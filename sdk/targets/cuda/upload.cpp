#include "sdk/targets/cuda/upload.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <future>
#include <vector>

#include "sdk/base/device_buffer.h"
#include "sdk/cuda/launch.h"

namespace tf::sdk::cuda {
namespace {

// Reading the mapping is the slow part, so several threads do it, each through a slot of its own.
constexpr size_t kWorkers = 8;
constexpr size_t kSlotBytes = kStagingBytes / kWorkers;

// Whole tiles of one matrix that fit a slot.
struct Slice {
  const Matrix* matrix;
  uint32_t first_tile;
  uint32_t tiles;
  std::byte* to;
};

void cut(const MatrixStack& stack, std::vector<Slice>& slices) {
  const PackedMatrix& packed = stack.packed;
  auto* to = const_cast<std::byte*>(packed.data);
  for (const Matrix& matrix : stack.stored) {
    const auto most = static_cast<uint32_t>(kSlotBytes / (matrix.stored_bytes() / matrix.rows * kTileRows));
    if (most == 0) throw Error(TF_UNSUPPORTED, matrix.name + " has rows too long for the CUDA target to load");
    for (uint32_t first = 0; first < packed.tiles(); first += most) {
      slices.push_back({&matrix, first, std::min(most, packed.tiles() - first), to + first * packed.tile_bytes()});
    }
    to += packed.matrix_bytes();
  }
}

void upload_scales(const MatrixStack& stack) {
  std::vector<float> scales(stack.stored.size());
  std::ranges::transform(stack.stored, scales.begin(), &Matrix::scale);
  // A copy from pageable memory has left its source by the time the call returns.
  check(cudaMemcpyAsync(const_cast<float*>(stack.packed.scales), scales.data(), std::span(scales).size_bytes(),
                        cudaMemcpyHostToDevice, cudaStreamPerThread),
        "uploading weights");
}

// Returns the bytes read.
size_t move_slice(const Slice& slice, std::byte* pinned, std::byte* staged) {
  const Matrix& matrix = *slice.matrix;
  const size_t first_row = std::min(slice.first_tile * kTileRows, matrix.rows);
  const size_t rows = std::min<size_t>(size_t{slice.tiles} * kTileRows, matrix.rows - first_row);
  const size_t code_bytes = row_bytes(matrix.format, matrix.cols);
  const size_t scale_bytes = matrix.block_scales != nullptr ? matrix.cols / 16 : 0;
  copy_rows(matrix, first_row, rows, pinned);
  if (scale_bytes > 0)
    std::memcpy(pinned + rows * code_bytes, matrix.block_scales + first_row * scale_bytes, rows * scale_bytes);

  const size_t bytes = rows * (code_bytes + scale_bytes);
  const Queue queue{cudaStreamPerThread, false};
  check(cudaMemcpyAsync(staged, pinned, bytes, cudaMemcpyHostToDevice, queue.stream), "uploading weights");
  repack(queue,
         {staged, staged + rows * code_bytes, matrix.format, static_cast<uint32_t>(rows), matrix.cols,
          static_cast<uint32_t>(code_bytes)},
         slice.tiles, slice.to);
  check(cudaStreamSynchronize(queue.stream), "repacking weights");
  return bytes;
}

}  // namespace

void upload_matrices(std::span<const MatrixStack* const> stacks, const tf_device& device, std::byte* staging) {
  std::vector<Slice> slices;
  for (const MatrixStack* stack : stacks) cut(*stack, slices);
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
        done += move_slice(slices[index], pinned.as<std::byte>() + slot, staging + slot);
      }
    }));
  }
  for (std::future<void>& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      device.progress(&device, done, total);
    }
    worker.get();
  }
  for (const MatrixStack* stack : stacks) upload_scales(*stack);
  check(cudaStreamSynchronize(cudaStreamPerThread), "uploading weights");
  device.progress(&device, total, total);
}

}  // namespace tf::sdk::cuda
