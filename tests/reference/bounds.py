"""How far a correct target may lie from the float32 oracle on a stand-in.

Rounding to p significant bits leaves a relative error whose RMS is at most 2^-p / sqrt(3); bf16 has 8 bits and
float32 24. A stand-in's matrices are random, so a product passes the relative error of its input and of its weights
on to its output unchanged, and separate roundings add in quadrature. A block's variance is then a count:

    (roundings before its nonlinearity) x (the nonlinearity's gain in variance) + (roundings after it)

The gains, for unit normal inputs:

    squared ReLU   E[(2 relu)^2] / E[relu^4] = 4/3
    SiLU           E[silu'^2] / E[silu^2] = 1.07, so 2.1 for silu(gate) * up
    gated experts  that 2.1, and 1 for their weights: an error in a router's logit is a relative error in its weight
    Mamba          a product of five factors (gate, x, B, C, step), each with a gain of about 1: 5.3
    delta net      five factors behind a SiLU (gate, q, v, and k both to store and to correct), and 1 for the rates: 6.4
    attention      an error in a score is a relative error in its probability, and the stand-ins' scores have a
                   variance of 4: that much each for q and for K, and 1 for V

CUDA rounds each Linear's input and weights to bf16 (two roundings), and also q, K, V and the probabilities. The CPU
rounds only K and V. Both, and the oracle too, sum in float32: n terms summed in order cost n / 2 roundings on each
side, which counts for every rounding place above, with n the longest sum in the model or along the stream.

Before a product with one of ggml's integer formats, the CPU also rounds each 32 inputs to a step of at most 2^-14 of
the largest. The error's variance is a twelfth of the step's square, and the largest square is at most 32 times the
mean. A model with such weights is given that for each Linear's input, which is at most half of CUDA's places.

These are expected values. A bound is MARGIN times the deviation, and holds for the worst row: a row's error is a norm
over a hundred values or more, so it stays near its mean.
"""

import math
from dataclasses import dataclass

MARGIN = 2.0
BF16_VARIANCE = 2.0**-16 / 3
FP32_VARIANCE = 2.0**-48 / 3
INT16_VARIANCE = 32 * 2.0**-28 / 12

GAINS = {
    "mlp": 4 / 3,
    "gated_mlp": 2.1,
    "moe": 4 / 3,
    "gated_moe": 3.1,
    "mamba": 5.3,
    "delta_net": 6.4,
    "attention": 9.0,
    "head": 1.0,
}

# bf16 roundings on CUDA, before and after the nonlinearity.
_CUDA_ROUNDINGS = {
    "mlp": (2, 2),
    "gated_mlp": (2, 2),
    "moe": (4, 5),  # two Linears on either side, and the router's input
    "gated_moe": (2, 2),
    "mamba": (2, 2),
    "delta_net": (2, 2),
    "attention": (3, 3),  # a projection and its stored result; the probabilities and o_proj
    "head": (2, 0),
}
_CPU_ATTENTION_ROUNDINGS = 4 + 1  # K and V, with their gains


@dataclass(frozen=True)
class Bounds:
    target: str
    longest_sum: int
    integers: bool = False  # some weights are Q8_0, Q4_0, Q5_0, Q4_K, Q5_K or Q6_K

    def variance(self, kind: str) -> float:
        """Of what a block adds to the residual, or of the head's output, relative to its size."""
        before, after = _CUDA_ROUNDINGS[kind]
        places = before * GAINS[kind] + after
        roundings = places if self.target == "cuda" else _CPU_ATTENTION_ROUNDINGS * (kind == "attention")
        inputs = places / 2 * (self.integers and self.target == "cpu")
        return roundings * BF16_VARIANCE + inputs * INT16_VARIANCE + places * self.longest_sum * FP32_VARIANCE

    def block(self, kind: str) -> float:
        return MARGIN * math.sqrt(self.variance(kind))

    def logits(self, blocks: list[tuple[str, float, float]], final_power: float) -> float:
        """End to end. `blocks` has each one's kind, and the mean squares of its input and of what it adds.

        A block adds an error of its own, and its gain times the relative error that it was given.
        """
        variance = 0.0
        for kind, input_power, added_power in blocks:
            variance += added_power * (self.variance(kind) + GAINS[kind] * variance / input_power)
        return MARGIN * math.sqrt(variance / final_power + self.variance("head"))

    def near_tie(self, logit_rms: float, largest_score: float) -> float:
        """How far an expert that was passed over may score above one that was chosen.

        A logit's error is taken at five deviations, since it is one value among many thousands, and the sigmoid's
        slope at its steepest. Adding the bias costs half a float32 step on each side. Two scores are compared.
        """
        variance = BF16_VARIANCE * (self.target == "cuda") + self.longest_sum * FP32_VARIANCE
        return 2 * (5 * math.sqrt(variance) * logit_rms / 4 + largest_score * 2.0**-23)
