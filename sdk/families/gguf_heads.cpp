#include "sdk/families/gguf_heads.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "sdk/error.h"

namespace tf::sdk {

uint32_t stated_size(const Config& metadata, const std::string& name, uint32_t block) {
  const std::optional<Config> value = metadata.find(metadata.text("general.architecture") + "." + name);
  if (!value || !value->is_list()) return value ? value->as_integer(0, kMaxSize) : 0;
  const std::vector<Config> items = value->items();
  return block < items.size() ? items[block].as_integer(0, kMaxSize) : 0;
}

AttentionHeads gguf_heads(const Config& metadata, const Binder& weights, uint32_t block) {
  const uint32_t width = weights.extent(fmt::format("blk.{}.attn_q.weight", block), 1);
  const uint32_t kv_width = weights.extent(fmt::format("blk.{}.attn_k.weight", block), 1);
  const uint32_t key_length = stated_size(metadata, "attention.key_length", block);
  const uint32_t heads = stated_size(metadata, "attention.head_count", block);
  const uint32_t kv_heads = stated_size(metadata, "attention.head_count_kv", block);

  // Each key implies a width. One is taken if most of the keys that are there agree on it.
  const auto share = [](uint32_t rows, uint32_t count) { return count > 0 && rows % count == 0 ? rows / count : 0; };
  const std::vector<uint32_t> implied{key_length, share(width, heads), share(kv_width, kv_heads)};
  const auto stated = std::ranges::count_if(std::vector{key_length, heads, kv_heads}, std::identity());
  for (const uint32_t head_dim : implied) {
    const bool fits = head_dim > 0 && kv_width % head_dim == 0 && width % kv_width == 0;
    if (fits && 2 * std::ranges::count(implied, head_dim) > stated)
      return {width / head_dim, kv_width / head_dim, head_dim};
  }
  throw Error(
      TF_BAD_CHECKPOINT,
      fmt::format("GGUF metadata: {}.attention.head_count is {}, head_count_kv {} and key_length {}, which do not "
                  "say how the {} rows of blk.{}.attn_q and the {} of attn_k form heads",
                  metadata.text("general.architecture"), heads, kv_heads, key_length, width, block, kv_width));
}

}  // namespace tf::sdk
