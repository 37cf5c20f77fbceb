#include "sdk/model/footprint.h"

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

Matrices matrices(const Moe& moe) {
  Matrices all = moe.shared ? matrices(*moe.shared) : Matrices();
  all.push_back(&moe.router);
  if (moe.latent_in) all.push_back(&*moe.latent_in);
  if (moe.latent_out) all.push_back(&*moe.latent_out);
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
  sum.stored_bytes += sum.dense_bytes;
  const bool tied =
      model.embeddings.name == model.head.projection.name && model.embeddings.data == model.head.projection.data;
  if (!tied) sum.stored_bytes += model.embeddings.stored_bytes();
  return sum;
}

}  // namespace tf::sdk
