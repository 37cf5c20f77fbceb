// No format's layout is known here: blocks are random bytes, kept if they decode to values of a sensible size.
#include "sdk/contract/weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "sdk/contract/op.h"
#include "sdk/contract/rig.h"
#include "sdk/contract/sums.h"
#include "sdk/formats/floats.h"
#include "sdk/formats/loading.h"

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kRunValues = 256;  // rows are put together from runs of this many, cut from a strip of blocks

bool has_block_scales(Format format) { return format == Format::kNVFP4 || format == Format::kBlockFP8; }

bool has_tensor_scale(Format format) {
  return format == Format::kNVFP4 || format == Format::kGgufNVFP4 || format == Format::kFP8;
}

bool is_sensible(std::span<const float> values, bool exact) {
  float largest = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) return false;
    largest = std::max(largest, std::fabs(value));
  }
  if (largest < 1.0F / 16 || largest > 8) return false;
  return !exact || (largest >= 8 * common_unit(values) && largest <= 0x1p12 * common_unit(values));
}

struct Strip {
  std::vector<std::byte> codes;
  std::vector<std::byte> scales;  // one for each block, where a format keeps them apart
};

Strip random_strip(Format format, uint64_t seed, uint32_t blocks, bool exact) {
  constexpr uint64_t kMostTries = 1 << 20;
  Strip strip;
  std::vector<std::byte> block(block_bytes(format) + 1);
  std::vector<float> values(block_values(format));
  for (uint64_t attempt = 0; strip.scales.size() < blocks; ++attempt) {
    if (attempt == kMostTries) throw std::logic_error(std::string("found no random block of ") + format_name(format));
    for (size_t i = 0; i < block.size(); ++i) {
      const uint64_t bits = random_bits(seed, attempt * block.size() + i);
      // Zero bytes shorten the scales' digits.
      block[i] = static_cast<std::byte>(exact && bits >> 63 != 0 ? 0 : bits);
    }
    decode_row({"", format, 1, block_values(format), block.data(), &block.back()}, 0, values.data());
    if (!is_sensible(values, exact)) continue;
    do {
      strip.codes.insert(strip.codes.end(), block.begin(), block.end() - 1);
      strip.scales.push_back(block.back());
    } while (exact && strip.scales.size() < blocks);
  }
  return strip;
}

}  // namespace

const Weights& Weights::of(Trial& trial, Format format, uint32_t count, uint32_t rows, uint32_t cols) {
  const std::string key = format_name(format) + describe({count, rows, cols, trial.exact_sums() ? 1U : 0U});
  const Weights& weights = trial.rig().keep<Weights>(key, [&] { return Weights(trial, format, count, rows, cols); });
  if (trial.on_cuda()) {
    trial.watch(weights.packed_);
    trial.watch(weights.packed_scales_);
  }
  return weights;
}

Weights::Weights(Trial& trial, Format format, uint32_t count, uint32_t rows, uint32_t cols)
    : format_(format), rows_(rows), cols_(cols), scales_(count, 1) {
  const uint32_t row_blocks = cols / block_values(format);
  matrix_bytes_ = (rows * taken_row_bytes({"", format, rows, cols}) + 15) / 16 * 16;
  bytes_ = std::make_unique_for_overwrite<std::byte[]>(offset(count) + 1);
  if (has_tensor_scale(format) && !trial.exact_sums()) scales_ = trial.random("scales", 1, count, 0.1F, 0.3F).values;

  const uint32_t run_blocks = std::max(kRunValues / block_values(format), 1U);
  const uint32_t starts = trial.rig().small() ? 31 : 509;
  const Strip strip = random_strip(format == Format::kBlockFP8 ? Format::kFP8 : format, trial.seed("blocks"),
                                   starts + run_blocks, trial.exact_sums());
  const uint64_t seed = trial.seed("runs");
  const uint64_t scale_seed = trial.seed("block scales");
  const bool exact = trial.exact_sums();
  const size_t bytes = block_bytes(format);
  trial.rig().split(size_t{count} * rows, cols, [&](cpu::Range range) {
    for (size_t row = range.begin; row < range.end; ++row) {
      std::byte* matrix = stored() + offset(row / rows);
      for (uint32_t block = 0; block < row_blocks; block += run_blocks) {
        const size_t from = random_bits(seed, row * row_blocks + block) % starts;
        const size_t to = row % rows * row_blocks + block;
        const size_t blocks = std::min(run_blocks, row_blocks - block);
        std::memcpy(matrix + to * bytes, &strip.codes[from * bytes], blocks * bytes);
        if (format == Format::kNVFP4) std::memcpy(matrix + code_bytes() + to, &strip.scales[from], blocks);
      }
      const uint32_t row_scales = format == Format::kBlockFP8 ? divide_up(cols, kFp8BlockSize) : 0;
      for (size_t i = 0; i < row_scales; ++i) {
        const auto fraction = static_cast<float>(random_bits(scale_seed, row * row_scales + i) >> 40) * 0x1p-24F;
        const float scale = exact ? 0.5F : 0.25F + fraction;
        std::memcpy(matrix + code_bytes() + (row % rows * row_scales + i) * sizeof(scale), &scale, sizeof(scale));
      }
    }
  });
  for (uint32_t index = 0; index < count; ++index) {
    const std::byte* data = stored() + offset(index);
    matrices_.push_back({"random", format, rows, cols, data, has_block_scales(format) ? data + code_bytes() : nullptr,
                         has_tensor_scale(format) ? reinterpret_cast<const std::byte*>(&scales_[index]) : nullptr});
  }
  if (trial.on_cuda()) repack(trial);
}

void Weights::unscaled_row(uint32_t index, uint32_t row, bool as_bf16, std::span<float> out) const {
  Matrix unscaled = matrix(index);
  unscaled.tensor_scale = nullptr;
  decode_row(unscaled, row, out.data());
  if (!as_bf16) return;
  for (float& value : out) value = bf16_to_float(float_to_bf16(value));
}

PackedMatrix Weights::packed() const {
  if (packed_ == nullptr) return {.format = format_, .rows = rows_, .cols = cols_, .stored = matrices_.data()};
  return {packed_->data(), reinterpret_cast<const float*>(packed_scales_->data()), packed_format(format_), rows_,
          cols_};
}

#ifdef TF_WITH_CUDA
void Weights::repack(Trial& trial) {
  Rig& rig = trial.rig();
  const auto count = static_cast<uint32_t>(scales_.size());
  const PackedMatrix shape{nullptr, nullptr, packed_format(format_), rows_, cols_};
  packed_ = std::make_shared<Buffer>(rig, Buffer::Use::kInput, count * shape.matrix_bytes());
  packed_scales_ = std::make_shared<Buffer>(rig, Buffer::Use::kInput, count * sizeof(float));
  const Buffer staged(rig, Buffer::Use::kInput, offset(count));
  rig.copy(packed_scales_->data(), scales_.data(), count * sizeof(float));
  rig.copy(staged.data(), stored(), offset(count));
  for (uint32_t index = 0; index < count; ++index) {
    const std::byte* data = staged.data() + offset(index);
    cuda::repack({queue(trial).stream, false},
                 {data, data + code_bytes(), format_, rows_, cols_, static_cast<uint32_t>(row_bytes(format_, cols_))},
                 shape.tiles(), packed_->data() + index * shape.matrix_bytes());
  }
  rig.finish();
}
#else
void Weights::repack(Trial& /*trial*/) {}
#endif

}  // namespace tf::sdk::contract
