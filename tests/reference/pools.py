"""Seeded pools of valid weight blocks, which large tensors are tiled from."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

POOL_BYTES = 12 << 20

# The RMS of each format's values at a block scale of 1, when every code is equally likely.
Q8_0_RMS = 73.9
IQ2_XXS_RMS = 53.0
E2M1_RMS = 2.93
# NVFP4's block scales are the E4M3 codes of 64 to 448.
E4M3_SCALE_CODES = range(0x68, 0x7F)
E4M3_SCALE_RMS = 233.0
FP8_RMS = 100.0  # of FP8's codes, which then seldom reach their limit of 448


def to_bf16(values: np.ndarray) -> np.ndarray:
    """The bits of the nearest bf16 values, ties to even."""
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)


def _ggml_blocks(rng: np.random.Generator, count: int, block_bytes: int, scale: float) -> np.ndarray:
    """An fp16 scale, then codes; in Q8_0 and IQ2_XXS any bytes are valid codes."""
    blocks = rng.integers(0, 1 << 16, (count, block_bytes // 2), dtype=np.uint16)
    blocks[:, 0] = (scale * rng.uniform(0.6, 1.35, count)).astype(np.float16).view(np.uint16)
    return blocks


def _q8_0(rng: np.random.Generator, count: int, rms: float) -> np.ndarray:
    blocks = _ggml_blocks(rng, count, 34, rms / Q8_0_RMS)
    codes = blocks.view(np.int8)[:, 2:]
    codes[codes == -128] = 0  # no quantizer writes it, and it would give the weights a mean
    return blocks


def _iq2_xxs(rng: np.random.Generator, count: int, rms: float) -> np.ndarray:
    return _ggml_blocks(rng, count, 66, rms / IQ2_XXS_RMS)


def _bf16(rng: np.random.Generator, count: int, rms: float) -> np.ndarray:
    return to_bf16(rng.standard_normal(count, dtype=np.float32) * np.float32(rms))


def _f32(rng: np.random.Generator, count: int, rms: float) -> np.ndarray:
    return rng.standard_normal(count, dtype=np.float32) * np.float32(rms)


def _fp8(rng: np.random.Generator, count: int, rms: float) -> np.ndarray:
    """Normal values as E4M3 codes, drawn from a table in which each value stands with both signs."""
    exponents, fractions = np.divmod(np.arange(0x7F), 8)
    values = np.where(exponents == 0, fractions, 8 + fractions) * 2.0 ** (np.maximum(exponents, 1) - 10)
    codes = np.searchsorted((values[1:] + values[:-1]) / 2, np.abs(rng.standard_normal(1 << 15)) * rms).astype(np.uint8)
    return np.concatenate((codes, codes | 0x80))[rng.integers(0, 1 << 16, count, dtype=np.uint16)]


def _e2m1_pairs(rng: np.random.Generator, count: int, _rms: float) -> np.ndarray:
    return rng.integers(0, 256, count, dtype=np.uint8)


def _e4m3_scales(rng: np.random.Generator, count: int, _rms: float) -> np.ndarray:
    return rng.integers(E4M3_SCALE_CODES.start, E4M3_SCALE_CODES.stop, count, dtype=np.uint8)


def _gguf_nvfp4(rng: np.random.Generator, count: int, rms: float) -> np.ndarray:
    return np.hstack((_e4m3_scales(rng, 4 * count, rms).reshape(-1, 4), rng.integers(0, 256, (count, 32), np.uint8)))


def _like_normal(ggml_type: str, rng: np.random.Generator, count: int, rms: float) -> np.ndarray:
    """A few thousand blocks in random order, since the `gguf` package is slow to tell their RMS."""
    from reference import gguf_blocks  # the safetensors stand-ins must not need that package

    values, size = gguf_blocks.block_size(ggml_type)
    blocks = gguf_blocks.like(np.full((64, 64 * values), rms, np.float32), ggml_type, rng).data.reshape(-1, size)
    return blocks[rng.integers(0, len(blocks), count)]


# Bytes in a block, and what draws blocks.
_ENCODINGS: dict[str, tuple[int, Callable[[np.random.Generator, int, float], np.ndarray]]] = {
    "Q8_0": (34, _q8_0),
    "IQ2_XXS": (66, _iq2_xxs),
    "BF16": (2, _bf16),
    "F32": (4, _f32),
    "FP8": (1, _fp8),
    "E2M1": (1, _e2m1_pairs),
    "E4M3": (1, _e4m3_scales),
    "GGUF_NVFP4": (36, _gguf_nvfp4),
    "Q5_0": (22, partial(_like_normal, "Q5_0")),
    "Q4_K": (144, partial(_like_normal, "Q4_K")),
    "Q6_K": (210, partial(_like_normal, "Q6_K")),
}


@dataclass(frozen=True)
class Stretch:
    """`blocks` blocks from the pool of this encoding and RMS."""

    encoding: str
    rms: float
    blocks: int

    @property
    def nbytes(self) -> int:
        return self.blocks * _ENCODINGS[self.encoding][0]


def _next_prime(number: int) -> int:
    while number < 2 or any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


class Pools:
    """Rings of blocks, each read on from where its last stretch ended.

    A small checkpoint never gets round a ring. A large one does, but a ring holds a prime number of blocks,
    greater than any matrix's row count, so no two rows of a matrix start at the same block.
    """

    def __init__(self, stretches: Iterable[Stretch], rng: np.random.Generator) -> None:
        wanted: Counter[tuple[str, float]] = Counter()
        for stretch in stretches:
            wanted[stretch.encoding, stretch.rms] += stretch.blocks
        self._rings: dict[tuple[str, float], memoryview] = {}
        for (encoding, rms), blocks in wanted.items():
            block_bytes, draw = _ENCODINGS[encoding]
            ring = draw(rng, _next_prime(min(blocks, POOL_BYTES // block_bytes)), rms)
            self._rings[encoding, rms] = ring.reshape(-1).view(np.uint8).data
        self._offsets = dict.fromkeys(wanted, 0)

    def take(self, stretch: Stretch) -> list[memoryview]:
        key = stretch.encoding, stretch.rms
        ring = self._rings[key]
        slices = []
        left = stretch.nbytes
        while left:
            start = self._offsets[key]
            slices.append(ring[start : start + left])
            left -= len(slices[-1])
            self._offsets[key] = (start + len(slices[-1])) % len(ring)
        return slices
