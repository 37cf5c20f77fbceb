// tf-attention-chain cpu|cuda T H G D h P FIRST_POSITION SCALE EPSILON
// Reads a layer's tensors from standard input and writes its gradients to standard output, all as raw float64 in the
// order of their structs. `cpu` chains the float64 formulas and `cuda` the kernels.
#include <cstdio>
#include <stdexcept>
#include <string>

#include "tests/sdk/ops/attention_backward/chain.h"

namespace tf::testing {
namespace {

using sdk::formula::Values;

Values read_tensor(size_t count) {
  Values values(count);
  if (count > 0 && std::fread(values.data(), sizeof(double), count, stdin) != count) {
    throw std::runtime_error("the input ends before its last tensor does");
  }
  return values;
}

Layer read_layer(const sdk::attention_backward::Geometry& g) {
  const size_t queries = size_t{g.rows} * g.heads * g.head_dim;
  const size_t kv_width = size_t{g.kv_heads} * g.head_dim;
  return {.geometry = g,
          .q = read_tensor(2 * queries),
          .k = read_tensor(g.rows * kv_width),
          .v = read_tensor(g.rows * kv_width),
          .q_gain = read_tensor(g.head_dim),
          .k_gain = read_tensor(g.head_dim),
          .frequencies = read_tensor(g.rotary_pairs),
          .prefix_keys = read_tensor(g.prefix * kv_width),
          .prefix_values = read_tensor(g.prefix * kv_width),
          .y = read_tensor(queries),
          .dy_parts = read_tensor(Layer::kParts * queries),
          .dy_nudge = read_tensor(queries)};
}

Gradients chain(const std::string& target, const Layer& layer) {
  if (target == "cpu") return chain_formulas(layer);
#ifdef TF_WITH_CUDA
  if (target == "cuda") return chain_kernels(layer);
#endif
  throw std::runtime_error("this build has no target " + target);
}

void run(const std::vector<std::string>& args) {
  if (args.size() != 10) throw std::runtime_error("expected cpu|cuda T H G D h P FIRST_POSITION SCALE EPSILON");
  const auto size = [&](size_t index) { return static_cast<uint32_t>(std::stoul(args[index])); };
  const sdk::attention_backward::Geometry geometry{
      size(1), size(2), size(3), size(4), size(5), size(6), size(7), std::stof(args[8]), std::stof(args[9])};
  validate(geometry);
  const Gradients gradients = chain(args[0], read_layer(geometry));
  for (const Values* tensor : {&gradients.q, &gradients.k, &gradients.v}) {
    std::fwrite(tensor->data(), sizeof(double), tensor->size(), stdout);
  }
}

}  // namespace
}  // namespace tf::testing

int main(int argc, char** argv) {
  try {
    tf::testing::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tf-attention-chain: %s\n", error.what());
    return 1;
  }
}
