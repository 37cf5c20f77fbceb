// Attention's backward pass in float64, a head at a time. Tensors are laid out as in cuda.h.
#pragma once

#include <algorithm>

#include "sdk/contract/formula.h"
#include "sdk/ops/attention/formula.h"
#include "sdk/ops/attention_backward/geometry.h"

namespace tf::sdk::formula {

// Head `index` of a tensor [..., head_dim].
inline View head_of(View tensor, size_t index, size_t head_dim) { return tensor.subspan(index * head_dim, head_dim); }

// Each angle is an fp32 product by definition, as it is in the forward pass.
inline Values rotary_angles(View frequencies, uint32_t position) {
  Values angles;
  for (const double frequency : frequencies) {
    angles.push_back(static_cast<float>(position) * static_cast<float>(frequency));
  }
  return angles;
}

// Turns a head's first 2 * angles.size() values and leaves the rest.
inline Values turn(View head, View angles) {
  Values out = rope(head.first(2 * angles.size()), angles, 1);
  out.insert(out.end(), head.begin() + static_cast<ptrdiff_t>(out.size()), head.end());
  return out;
}

inline Values turn_back(View head, View angles) {
  Values opposite;
  for (const double angle : angles) opposite.push_back(-angle);
  return turn(head, opposite);
}

// A query or key head. The kernel rounds to bf16 after the norm and after the turn.
inline Values prep(View x, View gain, View angles, double epsilon) { return turn(rms_norm(x, gain, epsilon), angles); }

// The gradient of x, given the gradient d of prep(x).
inline Values prep_back(View x, View gain, View angles, double epsilon, View d) {
  const auto size = static_cast<double>(x.size());
  const double rho = 1 / std::sqrt(dot(x, x) / size + epsilon);
  Values dx = turn_back(d, angles);
  for (size_t i = 0; i < x.size(); ++i) dx[i] *= gain[i];
  const double along_x = dot(dx, x);
  for (size_t i = 0; i < x.size(); ++i) dx[i] = rho * dx[i] - rho * rho * rho * x[i] * along_x / size;
  return dx;
}

struct GateGradients {
  double d_o;
  double dz;
};

// y = o * sigmoid(z), and 1 - sigmoid(z) = sigmoid(-z).
inline GateGradients gate_back(double z, double y, double dy) { return {dy * sigmoid(z), dy * y * sigmoid(-z)}; }

// What the queries attend to, and the gradient of what they got. Key j is the prefix's below P, else row j - P's.
struct Attended {
  attention_backward::Geometry geometry;
  View qkv;
  View prefix_keys;
  View prefix_values;
  View d_o;

  uint32_t group() const { return geometry.heads / geometry.kv_heads; }
  uint32_t keys() const { return geometry.prefix + geometry.rows; }
  View query(uint32_t row, uint32_t head) const { return own(row, head); }
  View gradient(uint32_t row, uint32_t head) const {
    return head_of(d_o, size_t{row} * geometry.heads + head, geometry.head_dim);
  }
  View key(uint32_t j, uint32_t kv_head) const { return cached(prefix_keys, geometry.heads, j, kv_head); }
  View value(uint32_t j, uint32_t kv_head) const {
    return cached(prefix_values, geometry.heads + geometry.kv_heads, j, kv_head);
  }

 private:
  View own(uint32_t row, uint32_t slot) const {
    return head_of(qkv, size_t{row} * (geometry.heads + 2 * geometry.kv_heads) + slot, geometry.head_dim);
  }
  View cached(View prefix, uint32_t first_slot, uint32_t j, uint32_t kv_head) const {
    return j < geometry.prefix ? head_of(prefix, size_t{j} * geometry.kv_heads + kv_head, geometry.head_dim)
                               : own(j - geometry.prefix, first_slot + kv_head);
  }
};

struct QueryGradients {
  Values p;   // [P + T], zero where masked
  Values ds;  // as p
  Values dq;  // [D]
};

inline QueryGradients query_back(const Attended& in, uint32_t row, uint32_t head) {
  const uint32_t seen = in.geometry.prefix + row + 1;
  const uint32_t kv_head = head / in.group();
  QueryGradients out{Values(in.keys()), Values(in.keys()), Values(in.geometry.head_dim)};
  Values scores(seen);
  Values e(seen);
  for (uint32_t j = 0; j < seen; ++j) {
    scores[j] = in.geometry.scale * dot(in.query(row, head), in.key(j, kv_head));
    e[j] = dot(in.gradient(row, head), in.value(j, kv_head));
  }
  const double peak = *std::max_element(scores.begin(), scores.end());
  double total = 0;
  for (const double score : scores) total += std::exp(score - peak);
  for (uint32_t j = 0; j < seen; ++j) out.p[j] = std::exp(scores[j] - peak) / total;
  const double mean = dot(e, out.p);
  for (uint32_t j = 0; j < seen; ++j) {
    out.ds[j] = out.p[j] * (e[j] - mean);
    const View key = in.key(j, kv_head);
    for (size_t i = 0; i < key.size(); ++i) out.dq[i] += in.geometry.scale * out.ds[j] * key[i];
  }
  return out;
}

struct KeyValueGradients {
  Values dk;  // [D]
  Values dv;  // [D]
};

// Of the key and value of `own_row`. p and ds: [H, T, P + T].
inline KeyValueGradients key_value_back(const Attended& in, View p, View ds, uint32_t own_row, uint32_t kv_head) {
  const attention_backward::Geometry& g = in.geometry;
  KeyValueGradients out{Values(g.head_dim), Values(g.head_dim)};
  for (uint32_t head = kv_head * in.group(); head < (kv_head + 1) * in.group(); ++head) {
    for (uint32_t row = own_row; row < g.rows; ++row) {
      const size_t at = (size_t{head} * g.rows + row) * in.keys() + g.prefix + own_row;
      const View query = in.query(row, head);
      const View gradient = in.gradient(row, head);
      for (uint32_t i = 0; i < g.head_dim; ++i) {
        out.dk[i] += g.scale * ds[at] * query[i];
        out.dv[i] += p[at] * gradient[i];
      }
    }
  }
  return out;
}

// Value `at` of the total, which held `start` (zero unless accumulating). parts: [count, size].
inline double sum_parts(View parts, size_t size, size_t at, double start) {
  double sum = 0;
  for (; at < parts.size(); at += size) sum += parts[at];
  return start + sum;
}

inline double axpy(double x, double y) { return y + x; }

}  // namespace tf::sdk::formula
