#include "sdk/bench/random_blocks.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include "sdk/formats/packed.h"
#include "sdk/targets/cuda/upload.h"

namespace tf::sdk::bench {
namespace {

using cuda::check;

constexpr uint32_t kHidden = 4096;
constexpr uint32_t kLatent = 1024;
// The mean over Bolt's layers.
constexpr uint32_t kExperts = 346;
constexpr uint32_t kExpertWidth = 2304;
constexpr size_t kPoolBytes = size_t{33} * 17 << 15;  // whole blocks of every format

DeviceMemory allocate(size_t bytes) {
  void* data = nullptr;
  check(cudaMalloc(&data, bytes), "allocating");
  return {static_cast<std::byte*>(data), cudaFree};
}

std::vector<uint16_t> random_words(size_t bytes) {
  std::mt19937 random(bytes);
  std::vector<uint16_t> words(bytes / 2);
  std::ranges::generate(words, [&] { return static_cast<uint16_t>(random()); });
  return words;
}

DeviceMemory upload(const std::vector<uint16_t>& words) {
  DeviceMemory memory = allocate(words.size() * 2);
  check(cudaMemcpy(memory.get(), words.data(), words.size() * 2, cudaMemcpyHostToDevice), "uploading");
  return memory;
}

// Stored blocks whose values are near 0.01; for NVFP4, codes and then as many block scales.
DeviceMemory block_pool(Format format) {
  std::vector<uint16_t> words = random_words(2 * kPoolBytes);
  for (size_t i = 0; i < words.size(); ++i) {
    uint16_t& word = words[i];
    if (format == Format::kBF16) word = (word & 0x80FF) | 0x3C00;
    if (format == Format::kNVFP4 && 2 * i >= kPoolBytes) word = (word & 0x0101) | 0x0202;
    if ((format == Format::kQ8_0 && i % 17 == 0) || (format == Format::kIQ2_XXS && i % 33 == 0)) {
      word = (word & 0x03FF) | 0x0400;
    }
  }
  return upload(words);
}

void fill_matrices(const std::vector<cuda::MatrixUpload>& matrices, const cuda::Queue& queue) {
  std::map<Format, DeviceMemory> pools;
  std::mt19937 random(1);
  for (const auto& [matrix, packed] : matrices) {
    if (!pools.contains(matrix->format)) pools.emplace(matrix->format, block_pool(matrix->format));
    const std::byte* pool = pools.at(matrix->format).get();
    const auto row = static_cast<uint32_t>(row_bytes(matrix->format, matrix->cols));
    const cuda::PackedMatrix shape{nullptr, nullptr, matrix->format, matrix->rows, matrix->cols};
    const auto most = static_cast<uint32_t>(kPoolBytes / 2 / row / cuda::kTileRows);
    for (uint32_t first = 0; first < shape.tiles(); first += most) {
      const uint32_t tiles = std::min(most, shape.tiles() - first);
      const size_t offset = random() % (kPoolBytes / 2 / row) * row;
      cuda::repack(queue,
                   {pool + offset, pool + kPoolBytes, matrix->format, tiles * cuda::kTileRows, matrix->cols, row},
                   tiles, packed + first * shape.tile_bytes());
    }
  }
  check(cudaStreamSynchronize(queue.stream), "making weights");
}

Matrix matrix(Format format, uint32_t rows, uint32_t cols) { return {"random", format, rows, cols}; }

// Values near 0.5, which suits gains, biases and Mamba's parameters alike.
Vector vector(uint32_t size) {
  static const std::vector<float> values = [] {
    std::mt19937 random(2);
    std::vector<float> drawn(size_t{1} << 16);
    std::ranges::generate(drawn, [&] { return std::uniform_real_distribution(0.499F, 0.501F)(random); });
    return drawn;
  }();
  return {Format::kF32, size, reinterpret_cast<const std::byte*>(values.data())};
}

Mlp two_bit_mlp(uint32_t width, uint32_t hidden) {
  return {matrix(Format::kIQ2_XXS, width, hidden), std::nullopt, matrix(Format::kIQ2_XXS, hidden, width)};
}

Block mamba_block() {
  const Mamba mamba{128,
                    64,
                    8,
                    128,
                    4,
                    matrix(Format::kNVFP4, 18560, kHidden),
                    vector(40960),
                    vector(10240),
                    vector(128),
                    vector(128),
                    vector(128),
                    vector(8192),
                    matrix(Format::kNVFP4, kHidden, 8192)};
  return {vector(kHidden), mamba};
}

Block moe_block() {
  const Moe moe{9,
                1,
                1,
                true,
                5,
                matrix(Format::kBF16, kExperts, kHidden),
                vector(kExperts),
                matrix(Format::kQ8_0, kLatent, kHidden),
                matrix(Format::kQ8_0, kHidden, kLatent),
                std::vector(kExperts, two_bit_mlp(kExpertWidth, kLatent)),
                two_bit_mlp(5376, kHidden)};
  return {vector(kHidden), moe};
}

std::vector<Block> blocks_of(const std::string& kind) {
  if (kind == "mamba") {
    return {8, mamba_block()};
  }
  if (kind == "attention") {
    const Matrix wide = matrix(Format::kQ8_0, kHidden, kHidden);
    const Matrix narrow = matrix(Format::kQ8_0, 256, kHidden);
    return {12, Block{vector(kHidden), Attention{32, 2, 128, {}, wide, narrow, narrow, wide}}};
  }
  if (kind == "moe") {
    return {20, moe_block()};
  }
  if (kind == "pair") {
    std::vector<Block> blocks;
    for (int i = 0; i < 8; ++i) blocks.insert(blocks.end(), {mamba_block(), moe_block()});
    return blocks;
  }
  if (kind == "head") return {};
  throw Error(TF_BAD_ARGUMENT, "unknown block kind \"" + kind + "\": use mamba, attention, moe, pair or head");
}

std::vector<cuda::LoweredBlock> paired(const std::vector<cuda::LoweredBlock>& blocks) {
  std::vector<cuda::LoweredBlock> pairs;
  for (size_t i = 0; i < blocks.size(); i += 2) {
    std::vector<cuda::Launch>& launches = pairs.emplace_back(blocks[i + 1]).launches;
    launches.insert(launches.begin(), blocks[i].launches.begin(), blocks[i].launches.end());
  }
  return pairs;
}

}  // namespace

DeviceMemory noise(size_t bytes) {
  std::vector<uint16_t> words = random_words(std::min(bytes, size_t{1} << 20));
  for (uint16_t& word : words) word = (word & 0x80FF) | 0x3F00;
  DeviceMemory memory = allocate(bytes);
  check(cudaMemcpy(memory.get(), words.data(), words.size() * 2, cudaMemcpyHostToDevice), "uploading");
  for (size_t done = words.size() * 2; done > 0 && done < bytes; done *= 2) {
    check(cudaMemcpy(memory.get() + done, memory.get(), std::min(done, bytes - done), cudaMemcpyDeviceToDevice),
          "filling");
  }
  check(cudaDeviceSynchronize(), "filling");
  return memory;
}

RandomBlocks::RandomBlocks(const std::string& kind, uint32_t pages_per_lane, const cuda::Queue& queue) {
  model_.max_context = pages_per_lane * kPageTokens;
  model_.embeddings = matrix(Format::kNVFP4, 8192, kHidden);
  model_.blocks = blocks_of(kind);
  model_.head = {vector(kHidden), matrix(Format::kQ8_0, kind == "head" ? 131072 : 128, kHidden)};
  static constexpr float kEmbeddingScale = 100;  // tokens outweigh what the blocks add, so that routing spreads
  model_.embeddings.tensor_scale = reinterpret_cast<const std::byte*>(&kEmbeddingScale);

  const KernelSink ignore = [](const std::string&, const std::string&) {};
  cuda::Memory memory{{}, {}, {}, {}, kMaxLanes, kMaxLanes * pages_per_lane};
  cuda::lower(model_, memory, ignore);
  const size_t workspace_bytes = memory.workspace.peak();
  for (cuda::Arena* arena : {&memory.workspace, &memory.weights, &memory.lane_state, &memory.kv_pool}) {
    *arena = cuda::Arena(memory_.emplace_back(noise(arena->peak())).get());
  }
  program_ = cuda::lower(model_, memory, ignore);
  if (kind == "pair") program_.blocks = paired(program_.blocks);

  check(cudaMemsetAsync(memory_.front().get(), 0, workspace_bytes, queue.stream), "clearing the workspace");
  std::vector<uint32_t> table(size_t{kMaxLanes} * program_.pages_per_lane);
  for (uint32_t lane = 0; lane < kMaxLanes; ++lane) {
    const auto first = table.begin() + ptrdiff_t{lane} * program_.pages_per_lane;
    std::iota(first, first + pages_per_lane, lane * pages_per_lane);
  }
  check(cudaMemcpyAsync(program_.page_table, table.data(), table.size() * sizeof(uint32_t), cudaMemcpyHostToDevice,
                        queue.stream),
        "sending the page table");
  cuda::upload_floats(program_.floats, queue.stream);
  fill_matrices(program_.matrices, queue);
}

std::vector<const cuda::LoweredBlock*> RandomBlocks::copies() const {
  if (program_.blocks.empty()) return {&program_.head};
  std::vector<const cuda::LoweredBlock*> all;
  all.reserve(program_.blocks.size());
  for (const cuda::LoweredBlock& block : program_.blocks) all.push_back(&block);
  return all;
}

}  // namespace tf::sdk::bench
