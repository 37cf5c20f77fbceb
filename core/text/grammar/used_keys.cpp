#include "core/text/grammar/used_keys.h"

#include <vector>

namespace tf::core::grammar {
namespace {

constexpr char32_t kLastCharacter = 0x10FFFF;

// What is mixed into these is no character, so they are no key's hash.
uint64_t near_mark(uint64_t start) { return mix_in(start, kLastCharacter + 1); }
uint64_t dead_mark(ShapeId shape, uint64_t start) { return mix_in(start, uint64_t{kLastCharacter} + 2 + shape); }

}  // namespace

// Back from the key's end, for as long as its start has no unused key left.
void UsedKeys::close_ways(const Text& text, ShapeId shape, std::u32string_view key) {
  std::vector<std::pair<Reading, uint64_t>> starts = {{{shape}, kEmpty}};
  for (const char32_t character : key) {
    auto [reading, hash] = starts.back();
    text.advance(reading, character);
    starts.emplace_back(reading, mix_in(hash, character));
  }
  for (auto start = starts.rbegin(); start != starts.rend(); ++start) {
    const auto& [reading, hash] = *start;
    if ((text.is_complete(reading) && !has(hash)) || leads_on(text, reading, hash, {0, kLastCharacter})) break;
    marks_.insert(dead_mark(shape, hash));
  }
  if (!is_dead_end(shape, starts.back().second)) return;
  for (const auto& [reading, hash] : starts) marks_.insert(near_mark(hash));
}

bool UsedKeys::is_dead_end(ShapeId shape, uint64_t start) const { return marks_.contains(dead_mark(shape, start)); }

bool UsedKeys::is_near_dead_end(uint64_t start) const { return marks_.contains(near_mark(start)); }

// By halves, down to the first character that will do.
bool UsedKeys::leads_on(const Text& text, const Reading& reading, uint64_t start, CharacterReader::Span span) const {
  if (!text.takes_any(reading, span.first, span.last)) return false;
  if (span.first == span.last) return !is_dead_end(reading.shape, mix_in(start, span.first));
  const char32_t middle = span.first + (span.last - span.first) / 2;
  return leads_on(text, reading, start, {span.first, middle}) ||
         leads_on(text, reading, start, {middle + 1, span.last});
}

}  // namespace tf::core::grammar
