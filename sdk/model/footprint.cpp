#include "sdk/model/footprint.h"

#include "sdk/model/custom_mixer.h"

namespace tf::sdk {
namespace {

using Matrices = std::vector<const Matrix*>;

Matrices matrices(const Mamba& mamba) { return {&mamba.in_proj, &mamba.out_proj}; }

Matrices matrices(const Attention& attention) {
  return {&attention.q_proj, &attention.k_proj, &attention.v_proj, &attention.o_proj};
}

Matrices matrices(const Mlp& mlp) {
  if (mlp.gate) return {&mlp.up, &*mlp.gate, &mlp.down};
  return {&mlp.up, &mlp.down};
}

Matrices matrices(const Custom& custom) { return custom->matrices(); }

Matrices matrices(const Moe& moe) {
  Matrices all = moe.shared ? matrices(*moe.shared) : Matrices();
  all.push_back(&moe.router);
  if (moe.latent_in) all.push_back(&*moe.latent_in);
  if (moe.latent_out) all.push_back(&*moe.latent_out);
  return all;
}

void append(Matrices& all, const Matrices& more) { all.insert(all.end(), more.begin(), more.end()); }

Matrices matrices(std::monostate /*no_drafter*/) { return {}; }

Matrices matrices(const Mtp& mtp) {
  Matrices all = {&mtp.projection};
  append(all, dense_matrices(mtp.attention));
  append(all, dense_matrices(mtp.feed_forward));
  if (const auto* moe = std::get_if<Moe>(&mtp.feed_forward.mixer)) {
    for (const Mlp& expert : moe->experts) append(all, matrices(expert));
  }
  return all;
}

Matrices matrices(const Corrector& corrector) {
  Matrices all;
  for (const Affine* affine : {&corrector.feature_up, &corrector.feature_down, &corrector.token_proj,
                               &corrector.hidden_proj, &corrector.context_proj, &corrector.factor_proj,
                               &corrector.out_head, &corrector.in_head, &corrector.start_head}) {
    all.push_back(&affine->weight);
  }
  for (const Corrector::Layer& layer : corrector.layers) {
    append(all, {&layer.in_proj.weight, &layer.out_proj.weight, &layer.up.weight, &layer.down.weight});
  }
  return all;
}

Matrices matrices(const LiLiCorr& drafter) {
  Matrices all = matrices(drafter.corrector);
  all.push_back(&drafter.context_proj);
  if (drafter.head) all.push_back(&*drafter.head);
  for (const LiLiCorr::Layer& layer : drafter.layers) {
    append(all, {&layer.attention_conv.projection, &layer.mlp_conv.projection});
    append(all, matrices(layer.attention));
    append(all, matrices(layer.mlp));
  }
  return all;
}

uint64_t stored_bytes(const Matrices& all) {
  uint64_t bytes = 0;
  for (const Matrix* matrix : all) bytes += matrix->stored_bytes();
  return bytes;
}

uint64_t stored_bytes(const Vector& vector) { return row_bytes(vector.format, vector.size); }

}  // namespace

uint64_t stored_bytes(const Mlp& mlp) { return stored_bytes(matrices(mlp)); }

uint64_t token_bytes(const Attention& attention) {
  return 2 * sizeof(uint16_t) * attention.kv_heads * attention.head_dim;
}

std::vector<const Matrix*> dense_matrices(const Block& block) {
  return std::visit([](const auto& mixer) { return matrices(mixer); }, block.mixer);
}

std::vector<const Matrix*> drafter_matrices(const Model& model) {
  return std::visit([](const auto& drafter) { return matrices(drafter); }, model.drafter);
}

Footprint footprint(const Model& model) {
  Footprint sum;
  sum.dense_bytes = stored_bytes(model.head.norm) + model.head.projection.stored_bytes();
  for (const Block& block : model.blocks) {
    sum.dense_bytes += stored_bytes(block.norm) + stored_bytes(dense_matrices(block));
    if (const auto* mamba = std::get_if<Mamba>(&block.mixer)) {
      for (const Vector& vector :
           {mamba->conv_weight, mamba->conv_bias, mamba->dt_bias, mamba->a_log, mamba->skip, mamba->gate_norm}) {
        sum.dense_bytes += stored_bytes(vector);
      }
      sum.state_bytes += sizeof(float) * mamba->inner_width() * mamba->state_size;
    } else if (const auto* attention = std::get_if<Attention>(&block.mixer)) {
      sum.token_bytes += token_bytes(*attention);
    } else if (const auto* moe = std::get_if<Moe>(&block.mixer)) {
      sum.dense_bytes += stored_bytes(moe->router_bias);
      sum.stored_bytes += moe->experts.size() * stored_bytes(moe->experts.front());
    }
  }
  sum.stored_bytes += sum.dense_bytes + stored_bytes(drafter_matrices(model));
  const bool tied =
      model.embeddings.name == model.head.projection.name && model.embeddings.data == model.head.projection.data;
  if (!tied) sum.stored_bytes += model.embeddings.stored_bytes();
  return sum;
}

}  // namespace tf::sdk
