#include "sdk/targets/cuda/upload.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <future>
#include <vector>

#include "sdk/engine/device_buffer.h"
#include "sdk/formats/packed.h"

namespace tf::sdk::cuda {
namespace {

// Reading the mapping is the slow part, so several threads do it, each through a slot of its own.
constexpr size_t kWorkers = 8;
constexpr size_t kSlotBytes = kStagingBytes / kWorkers;

// Whole tiles of one matrix that fit a slot.
struct Slice {
  const MatrixUpload* upload;
  uint32_t first_tile;
  uint32_t tiles;
};

PackedMatrix shape_of(const Matrix& matrix) {
  return {nullptr, nullptr, packed_format(matrix.format), matrix.rows, matrix.cols};
}

std::vector<Slice> cut(std::span<const MatrixUpload> matrices) {
  std::vector<Slice> slices;
  for (const MatrixUpload& upload : matrices) {
    const Matrix& matrix = *upload.source;
    const auto most = static_cast<uint32_t>(kSlotBytes / (matrix.stored_bytes() / matrix.rows * kTileRows));
    if (most == 0) throw Error(TF_UNSUPPORTED, matrix.name + " has rows too long for the CUDA target to load");
    const uint32_t tiles = shape_of(matrix).tiles();
    for (uint32_t first = 0; first < tiles; first += most)
      slices.push_back({&upload, first, std::min(most, tiles - first)});
  }
  return slices;
}

// Returns the bytes read.
size_t move_slice(const Slice& slice, std::byte* pinned, std::byte* staged) {
  const Matrix& matrix = *slice.upload->source;
  const size_t first_row = std::min(slice.first_tile * kTileRows, matrix.rows);
  const size_t rows = std::min<size_t>(size_t{slice.tiles} * kTileRows, matrix.rows - first_row);
  const size_t code_bytes = row_bytes(matrix.format, matrix.cols);
  const size_t scale_bytes = matrix.block_scales != nullptr ? matrix.cols / 16 : 0;
  std::memcpy(pinned, matrix.data + first_row * code_bytes, rows * code_bytes);
  if (scale_bytes > 0)
    std::memcpy(pinned + rows * code_bytes, matrix.block_scales + first_row * scale_bytes, rows * scale_bytes);

  const size_t bytes = rows * (code_bytes + scale_bytes);
  const Queue queue{cudaStreamPerThread, false};
  check(cudaMemcpyAsync(staged, pinned, bytes, cudaMemcpyHostToDevice, queue.stream), "uploading weights");
  repack(queue,
         {staged, staged + rows * code_bytes, matrix.format, static_cast<uint32_t>(rows), matrix.cols,
          static_cast<uint32_t>(code_bytes)},
         slice.tiles, slice.upload->packed + slice.first_tile * shape_of(matrix).tile_bytes());
  check(cudaStreamSynchronize(queue.stream), "repacking weights");
  return bytes;
}

}  // namespace

void upload_matrices(std::span<const MatrixUpload> matrices, const tf_device& device, std::byte* staging) {
  const std::vector<Slice> slices = cut(matrices);
  uint64_t total = 0;
  for (const MatrixUpload& upload : matrices) total += upload.source->stored_bytes();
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
  device.progress(&device, total, total);
}

void upload_floats(std::span<const FloatsUpload> floats, cudaStream_t stream) {
  for (const FloatsUpload& upload : floats) {
    std::vector<float> values = upload.values();
    values.resize(upload.size);
    // A copy from pageable memory has left its source by the time the call returns.
    check(cudaMemcpyAsync(upload.destination, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice,
                          stream),
          "uploading weights");
  }
  check(cudaStreamSynchronize(stream), "uploading weights");
}

}  // namespace tf::sdk::cuda
