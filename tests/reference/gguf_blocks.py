"""Tensors in each of ggml's types. The `gguf` package decodes them, and so says what they mean."""

from dataclasses import dataclass

import gguf
import numpy as np

TYPES = (
    *("F32", "F16", "BF16", "Q8_0", "IQ2_XXS", "NVFP4", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL"),
    *("Q4_1", "Q5_1", "Q2_K", "Q3_K", "IQ4_XS", "MXFP4", "IQ1_S", "IQ1_M", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"),
)

# Each F16 factor's offset in a block, and its size beside the others': these minimums centre the values on zero.
_FACTORS = {
    "Q4_1": {0: 1.0, 2: -7.5},
    "Q5_1": {0: 1.0, 2: -15.5},
    "Q2_K": {80: 1.0, 82: 1.5},
    "Q3_K": {108: 1.0},
    "Q4_K": {0: 1.0, 2: 7.5},
    "Q5_K": {0: 1.0, 2: 15.5},
    "Q6_K": {208: 1.0},
}


@dataclass(frozen=True)
class Stored:
    type: str
    data: np.ndarray  # uint8 [..., bytes a row]
    scale: np.ndarray | None = None  # float32 [matrices]

    def values(self) -> np.ndarray:
        values: np.ndarray = gguf.dequantize(self.data, gguf.GGMLQuantizationType[self.type])
        return values if self.scale is None else values * self.scale.reshape(*values.shape[:-2], 1, 1)


def block_size(ggml_type: str) -> tuple[int, int]:
    """In values and in bytes."""
    values, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[ggml_type]]
    return values, size


def plain(values: np.ndarray, ggml_type: str = "F32") -> Stored:
    stored = gguf.quantize(np.ascontiguousarray(values, np.float32), gguf.GGMLQuantizationType[ggml_type])
    return Stored(ggml_type, stored.view(np.uint8))


def like(values: np.ndarray, ggml_type: str, rng: np.random.Generator) -> Stored:
    """`values` in a plain type. The package cannot encode most others, so they get random blocks of the same RMS."""
    count, size = block_size(ggml_type)
    if count == 1:
        return plain(values, ggml_type)
    blocks = rng.integers(0, 256, (*values.shape[:-1], values.shape[-1] // count, size), np.uint8)
    stored = Stored(ggml_type, blocks.reshape(*values.shape[:-1], -1))  # a view, which follows `blocks`

    def gain(axes: tuple[int, ...]) -> np.ndarray:
        return np.asarray(np.sqrt(np.square(values).mean(axes) / np.square(stored.values()).mean(axes)))

    def set_factors(factors: np.ndarray) -> None:
        if ggml_type == "MXFP4":  # a power of two
            blocks[..., 0] = 127 + np.round(np.log2(factors))
        elif ggml_type == "IQ1_M":  # the F16's nibbles top the last four pairs of bytes
            nibbles = factors.astype(np.float16).view(np.uint16)[..., None] >> np.arange(0, 16, 4) & 15
            blocks[..., 49::2] = blocks[..., 49::2] & 15 | nibbles << 4
        else:
            for offset, share in _FACTORS.get(ggml_type, {0: 1.0}).items():
                blocks[..., offset : offset + 2] = (share * factors).astype(np.float16)[..., None].view(np.uint8)

    if ggml_type == "NVFP4":
        blocks[..., :4] = rng.integers(0x30, 0x43, blocks[..., :4].shape)  # 0.5 to 2.5
        gains = gain((-2, -1)).reshape(-1)
        return Stored(ggml_type, stored.data, (gains * rng.uniform(0.8, 1.2, gains.shape)).astype(np.float32))
    factors = rng.uniform(0.5, 1.5, blocks.shape[:-1])
    set_factors(factors)
    set_factors(factors * gain((-1,))[..., None])
    return stored
