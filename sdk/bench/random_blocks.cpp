#include "sdk/bench/random_blocks.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include "sdk/model/blocks.h"

namespace tf::sdk::bench {
namespace {

using cuda::check;

constexpr uint32_t kHidden = 4096;
constexpr uint32_t kVocab = 131072;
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

template <typename T>
void send(void* to, std::span<T> values) {
  check(cudaMemcpy(to, values.data(), values.size_bytes(), cudaMemcpyHostToDevice), "uploading");
}

DeviceMemory upload(const std::vector<uint16_t>& words) {
  DeviceMemory memory = allocate(words.size() * 2);
  send(memory.get(), std::span(words));
  return memory;
}

// Stored blocks whose values are near 0.01; for NVFP4, codes and then as many block scales.
DeviceMemory block_pool(Format format) {
  std::vector<uint16_t> words = random_words(2 * kPoolBytes);
  for (size_t i = 0; i < words.size(); ++i) {
    uint16_t& word = words[i];
    if (format == Format::kBF16) word = (word & 0x80FF) | 0x3C00;
    if (format == Format::kFP8) word = (word & 0x8303) | 0x0404;
    if (format == Format::kNVFP4 && 2 * i >= kPoolBytes) word = (word & 0x0101) | 0x0202;
    if ((format == Format::kQ8_0 && i % 17 == 0) || (format == Format::kIQ2_XXS && i % 33 == 0)) {
      word = (word & 0x03FF) | 0x0400;
    }
  }
  return upload(words);
}

void fill_stack(const MatrixStack& stack, const std::byte* pool, std::mt19937& random, const cuda::Queue& queue) {
  const PackedMatrix& packed = stack.packed;
  const auto row = static_cast<uint32_t>(row_bytes(packed.format, packed.cols));
  const auto most = static_cast<uint32_t>(kPoolBytes / 2 / row / kTileRows);
  const uint32_t all_tiles = packed.tiles() * stack.stored.size();
  for (uint32_t first = 0; first < all_tiles; first += most) {
    const uint32_t tiles = std::min(most, all_tiles - first);
    const size_t offset = random() % (kPoolBytes / 2 / row) * row;
    cuda::repack(queue, {pool + offset, pool + kPoolBytes, packed.format, tiles * kTileRows, packed.cols, row}, tiles,
                 const_cast<std::byte*>(packed.data) + first * packed.tile_bytes());
  }
  const std::vector<float> scales(stack.stored.size(), stack.stored.front().scale());
  send(const_cast<float*>(packed.scales), std::span(scales));
}

void fill_matrices(const WeightSet& weights, const cuda::Queue& queue) {
  std::map<Format, DeviceMemory> pools;
  std::mt19937 random(1);
  for (const MatrixStack& stack : weights.stacks) {
    const Format format = stack.packed.format;
    if (!pools.contains(format)) pools.emplace(format, block_pool(format));
    fill_stack(stack, pools.at(format).get(), random, queue);
  }
  check(cudaDeviceSynchronize(), "making weights");
}

Matrix matrix(Format format, uint32_t rows, uint32_t cols) { return {"", format, rows, cols}; }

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

Block mamba_block(Format format = Format::kNVFP4) {
  const Mamba mamba{128,
                    64,
                    8,
                    128,
                    4,
                    matrix(format, 18560, kHidden),
                    vector(40960),
                    vector(10240),
                    vector(128),
                    vector(128),
                    vector(128),
                    vector(8192),
                    matrix(format, kHidden, 8192)};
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

Block super_moe_block() {
  const auto mlp = [](Format format, uint32_t width, uint32_t hidden) {
    return Mlp{matrix(format, width, hidden), std::nullopt, matrix(format, hidden, width)};
  };
  const Moe moe{.top_k = 22,
                .routed_scale = 5,
                .router = matrix(Format::kBF16, 512, kHidden),
                .router_bias = vector(512),
                .latent_in = matrix(Format::kBF16, kLatent, kHidden),
                .latent_out = matrix(Format::kBF16, kHidden, kLatent),
                .experts = std::vector(512, mlp(Format::kNVFP4, 2688, kLatent)),
                .shared = mlp(Format::kNVFP4, 5376, kHidden)};
  return {vector(kHidden), moe};
}

// Qwen3.5-9B's.
Block delta_block() {
  const DeltaHeads heads{.key_heads = 16, .value_heads = 32, .key_dim = 128, .value_dim = 128};
  const auto projection = [](uint32_t rows) { return matrix(Format::kBF16, rows, kHidden); };
  const DeltaNet net{.heads = heads,
                     .conv_taps = 4,
                     .qkv_proj = projection(heads.channels()),
                     .gate_proj = projection(heads.value_width()),
                     .a_proj = projection(heads.value_heads),
                     .b_proj = projection(heads.value_heads),
                     .conv_weight = vector(4 * heads.channels()),
                     .dt_bias = vector(heads.value_heads),
                     .a_log = vector(heads.value_heads),
                     .gate_norm = vector(heads.value_dim),
                     .out_proj = matrix(Format::kBF16, kHidden, heads.value_width())};
  return {vector(kHidden), net};
}

// Qwen3-8B's, whose cache is four times as wide as Bolt's.
Block dense_attention_block() {
  const Matrix wide = matrix(Format::kBF16, kHidden, kHidden);
  const Matrix narrow = matrix(Format::kBF16, 1024, kHidden);
  Attention attention{32, 8, 128, std::vector(64, 0.01F), wide, narrow, narrow, wide};
  attention.q_norm = attention.k_norm = vector(128);
  return {vector(kHidden), attention};
}

std::vector<Block> blocks_of(const std::string& kind) {
  if (kind == "super-mamba") return {4, mamba_block(Format::kFP8)};
  if (kind == "super-moe") return {4, super_moe_block()};
  if (kind == "mlp") {
    const Matrix up = matrix(Format::kBF16, 12288, kHidden);
    return {3, Block{vector(kHidden), Mlp{up, up, matrix(Format::kBF16, kHidden, 12288)}}};
  }
  if (kind == "dense-attention") return {8, dense_attention_block()};
  if (kind == "delta") return {6, delta_block()};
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
  if (kind.ends_with("pair")) {
    std::vector<Block> blocks;
    for (int i = 0; i < 6; ++i) {
      blocks.push_back(mamba_block(kind == "pair" ? Format::kNVFP4 : Format::kFP8));
      blocks.push_back(kind == "pair" ? moe_block() : super_moe_block());
    }
    return blocks;
  }
  if (kind == "head") return {};
  throw Error(TF_BAD_ARGUMENT, "unknown block kind \"" + kind +
                                   "\": use mamba, delta, attention, dense-attention, mlp, moe, pair, head, "
                                   "super-mamba, super-moe or super-pair");
}

// The kernels' steps, cut after every `blocks` blocks.
std::vector<Steps> cut(const Steps& steps, size_t blocks) {
  std::vector<Steps> copies(1);
  size_t ended = 0;
  for (const Step& step : steps) {
    if (!step.stage) copies.back().push_back(step);
    if (step.name.ends_with(".output") && ++ended % blocks == 0) copies.emplace_back();
  }
  if (copies.back().empty()) copies.pop_back();
  return copies;
}

}  // namespace

DeviceMemory noise(size_t bytes) {
  std::vector<uint16_t> words = random_words(std::min(bytes, size_t{1} << 20));
  for (uint16_t& word : words) word = (word & 0x80FF) | 0x3F00;
  DeviceMemory memory = allocate(bytes);
  send(memory.get(), std::span(words));
  for (size_t done = words.size() * 2; done > 0 && done < bytes; done *= 2) {
    check(cudaMemcpy(memory.get() + done, memory.get(), std::min(done, bytes - done), cudaMemcpyDeviceToDevice),
          "filling");
  }
  check(cudaDeviceSynchronize(), "filling");
  return memory;
}

RandomBlocks::RandomBlocks(const std::string& kind, uint32_t lanes, uint32_t pages_per_lane,
                           const fused::Tuning& tuning, const cuda::Queue& queue) {
  model_.max_context = pages_per_lane * kPageTokens;
  model_.embeddings = matrix(Format::kNVFP4, kind == "head" ? kVocab : 8192, kHidden);
  model_.blocks = blocks_of(kind);
  model_.head = {vector(kHidden), matrix(Format::kQ8_0, kind == "head" ? kVocab : 128, kHidden)};
  static constexpr float kEmbeddingScale = 100;  // tokens outweigh what the blocks add, so that routing spreads
  model_.embeddings.tensor_scale = reinterpret_cast<const std::byte*>(&kEmbeddingScale);

  model_.tune = [tuning](Builder& build) { fused::fuse_lone_rounds(build, tuning); };

  const auto lower = [&](const Memory& memory) {
    Builder build(Where::kCuda, {.prefill_rows = kMaxPrefillRows}, model_.max_context, memory, {});
    model_.lower(build, true);
    return build;
  };
  const auto take = [&](const Arena& measured) { return Arena(memory_.emplace_back(noise(measured.peak())).get()); };
  const Builder measured = lower({.lanes = lanes, .pages = lanes * pages_per_lane});
  Builder build = lower({.weights = take(measured.program.weights.arena),
                         .lasting = take(measured.lasting),
                         .scratch = take(measured.scratch),
                         .lane_state = take(measured.program.lane_state),
                         .page_pool = take(measured.program.page_pool),
                         .lanes = lanes,
                         .pages = lanes * pages_per_lane});
  program_ = std::move(build.program);
  copies_ = cut(kind == "head" ? program_.head : program_.blocks, kind.ends_with("pair") ? 2 : 1);

  check(cudaMemset(memory_[1].get(), 0, measured.lasting.peak()), "clearing the workspace");
  check(cudaMemset(memory_[2].get(), 0, measured.scratch.peak()), "clearing the workspace");
  std::vector<uint32_t> table(size_t{lanes} * pages_per_lane);
  std::iota(table.begin(), table.end(), 0);
  send(program_.page_table, std::span(table));
  for (const Upload& constant : build.uploads) {
    std::vector<std::byte> host(constant.bytes);
    constant.fill(host.data());
    send(constant.to, std::span(host));
  }
  fill_matrices(program_.weights, queue);
}

}  // namespace tf::sdk::bench
