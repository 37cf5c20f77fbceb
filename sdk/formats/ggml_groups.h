// The ggml formats that both targets read through one definition. Each says how to gather the bits of a group of 32
// values out of a stored block, and how those bits give the values:
//
//   gather(block, g)   group g of a block
//   quad(group, i, b)  the codes of values 4i to 4i + 3, a byte each; `b` is the entries of the format's book()
//   line(group, h, d)  value = step * level + offset, for the group's half h; `d` is its F16 factors as floats
//
// `i` is one number or, in the CPU's GEMM, a vector of all eight.
//
// A code's level is code - kZero, or kLevels[code] in a format that has them. Only IQ4_XS's step * level is ever
// rounded, and it has no offset, so a fused multiply-add gives the same bits.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "sdk/base/tensors.h"
#include "sdk/formats/ggml_blocks.h"
#include "sdk/formats/ggml_grids.h"
#include "sdk/formats/iq2_grid.h"

namespace tf::sdk::ggml {

#define TF_INLINE [[gnu::always_inline]] TF_HOST_DEVICE inline

inline constexpr uint32_t kGroupValues = 32;
inline constexpr uint32_t kEveryByte = 0x01010101;

// A format leaves zero what it does not use. All zero, a group's values are zero.
struct Group {
  uint32_t words[5] = {};
  uint32_t pair = 0;  // 16 bits
  uint32_t byte = 0;
  uint32_t halves = 0;  // the block's F16 factors
};

// Which of a Group's fields a format uses, and so which ones CUDA keeps.
template <int kWordCount, bool kPair, bool kByte, int kHalfCount, int kZeroCode = 0>
struct Fields {
  static constexpr int kWords = kWordCount;
  static constexpr bool kHasPair = kPair;
  static constexpr bool kHasByte = kByte;
  static constexpr int kHalves = kHalfCount;
  static constexpr int kZero = kZeroCode;
};

struct Factors {
  float first;
  float second;
};

struct Line {
  float step;
  float offset = -0.0F;  // which leaves even a zero's sign
};

template <size_t kSize>
struct alignas(16) Book {
  uint32_t entries[kSize];
};

template <typename Definition>
concept HasBook = requires {
  Definition::book();
};
template <typename Definition>
concept HasLevels = requires {
  Definition::kLevels;
};

template <typename T>
TF_INLINE uint32_t read(const uint8_t* bytes) {
  T value;
  memcpy(&value, bytes, sizeof(T));
  return value;
}

template <typename Words>
TF_INLINE Words fetch(const uint32_t* table, Words i) {
  if constexpr (std::is_integral_v<Words>) {
    return table[i];
  } else {
    return Words{table[i[0]], table[i[1]], table[i[2]], table[i[3]],
                 table[i[4]], table[i[5]], table[i[6]], table[i[7]]};
  }
}

// The first word for quads 0 to 3, and the second for the others.
template <typename Words>
TF_INLINE Words word_of_half(const Group& group, Words i) {
  return i < 4 ? group.words[0] : group.words[1];
}

template <typename Word, typename Place>
TF_INLINE auto bits_at(Word word, Place first, uint32_t count) {
  return word >> first & ((1U << count) - 1);
}
TF_INLINE float float_at(uint32_t word, uint32_t first, uint32_t count) {
  return static_cast<float>(static_cast<int>(bits_at(word, first, count)));
}

// Each of the four low bits in a byte of its own.
template <typename Words>
TF_INLINE Words spread(Words bits) {
  return (bits & 15) * 0x00204081U & kEveryByte;
}

template <Format kFormat>
struct Grouped;

// Sixteen bytes, of which byte j holds value j (low nibble) and j + 16.
struct Nibbles {
  TF_INLINE static Group of(const uint8_t* bytes) {
    return {{read<uint32_t>(bytes), read<uint32_t>(bytes + 4), read<uint32_t>(bytes + 8), read<uint32_t>(bytes + 12)}};
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* /*book*/) {
    return fetch(group.words, i % 4) >> (i / 4 * 4) & 15 * kEveryByte;
  }
};

// An F16 step and offset, then nibbles.
template <>
struct Grouped<Format::kQ4_1> : Fields<4, false, false, 2>, Nibbles {
  TF_INLINE static Group gather(const uint8_t* block, uint32_t /*g*/) {
    Group group = of(block + 4);
    group.halves = read<uint32_t>(block);
    return group;
  }
  TF_INLINE static Line line(const Group& /*group*/, uint32_t /*half*/, Factors d) { return {d.first, d.second}; }
};

// As Q4_1, with a word before the nibbles whose bit j is value j's fifth bit.
template <>
struct Grouped<Format::kQ5_1> : Fields<5, false, false, 2> {
  TF_INLINE static Group gather(const uint8_t* block, uint32_t /*g*/) {
    Group group = Nibbles::of(block + 8);
    group.words[4] = read<uint32_t>(block + 4);
    group.halves = read<uint32_t>(block);
    return group;
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* book) {
    return Nibbles::quad(group, i, book) | spread(group.words[4] >> (4 * i)) << 4;
  }
  TF_INLINE static Line line(const Group& /*group*/, uint32_t /*half*/, Factors d) { return {d.first, d.second}; }
};

// An F16 factor, the top two and then the low four bits of each group's scale, which is offset by 32, then nibbles.
template <>
struct Grouped<Format::kIQ4_XS> : Fields<4, false, true, 1>, Nibbles {
  static constexpr std::array<int8_t, 16> kLevels = IQ4_NL::kLevels;

  TF_INLINE static Group gather(const uint8_t* block, uint32_t g) {
    Group group = of(block + 8 + size_t{16} * g);
    group.byte = bits_at(read<uint32_t>(block + 4), 4 * g, 4) | bits_at(read<uint16_t>(block + 2), 2 * g, 2) << 4;
    group.halves = read<uint16_t>(block);
    return group;
  }
  TF_INLINE static Line line(const Group& group, uint32_t /*half*/, Factors d) {
    return {d.first * (float_at(group.byte, 0, 6) - 32)};
  }
};

// An exponent with a bias of 127, then nibbles of E2M1. The levels are doubled to make them integers.
template <>
struct Grouped<Format::kMXFP4> : Fields<4, false, true, 0>, Nibbles {
  static constexpr std::array<int8_t, 16> kLevels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

  TF_INLINE static Group gather(const uint8_t* block, uint32_t /*g*/) {
    Group group = of(block + 1);
    group.byte = block[0];
    return group;
  }
  TF_INLINE static Line line(const Group& group, uint32_t /*half*/, Factors /*d*/) {
    const uint32_t bits = group.byte < 2 ? 0x00200000U << group.byte : (group.byte - 1) << 23;
    float step = 0;
    memcpy(&step, &bits, sizeof(step));
    return {step};
  }
};

// 64 bytes in which group g's value j is bit pair g % 4 of byte 32 * (g / 4) + j.
struct BitPairs {
  TF_INLINE static Group of(const uint8_t* bytes, uint32_t g) {
    const uint8_t* own = bytes + size_t{32} * (g / 4);
    const auto moved = [&](size_t i) {
      return (read<uint32_t>(own + 4 * i) >> (g % 4 * 2) & 3 * kEveryByte) << (i % 4 * 2);
    };
    return {{moved(0) | moved(1) | moved(2) | moved(3), moved(4) | moved(5) | moved(6) | moved(7)}};
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* /*book*/) {
    return word_of_half(group, i) >> (i % 4 * 2) & 3 * kEveryByte;
  }
};

// For each 16 values a byte with a scale (low nibble) and a minimum, bit pairs, then an F16 factor for each of the two.
template <>
struct Grouped<Format::kQ2_K> : Fields<2, true, false, 2>, BitPairs {
  TF_INLINE static Group gather(const uint8_t* block, uint32_t g) {
    Group group = of(block + 16, g);
    group.pair = read<uint16_t>(block + size_t{2} * g);
    group.halves = read<uint32_t>(block + 80);
    return group;
  }
  TF_INLINE static Line line(const Group& group, uint32_t half, Factors d) {
    return {d.first * float_at(group.pair, 8 * half, 4), -(d.second * float_at(group.pair, 8 * half + 4, 4))};
  }
};

// 32 bytes where bit g of byte j is the third bit of group g's value j, bit pairs, the low four and then the top two
// bits of a scale for each 16 values, which is offset by 32, then an F16 factor.
template <>
struct Grouped<Format::kQ3_K> : Fields<3, true, false, 1, 4> {
  TF_INLINE static Group gather(const uint8_t* block, uint32_t g) {
    Group group = BitPairs::of(block + 32, g);
    for (size_t i = 0; i < 8; ++i) group.words[2] |= (read<uint32_t>(block + 4 * i) >> g & kEveryByte) << i;
    group.pair = (read<uint16_t>(block + 96 + size_t{2} * (g % 4)) >> (g / 4 * 4) & 0x0F0F) |
                 (read<uint16_t>(block + 104 + size_t{2} * (g % 2)) >> (g / 2 * 2) & 0x0303) << 4;
    group.halves = read<uint16_t>(block + 108);
    return group;
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* book) {
    return BitPairs::quad(group, i, book) | (group.words[2] >> i & kEveryByte) << 2;
  }
  TF_INLINE static Line line(const Group& group, uint32_t half, Factors d) {
    return {d.first * (float_at(group.pair, 8 * half, 6) - 32)};
  }
};

// The IQ2 and IQ3 formats look magnitudes up in a codebook, and store their signs.
struct Signed {
  static constexpr int kZeroCode = 64;

  // A grid of `kBits` bits a value as the codes of its magnitudes, four to an entry.
  template <uint32_t kBits, size_t kRuns, size_t kLevelCount>
  static constexpr auto book_of(const std::array<uint16_t, kRuns>& grid,
                                const std::array<uint8_t, kLevelCount>& sizes) {
    constexpr size_t kRunValues = kBits == 2 ? 8 : 4;
    Book<kRuns * kRunValues / 4> book{};
    for (size_t i = 0; i < kRuns * kRunValues; ++i) {
      const uint32_t size = sizes[grid[i / kRunValues] >> (i % kRunValues * kBits) & ((1U << kBits) - 1)];
      book.entries[i / 4] |= (kZeroCode + size) << (i % 4 * 8);
    }
    return book;
  }

  // Negates the levels whose bit is set among the four low ones of `signs`.
  template <typename Words>
  TF_INLINE static Words with_signs(Words codes, std::type_identity_t<Words> signs) {
    const Words ones = spread(signs);
    return (codes ^ ones * (2U * kZeroCode - 1)) + ones;
  }

  // iq2_signs(), in operations that a vector has.
  template <typename Words>
  TF_INLINE static Words eight_signs(Words seven) {
    constexpr uint32_t kNibbleParities = 0x6996;
    return seven | bits_at(kNibbleParities, (seven ^ seven >> 4) & 15, 1) << 7;
  }

  // 2s + 1, for the 4-bit scale s.
  TF_INLINE static float odd_scale(uint32_t word, uint32_t first) { return 2 * float_at(word, first, 4) + 1; }
};

// An F16 factor, for each 8 values a 9-bit index under seven signs, then a 4-bit scale for each 16 values.
template <>
struct Grouped<Format::kIQ2_XS> : Fields<2, false, true, 1, Signed::kZeroCode>, Signed {
  static constexpr auto book() { return book_of<2>(kIq2XsGrid, kIq2Magnitudes); }

  TF_INLINE static Group gather(const uint8_t* block, uint32_t g) {
    const uint8_t* runs = block + 2 + size_t{8} * g;
    return {{read<uint32_t>(runs), read<uint32_t>(runs + 4)}, 0, block[66 + g], read<uint16_t>(block)};
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* book) {
    const Words run = bits_at(word_of_half(group, i), i / 2 % 2 * 16, 16);
    return with_signs(fetch(book, 2 * (run & 511) + i % 2), eight_signs(run >> 9) >> (i % 2 * 4));
  }
  TF_INLINE static Line line(const Group& group, uint32_t half, Factors d) {
    return {d.first * odd_scale(group.byte, 4 * half) * 0.125F};
  }
};

// An F16 factor; for each 8 values an index's low byte, then 8 signs, then its top two bits; then IQ2_XS's scales.
template <>
struct Grouped<Format::kIQ2_S> : Fields<2, true, false, 1, Signed::kZeroCode>, Signed {
  static constexpr auto book() { return book_of<2>(kIq2SGrid, kIq2Magnitudes); }

  TF_INLINE static Group gather(const uint8_t* block, uint32_t g) {
    const uint8_t* lows = block + 2 + size_t{4} * g;
    return {{read<uint32_t>(lows), read<uint32_t>(lows + 32)},
            block[66 + g] | uint32_t{block[74 + g]} << 8,
            0,
            read<uint16_t>(block)};
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* book) {
    const Words index = bits_at(group.words[0], i / 2 * 8, 8) | bits_at(group.pair, i / 2 * 2, 2) << 8;
    return with_signs(fetch(book, 2 * index + i % 2), group.words[1] >> (4 * i));
  }
  TF_INLINE static Line line(const Group& group, uint32_t half, Factors d) {
    return {d.first * odd_scale(group.pair, 8 + 4 * half) * 0.125F};
  }
};

// An F16 factor, an index for each 4 values, then a word of signs and a scale for each group, as in IQ2_XXS.
template <>
struct Grouped<Format::kIQ3_XXS> : Fields<3, false, false, 1, Signed::kZeroCode>, Signed {
  static constexpr auto book() { return book_of<3>(kIq3XxsGrid, kIq3XxsMagnitudes); }

  TF_INLINE static Group gather(const uint8_t* block, uint32_t g) {
    const uint8_t* indices = block + 2 + size_t{8} * g;
    return {{read<uint32_t>(indices), read<uint32_t>(indices + 4), read<uint32_t>(block + 66 + size_t{4} * g)},
            0,
            0,
            read<uint16_t>(block)};
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* book) {
    const Words signs = eight_signs(bits_at(group.words[2], i / 2 * 7, 7));
    return with_signs(fetch(book, bits_at(word_of_half(group, i), i % 4 * 8, 8)), signs >> (i % 2 * 4));
  }
  TF_INLINE static Line line(const Group& group, uint32_t /*half*/, Factors d) {
    return {d.first * odd_scale(group.words[2], 28) * 0.25F};
  }
};

// An F16 factor; for each 4 values an index's low byte, then its ninth bit; every sign; a 4-bit scale for each group.
template <>
struct Grouped<Format::kIQ3_S> : Fields<3, true, false, 1, Signed::kZeroCode>, Signed {
  static constexpr auto book() { return book_of<3>(kIq3SGrid, kIq3SMagnitudes); }

  TF_INLINE static Group gather(const uint8_t* block, uint32_t g) {
    const uint8_t* lows = block + 2 + size_t{8} * g;
    return {{read<uint32_t>(lows), read<uint32_t>(lows + 4), read<uint32_t>(block + 74 + size_t{4} * g)},
            block[66 + g] | bits_at(read<uint32_t>(block + 106), 4 * g, 4) << 8,
            0,
            read<uint16_t>(block)};
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* book) {
    const Words index = bits_at(word_of_half(group, i), i % 4 * 8, 8) | bits_at(group.pair, i, 1) << 8;
    return with_signs(fetch(book, index), group.words[2] >> (4 * i));
  }
  TF_INLINE static Line line(const Group& group, uint32_t /*half*/, Factors d) {
    return {d.first * odd_scale(group.pair, 8)};
  }
};

// The IQ1 formats look up runs of eight values from -1 to 1, and move each run up or down by 1/8. Levels count eighths.
struct Ternary {
  static constexpr int kZeroCode = 9;

  // A run's first four values are in its entry's low nibbles.
  static constexpr auto book() {
    Book<kIq1Grid.size()> book{};
    for (size_t run = 0; run < kIq1Grid.size(); ++run) {
      for (uint32_t i = 0; i < 8; ++i) book.entries[run] |= (kIq1Grid[run] >> (2 * i) & 3U) << (i % 4 * 8 + i / 4 * 4);
    }
    return book;
  }

  template <typename Words>
  TF_INLINE static Words moved_quad(const Group& group, Words i, const uint32_t* book, std::type_identity_t<Words> top,
                                    std::type_identity_t<Words> down) {
    const Words entry = fetch(book, bits_at(group.words[0], i / 2 * 8, 8) | top << 8);
    return (entry >> (i % 2 * 4) & 3 * kEveryByte) * 8 + (1 - down) * (2 * kEveryByte);
  }

  TF_INLINE static Line line_of(uint32_t word, uint32_t first, Factors d) {
    return {d.first * (2 * float_at(word, first, 3) + 1) * 0.125F};
  }
};

// An F16 factor, each run's low index byte, then 16 bits for each group: four indices' top three bits, a 3-bit scale,
// and whether the runs move down.
template <>
struct Grouped<Format::kIQ1_S> : Fields<1, true, false, 1, Ternary::kZeroCode>, Ternary {
  TF_INLINE static Group gather(const uint8_t* block, uint32_t g) {
    return {{read<uint32_t>(block + 2 + size_t{4} * g)},
            read<uint16_t>(block + 34 + size_t{2} * g),
            0,
            read<uint16_t>(block)};
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* book) {
    return moved_quad(group, i, book, bits_at(group.pair, i / 2 * 3, 3), Words{} + bits_at(group.pair, 15, 1));
  }
  TF_INLINE static Line line(const Group& group, uint32_t /*half*/, Factors d) { return line_of(group.pair, 12, d); }
};

// Each run's low index byte, then a nibble for each with the top three bits and whether it moves down, then four times
// 16 bits: four 3-bit scales, each for 16 values, under a nibble of the F16 factor.
template <>
struct Grouped<Format::kIQ1_M> : Fields<1, true, true, 1, Ternary::kZeroCode>, Ternary {
  TF_INLINE static Group gather(const uint8_t* block, uint32_t g) {
    const auto scales = [&](size_t i) { return read<uint16_t>(block + 48 + 2 * i); };
    return {{read<uint32_t>(block + size_t{4} * g)},
            read<uint16_t>(block + 32 + size_t{2} * g),
            bits_at(scales(g / 2), g % 2 * 6, 6),
            scales(0) >> 12 | scales(1) >> 12 << 4 | scales(2) >> 12 << 8 | scales(3) >> 12 << 12};
  }
  template <typename Words>
  TF_INLINE static Words quad(const Group& group, Words i, const uint32_t* book) {
    return moved_quad(group, i, book, bits_at(group.pair, i / 2 * 4, 3), bits_at(group.pair, i / 2 * 4 + 3, 1));
  }
  TF_INLINE static Line line(const Group& group, uint32_t half, Factors d) { return line_of(group.byte, 3 * half, d); }
};

#undef TF_INLINE

// Calls use.operator()<format>(), if the format is_grouped().
template <typename Use>
void with_grouped(Format format, Use use) {
  constexpr auto kFirst = static_cast<size_t>(Format::kQ4_1);
  const auto among = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    ((format == Format(kFirst + kIndex) ? use.template operator()<Format(kFirst + kIndex)>() : void()), ...);
  };
  among(std::make_index_sequence<kAllFormats.size() - kFirst>());
}

template <Format kFormat>
inline constexpr auto kBook = Grouped<kFormat>::book();

// On the CPU: the codes of `count` values, whole blocks, and a line for each 16 of them.
template <Format kFormat, typename Words = uint32_t>
[[gnu::always_inline]] inline void unpack(const std::byte* data, size_t count, uint8_t* __restrict codes,
                                          Line* __restrict lines) {
  using Definition = Grouped<kFormat>;
  const uint32_t* book = nullptr;
  if constexpr (HasBook<Definition>) book = kBook<kFormat>.entries;
  for (size_t i = 0; i < count / block_values(kFormat); ++i) {
    const uint8_t* block = reinterpret_cast<const uint8_t*>(data) + i * block_bytes(kFormat);
    const uint32_t halves = Definition::gather(block, 0).halves;
    const Factors factors = {f16_to_float(static_cast<uint16_t>(halves)),
                             f16_to_float(static_cast<uint16_t>(halves >> 16))};
    for (uint32_t g = 0; g < block_values(kFormat) / kGroupValues; ++g) {
      const Group group = Definition::gather(block, g);
      if constexpr (std::is_integral_v<Words>) {
        for (size_t quad = 0; quad < kGroupValues / 4; ++quad) {
          const uint32_t four = Definition::quad(group, static_cast<uint32_t>(quad), book);
          std::memcpy(codes + 4 * quad, &four, sizeof(four));
        }
      } else {
        const Words all = Definition::quad(group, Words{0, 1, 2, 3, 4, 5, 6, 7}, book);
        std::memcpy(codes, &all, sizeof(all));
      }
      codes += kGroupValues;
      *lines++ = Definition::line(group, 0, factors);
      *lines++ = Definition::line(group, 1, factors);
    }
  }
}

template <Format kFormat>
constexpr int level_of(uint8_t code) {
  if constexpr (HasLevels<Grouped<kFormat>>) {
    return Grouped<kFormat>::kLevels[code];
  } else {
    return code - Grouped<kFormat>::kZero;
  }
}

}  // namespace tf::sdk::ggml
