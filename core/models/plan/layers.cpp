#include "core/models/plan/layers.h"

#include <algorithm>
#include <set>
#include <string_view>

namespace tf::core {
namespace {

using Modules = std::set<std::string_view>;

// What a framework saves but can work out again, and what matters only in training or to quantized activations.
constexpr std::string_view kBufferEndings[] = {
    "inv_freq",           "cos_cached",       "sin_cached",   "position_ids",  "masked_bias",
    "causal_mask",        "mask_token",       "_extra_state", "amax",          "num_batches_tracked",
    "input_global_scale", "input_zero_point", ".input_scale", ".output_scale", ".q_scale",
    ".k_scale",           ".v_scale",         ".kv_scale",    ".prob_scale",   ".k_zero_point",
    ".v_zero_point"};
// A module with one of these in its name works beside the network, and not inside it.
constexpr std::string_view kTowerWords[] = {"vision", "visual", "audio", "sound", "speech", "projector"};
// A head for multi-token prediction may be numbered as one more layer, and shows only in some of its tensors.
constexpr std::string_view kDraftWords[] = {"mtp", "nextn", "eh_proj"};

bool has_any(std::string_view text, std::span<const std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

// "a.b" of "a.b.c"; empty at the top.
std::string_view parent_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

// The outermost numbered module: "a.b.7" of "a.b.7.c.0.d". Empty if there is none.
std::string_view layer_of(std::string_view name) {
  std::string_view layer;
  for (std::string_view module = parent_of(name); !module.empty(); module = parent_of(module)) {
    if (module.find_last_not_of("0123456789") == module.rfind('.')) layer = module;
  }
  return layer;
}

// The innermost of them that holds `name`. Empty if none does.
std::string_view holder_of(std::string_view name, const Modules& modules) {
  do {
    name = parent_of(name);
  } while (!name.empty() && !modules.contains(name));
  return name;
}

bool is_buffer(const tf_tensor& tensor) {
  const std::string_view name = tensor.name;
  const bool is_causal_mask = tensor.rank == 4 && name.ends_with(".bias");
  return is_causal_mask ||
         std::ranges::any_of(kBufferEndings, [&](std::string_view end) { return name.ends_with(end); });
}

}  // namespace

std::vector<std::string> among_layers(std::span<const tf_tensor* const> unknown,
                                      std::span<const tf_tensor* const> computed, bool is_one_network) {
  Modules network;
  for (const tf_tensor* tensor : computed) {
    const std::string_view layer = layer_of(tensor->name);
    network.insert({parent_of(tensor->name), layer, parent_of(layer), parent_of(parent_of(layer))});
  }
  Modules draft_layers;
  for (const tf_tensor* tensor : unknown) {
    const std::string_view layer = layer_of(tensor->name);
    if (!layer.empty() && !network.contains(layer) && has_any(tensor->name, kDraftWords)) draft_layers.insert(layer);
  }

  std::vector<std::string> names;
  for (const tf_tensor* tensor : unknown) {
    const std::string_view name = tensor->name;
    const std::string_view holder = holder_of(name, network);
    if ((holder.empty() && !is_one_network) || is_buffer(*tensor) || draft_layers.contains(layer_of(name))) continue;
    const bool is_in_a_layer = !layer_of(name).empty() && network.contains(layer_of(name));
    const std::string_view rest = name.substr(holder.size());
    if (is_in_a_layer || !(has_any(rest, kTowerWords) || has_any(rest, kDraftWords))) names.emplace_back(name);
  }
  return names;
}

}  // namespace tf::core
