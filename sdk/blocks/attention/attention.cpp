#include "sdk/blocks/attention/attention.h"

#include <fmt/core.h>

#include <cmath>

#include "sdk/ops/attention/attention.h"

namespace tf::sdk {
namespace {

bool turns_whole_heads(const Attention& attention) {
  return 2 * attention.rope_frequencies.size() == attention.head_dim;
}

// A score takes RoPE's magnitude twice. That goes into its scale, or else into the gains of the queries' turning part.
float score_scale(const Attention& attention) {
  const float scale = attention.scale.value_or(1 / std::sqrt(static_cast<float>(attention.head_dim)));
  return turns_whole_heads(attention) ? scale * attention.rope_magnitude * attention.rope_magnitude : scale;
}

const float* query_gain(Builder& build, const Attention& attention) {
  if (attention.rope_magnitude == 1 || turns_whole_heads(attention)) {
    return build.floats("q_norm", attention.q_norm, attention.head_dim);
  }
  require(attention.q_norm.size == attention.head_dim, "a rope_magnitude on a part of each head needs a q_norm");
  return build.floats(attention.head_dim, [norm = attention.q_norm, turning = 2 * attention.rope_frequencies.size(),
                                           magnitude = attention.rope_magnitude] {
    std::vector<float> gain = norm.values();
    for (size_t i = 0; i < turning; ++i) gain[i] *= magnitude * magnitude;
    return gain;
  });
}

void check(const Attention& attention) {
  const uint32_t dim = attention.head_dim;
  require(
      attention.kv_heads > 0 && dim > 0 && attention.heads > 0 && attention.heads % attention.kv_heads == 0,
      fmt::format("attention cannot have {} heads of {} over {} KV heads", attention.heads, dim, attention.kv_heads));
  require(2 * attention.rope_frequencies.size() <= dim,
          fmt::format("attention has {} RoPE frequencies for heads of {}", attention.rope_frequencies.size(), dim));
  require(attention.scale.value_or(1) > 0, "attention's scale must be above 0");
  require(attention.rope_magnitude > 0, "attention's rope_magnitude must be above 0");
  const auto require_rows = [](const Matrix& matrix, uint32_t rows) {
    require(matrix.rows == rows, fmt::format("{} has {} rows, but the heads take {}", matrix.name, matrix.rows, rows));
  };
  require_rows(attention.q_proj, attention.heads * dim * (attention.output_gate ? 2 : 1));
  require_rows(attention.k_proj, attention.kv_heads * dim);
  require_rows(attention.v_proj, attention.kv_heads * dim);
}

}  // namespace

void Attention::lower(Builder& build, const Operand& input, const Rows& output) const {
  AppendKv append = lower_projections(build, input);
  append.cache = build.kv_cache(kv_heads, head_dim);
  build.add("append_kv", append);
  lower_attending(build, append, output);
}

AppendKv Attention::lower_projections(Builder& build, const Operand& input, bool with_queries) const {
  check(*this);
  AppendKv op;
  const Builder::Projection keys{"k_proj", k_proj, op.keys};
  const Builder::Projection values{"v_proj", v_proj, op.values};
  if (with_queries) {
    build.project_together({{"q_proj", q_proj, op.queries}, keys, values}, input);
    op.gated = output_gate;
    op.query_bias = build.floats("q_bias", q_bias, q_proj.rows);
    op.query_gain = query_gain(build, *this);
  } else {
    build.project_together({keys, values}, input);
  }
  op.key_bias = build.floats("k_bias", k_bias, k_proj.rows);
  op.value_bias = build.floats("v_bias", v_bias, v_proj.rows);
  op.key_gain = build.floats("k_norm", k_norm, head_dim);
  op.epsilon = build.norm_epsilon;
  op.rotary_dim = 2 * rope_frequencies.size();
  op.interleaved = rope_interleaved;
  if (op.rotary_dim > 0) op.frequencies = build.floats(op.rotary_dim / 2, [all = rope_frequencies] { return all; });
  return op;
}

void Attention::lower_attending(Builder& build, const AppendKv& appended, const Rows& output,
                                uint32_t first_key) const {
  const Attend op{.queries = appended.queries,
                  .cache = appended.cache,
                  .output = build.operand(heads * head_dim),
                  .gated = output_gate,
                  .scale = score_scale(*this),
                  .window = window,
                  .first_key = first_key};
  const size_t first_step = build.steps.size();
  build.add("attend", op);
  build.accumulate("o_proj", o_proj, op.output, output);
  build.add_bias("o_bias", o_bias, output);
  build.mark_stateless(first_step);
}

}  // namespace tf::sdk
