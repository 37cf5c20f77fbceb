// Positions. The multimodal models give a token three, but those of text are all equal, which makes a plain RoPE.
#pragma once

#include <cstdint>
#include <vector>

namespace tf::qwen {

struct Rope {
  uint32_t dim = 0;  // of the values of a head that turn
  double theta = 0;
  double factor = 1;  // how much longer the context is than in training
  // Without YaRN, 0: every wave is stretched alike. With it, the context of training, and how often a wave must turn in
  // that to be left as it is, and how seldom to be stretched in full.
  uint32_t trained_context = 0;
  double fast_turns = 32;
  double slow_turns = 1;
  bool whole_pairs = true;  // the blend between those starts and ends at a pair of values
  double magnitude = 1;

  // Radians per position.
  std::vector<float> frequencies() const;
  // YaRN's own choice of `magnitude`.
  double yarn_magnitude() const;
  // `stated`, or what YaRN reaches if that is more.
  uint32_t context(uint32_t stated) const;
};

}  // namespace tf::qwen
