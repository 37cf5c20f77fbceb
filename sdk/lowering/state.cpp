// The builder's kinds of state. Each takes its memory, and says which of it a snapshot holds.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "sdk/lowering/builder.h"

namespace tf::sdk {

Ring<std::byte> Builder::byte_ring(const std::string& name, uint32_t width, uint32_t history, uint32_t replayed,
                                   uint32_t ahead) {
  constexpr uint32_t kCacheLine = 128;
  Ring<std::byte> ring{nullptr, history + replayed + ahead, width, divide_up(width, kCacheLine) * kCacheLine};
  ring.data = program.lane_state.take<std::byte>(size_t{lanes_} * ring.length * ring.stride);
  program.state_shapes += fmt::format("ring {} {} {};", name, width, history);
  program.state_places += fmt::format(" {}", ring.length);
  program.state.emplace_back([ring, history, replayed](const Prefix& prefix, Regions& regions) {
    const uint32_t rows = std::min(prefix.position, history + (replayed > 0 ? prefix.replay_rows : 0));
    for (uint32_t position = prefix.position - rows; position < prefix.position; ++position) {
      regions.add(ring.at(prefix.lane, position), ring.width);
    }
  });
  return ring;
}

Paged<std::byte> Builder::byte_pages(const std::string& name, const std::vector<uint32_t>& widths) {
  const uint32_t token_bytes = std::accumulate(widths.begin(), widths.end(), 0U);
  Paged<std::byte> paged{nullptr, program.page_table, program.pages_per_lane, token_bytes * kPageTokens};
  paged.data = program.page_pool.take<std::byte>(size_t{pages_} * paged.page_values);
  if (!in_drafter) program.token_bytes += token_bytes;
  program.state_shapes += fmt::format("paged {} {};", name, fmt::join(widths, " "));
  // The rest of a last page holds rejected drafts, or another stream's tokens.
  program.state.emplace_back([paged, widths](const Prefix& prefix, Regions& regions) {
    const uint32_t whole_pages = prefix.position / kPageTokens;
    for (const uint32_t page : prefix.pages.first(whole_pages)) regions.add(paged.numbered(page), paged.page_values);
    const size_t tokens = prefix.position % kPageTokens;
    if (tokens == 0) return;
    std::byte* array = paged.numbered(prefix.pages[whole_pages]);
    for (auto first = widths.begin(); first != widths.end();) {
      const size_t width = *first;
      const auto end = std::find_if(first, widths.end(), [&](size_t other) { return other != width; });
      regions.add_rows(array, tokens * width, end - first, kPageTokens * width);
      array += (end - first) * kPageTokens * width;
      first = end;
    }
  });
  return paged;
}

KvCache Builder::kv_cache(uint32_t kv_heads, uint32_t head_dim) {
  std::vector<uint32_t> widths;
  for (uint32_t head = 0; head < kv_heads; ++head) {
    // The CPU's keys are transposed, which makes each of their columns an array of its own.
    widths.insert(widths.end(), on_cuda() ? 1 : head_dim, on_cuda() ? head_dim : 1);
    widths.push_back(head_dim);
  }
  return {paged<uint16_t>("kv", widths), kv_heads, head_dim};
}

Rows Builder::recurrent_state(const std::string& name, uint32_t width) {
  const Rows state = rows_in(program.lane_state, width, lanes_);
  program.recurrent_states.push_back(state);
  program.recurrent_bytes += width * sizeof(float);
  program.state_shapes += fmt::format("recurrent {} {};", name, width);
  program.state.emplace_back(
      [state](const Prefix& prefix, Regions& regions) { regions.add(state.row(prefix.lane), state.width); });
  return state;
}

}  // namespace tf::sdk
