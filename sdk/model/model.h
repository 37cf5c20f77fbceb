// A model is an embedding, a list of blocks and a head. Each of its parts is a value with a const member `lower`, which
// adds ops to a Builder (sdk/lowering/builder.h) and so serves every target. A plugin may bring any part of its own.
// The model outlives its program, so what a part gives the builder may point into that part.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "sdk/lowering/builder.h"
#include "sdk/model/part.h"

namespace tf::sdk {

struct Model;

// With the model's norm_epsilon.
struct RmsNormLayer {
  Vector gain;  // [hidden]

  Operand lower(Builder& build, const Rows& input) const;
};

// Gives the input of a mixer or of the head. A Vector is the gain of an RMS norm. An empty Norm only converts.
struct Norm : Part<Operand(Builder& build, const Rows& input)> {
  using Part::Part;
  Norm(const Vector& gain) : Part(RmsNormLayer{gain}) {}

  Operand lower(Builder& build, const Rows& input) const {
    return *this ? Part::lower(build, input) : build.to_operand(input);
  }
};

// ADDS its result to `output`. sdk/model/blocks.h has the SDK's: Attention, DeltaNet, Mamba, Mlp and Moe. What it puts
// on the side branch it must join again.
using Mixer = Part<void(Builder& build, const Operand& input, const Rows& output)>;

struct Block {
  Norm norm{};
  Mixer mixer{};
  // The way into the residual stream. By default x += mixer(norm(x)).
  Part<void(Builder& build, const Norm& norm, const Mixer& mixer, const Rows& x)> residual{};

  void lower(Builder& build, const Rows& x) const;
};

struct Head {
  Norm norm{};
  Matrix projection{};  // [vocab, hidden]
  // Changes the projection's logits in place, as a bias or a soft cap does. The head knows nothing of lanes.
  Part<void(Builder& build, const Rows& logits)> finish{};
};

// A network that proposes the model's next tokens. It is lowered after the model: it may add steps to Builder::blocks,
// adds those that follow each piece and round, and fills Program::proposal. sdk/drafters/ has two.
struct Drafter : Part<void(Builder& build, const Model& model)> {
  Drafter() = default;
  template <typename Network>
  requires requires { Network::kName; }
  Drafter(const Network& network) : Part(network), name(Network::kName), max_depth(network.max_depth()) {}

  const char* name = "";
  uint32_t max_depth = 0;  // at most kMaxDraftDepth
};

struct Model {
  uint32_t max_context = 0;
  float norm_epsilon = 1e-5F;
  Matrix embeddings{};  // [vocab, hidden]
  std::vector<Block> blocks{};
  Head head{};
  Drafter drafter{};
  // Changes the table's rows in place, as a scale or learned positions do. Rows that the host gives, such as an
  // image's, take the place of the result.
  Part<void(Builder& build, const Rows& x)> finish_embedding{};

  Limits limits{};
  // Called when all is lowered, to rewrite Builder::program: to fuse() ops, or to give it own_rounds.
  std::function<void(Builder& build)> tune{};

  uint32_t hidden() const { return embeddings.cols; }
  uint32_t vocab() const { return head.projection.rows; }

  // Fills build.program. Rounds end in a Sample if `samples`.
  void lower(Builder& build, bool samples) const;
};

}  // namespace tf::sdk
