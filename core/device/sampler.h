#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "abi/generate.h"

namespace tf::core {

// As tf_sampling in abi/generate.h.
struct Sampling {
  float temperature = 1;  // 0: greedy
  uint32_t top_k = 0;     // 0: off
  float top_p = 1;
  float min_p = 0;
  uint64_t seed = 0;
};

inline tf_sampling to_abi(const Sampling& sampling) {
  return {TF_SAMPLING_SIZE, sampling.top_k, sampling.temperature, sampling.top_p, sampling.min_p, sampling.seed};
}

struct Logprob {
  int32_t token = 0;
  float logprob = 0;  // finite
};

// The model's own distribution at one position: before temperature, cuts and steering.
struct Logprobs {
  Logprob chosen;
  std::vector<Logprob> top;  // the likeliest first
};

// Reads a mask as tf_steering lays it out.
inline bool is_allowed(const uint32_t* mask, uint32_t token) { return (mask[token / 32] >> token % 32 & 1) != 0; }

uint64_t noise_key(uint64_t seed, uint64_t position, uint64_t id);
// -ln(-ln u) for that key's u; always finite.
double gumbel_noise(uint64_t key);

// The logits are finite.
Logprobs logprobs_of(std::span<const float> logits, int32_t token, uint32_t alternatives);
bool are_finite(std::span<const float> logits);

// The keyed draw of abi/generate.h, in float64. The object holds only scratch space.
class Sampler {
 public:
  // `position` is the drawn token's own. TF_TOKEN_NON_FINITE if any logit is.
  int32_t sample(std::span<const float> logits, const tf_sampling& sampling, uint64_t position,
                 const tf_steering* steering = nullptr);

 private:
  struct Candidate {
    int32_t id;
    float logit;
    double weight;  // its probability over the best one's

    // The likelier comes first.
    bool operator<(const Candidate& other) const { return logit != other.logit ? logit > other.logit : id < other.id; }
  };

  // Fills `steered_`, with minus infinity for a token that is no candidate. False if a logit overflows.
  bool steer(std::span<const float> logits, const tf_steering& steering);
  void keep_top_k(uint32_t top_k);
  void keep_top_p(double top_p);

  std::vector<float> steered_;
  std::vector<Candidate> candidates_;
};

}  // namespace tf::core
