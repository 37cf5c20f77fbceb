#include "plugins/idol/cpu/memory.h"

#include <algorithm>
#include <utility>

#include "plugins/idol/ops/conv/cpu.h"
#include "plugins/idol/ops/group_norm.h"

namespace tf::idol::cpu {
namespace {

struct Layers {
  std::vector<const Conv*> convs;
  std::vector<const Norm*> norms;
};

Layers layers_of(const Step& step) {
  if (const auto* conv = std::get_if<Conv>(&step.op)) return {{conv}, {}};
  if (const auto* norm = std::get_if<Norm>(&step.op)) return {{}, {norm}};
  if (const auto* block = std::get_if<Residual>(&step.op)) {
    return {{&block->conv1, &block->conv2, &block->shortcut}, {&block->norm1, &block->norm2}};
  }
  const auto& block = std::get<Attention>(step.op);
  return {{&block.query, &block.key, &block.value, &block.out}, {&block.norm}};
}

// So that every place starts a cache line.
size_t aligned(size_t values) { return (values + 15) / 16 * 16; }

void make_room(WorkspaceSizes& sizes, const std::vector<Step>& steps, Shape shape) {
  const auto at_least = [](size_t& size, size_t values) { size = std::max(size, aligned(values)); };
  at_least(sizes.activation, shape.values());
  for (const Step& step : steps) {
    shape = shape_after(step, shape);
    const size_t pixels = shape.size.pixels();
    at_least(sizes.activation, shape.values());
    for (const Norm* norm : layers_of(step).norms) {
      at_least(sizes.norm_scratch, GroupNorm<float>{.pixels = pixels, .groups = norm->groups}.scratch_values());
    }
    if (!std::holds_alternative<Attention>(step.op)) continue;
    at_least(sizes.packed_keys, std::max(packed_values(pixels, shape.channels), packed_values(shape.channels, pixels)));
    at_least(sizes.scores, std::min(kSliceQueries, pixels) * pixels);
  }
}

}  // namespace

size_t packed_values(const Conv& conv) {
  return packed_values(conv.outputs, size_t{conv.inputs} * side_of(conv.window) * side_of(conv.window));
}

WeightPlaces::WeightPlaces(const Vae& vae, const Setup& setup) {
  const auto take = [&](size_t values) { return std::exchange(total, total + aligned(values)); };
  const auto place = [&](const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      const Layers layers = layers_of(step);
      for (const Conv* conv : layers.convs) {
        if (conv->outputs != 0) convs[conv] = take(packed_values(*conv) + conv->outputs);
      }
      for (const Norm* norm : layers.norms) norms[norm] = take(size_t{2} * norm->channels);
    }
  };
  if (setup.encodes) place(vae.encoder);
  if (setup.decodes) place(vae.decoder);
}

WorkspaceSizes::WorkspaceSizes(const Vae& vae, const Setup& setup) {
  // Only the area counts, so a picture one cell high stands for all.
  const auto cells = static_cast<uint32_t>(setup.max_pixels / vae.scale / vae.scale);
  if (setup.encodes) make_room(*this, vae.encoder, {{cells * vae.scale, vae.scale}, 3});
  if (setup.decodes) make_room(*this, vae.decoder, {{cells, 1}, vae.latent_channels});
}

}  // namespace tf::idol::cpu
