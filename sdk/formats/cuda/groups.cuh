// One policy for the formats of ggml_groups.h: a thread's 32 columns of a row are a Group, kept as it was gathered.
#pragma once

#include <type_traits>

#include "sdk/formats/cuda/integers.cuh"
#include "sdk/formats/ggml_groups.h"

namespace tf::sdk::cuda {

template <Format kFormat>
static __device__ const decltype(ggml::Grouped<kFormat>::book()) kDeviceBook = ggml::Grouped<kFormat>::book();

template <Format kFormat>
struct BookTable {
  decltype(ggml::Grouped<kFormat>::book()) book;

  __device__ void fill() {
    for (uint32_t i = threadIdx.x; i < sizeof(book) / sizeof(uint4); i += blockDim.x) {
      reinterpret_cast<uint4*>(book.entries)[i] = reinterpret_cast<const uint4*>(kDeviceBook<kFormat>.entries)[i];
    }
    __syncthreads();
  }
};

// A thread's own words are its first row's, its second row's, and one with both rows' `pair`; whole fours of them make
// its loads. The common ones are a word for each row with its four groups' `byte`, and then the rows' `halves`.
template <Format kFormat>
struct GroupPlaces {
  using Definition = ggml::Grouped<kFormat>;
  static constexpr uint32_t kBlockValues = block_values(kFormat);
  static constexpr uint32_t kBlockBytes = block_bytes(kFormat);
  static constexpr bool kOwnsHalves = Definition::kHalves > 0 && kBlockValues == ggml::kGroupValues;
  static constexpr int kRowWords = Definition::kWords + kOwnsHalves;
  static constexpr int kOwn = 2 * kRowWords + Definition::kHasPair;
  static constexpr int kBytesAt = kOwn % 4;
  static constexpr int kHalvesAt = kBytesAt + 2 * Definition::kHasByte;
  static constexpr int kCommonHalves = kOwnsHalves ? 0 : Definition::kHalves;
  using Chunks = PlainChunks<kFormat, kOwn / 4, kOwn % 4, 2 * Definition::kHasByte + kCommonHalves>;
};

// Four of a format's 16 levels, each plus 128.
template <Format kFormat, int kFirst>
inline constexpr uint32_t kFourLevels = [] {
  uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i) bytes |= static_cast<uint32_t>(ggml::level_of<kFormat>(kFirst + i) + 128) << (8 * i);
  return bytes;
}();

template <Format kFormat>
struct GroupWeights : GroupPlaces<kFormat>::Chunks {
  using Places = GroupPlaces<kFormat>;
  using Chunks = typename Places::Chunks;
  using Definition = ggml::Grouped<kFormat>;
  using Table = std::conditional_t<ggml::HasBook<Definition>, BookTable<kFormat>, NoTable>;
  static constexpr bool kEveryTile = false;

  struct Row {
    ggml::Group group;
    const uint32_t* book = nullptr;

    __device__ Row(const typename Chunks::Share& share, int row, const Table& table) {
      const auto own = [&](int i) {
        return i < 4 * Chunks::kLoads ? word(share.codes[i / 4], i % 4) : share.words[i % 4];
      };
#pragma unroll
      for (int i = 0; i < Definition::kWords; ++i) group.words[i] = own(row * Places::kRowWords + i);
      if constexpr (Definition::kHasPair) group.pair = own(2 * Places::kRowWords) >> (16 * row) & 0xFFFF;
      if constexpr (Definition::kHasByte)
        group.byte = share.words[Places::kBytesAt + row] >> (threadIdx.x % 4 * 8) & 255;
      if constexpr (Places::kOwnsHalves) group.halves = own(row * Places::kRowWords + Definition::kWords);
      if constexpr (Places::kCommonHalves == 1) group.halves = share.words[Places::kHalvesAt] >> (16 * row);
      if constexpr (Places::kCommonHalves == 2) group.halves = share.words[Places::kHalvesAt + row];
      if constexpr (ggml::HasBook<Definition>) book = table.book.entries;
    }

    // The levels of columns 4i to 4i + 3, a byte each, plus kBias.
    static constexpr int kBias = ggml::HasLevels<Definition> ? 128 : Definition::kZero;
    __device__ uint32_t levels(uint32_t i) const {
      const uint32_t codes = Definition::quad(group, i, book);
      if constexpr (ggml::HasLevels<Definition>) {
        return look_up(permute_bytes(codes | codes >> 4, 0, 0x4420),
                       make_uint4(kFourLevels<kFormat, 0>, kFourLevels<kFormat, 4>, kFourLevels<kFormat, 8>,
                                  kFourLevels<kFormat, 12>));
      } else {
        return codes;
      }
    }

    __device__ uint4 run(int index) const {
      const ggml::Line line = Definition::line(group, index / 2, {half_of(group.halves, 0), half_of(group.halves, 1)});
      return scaled_run(levels(2 * index), levels(2 * index + 1), kBias, line.step, line.offset);
    }
  };

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    ggml::Group group;
    if (at.row < stored.rows && at.column < stored.cols) {
      const std::byte* block =
          stored.data + size_t{at.row} * stored.row_bytes + at.column / Places::kBlockValues * Places::kBlockBytes;
      group = Definition::gather(reinterpret_cast<const uint8_t*>(block),
                                 at.column % Places::kBlockValues / ggml::kGroupValues);
    }
    const int row = at.row % 2;
    const auto own = [&](int i) -> uint32_t& {
      if (i >= 4 * Chunks::kLoads) return Chunks::whole_word(at, i % 4);
      return reinterpret_cast<uint32_t*>(at.tile + Chunks::codes_at(at.chunk) + i / 4 * 512 + at.lane * 16)[i % 4];
    };
#pragma unroll
    for (int i = 0; i < Definition::kWords; ++i) own(row * Places::kRowWords + i) = group.words[i];
    if constexpr (Definition::kHasPair) reinterpret_cast<uint16_t*>(&own(2 * Places::kRowWords))[row] = group.pair;
    if constexpr (Definition::kHasByte) {
      reinterpret_cast<uint8_t*>(&Chunks::whole_word(at, Places::kBytesAt + row))[at.lane % 4] = group.byte;
    }
    if constexpr (Places::kOwnsHalves) own(row * Places::kRowWords + Definition::kWords) = group.halves;
    if (at.lane % 4 != 0) return;
    if constexpr (Places::kCommonHalves == 1) Chunks::half_word(at, Places::kHalvesAt) = group.halves;
    if constexpr (Places::kCommonHalves == 2) Chunks::whole_word(at, Places::kHalvesAt + row) = group.halves;
  }
};

}  // namespace tf::sdk::cuda
