"""Describes random tensors in each stored format, without allocating anything large.

A matrix's scale makes its output's RMS a chosen multiple of its input's (its gain), so that activations keep
their size at any width.
"""

import math
from dataclasses import dataclass

import numpy as np

from reference.pools import E2M1_RMS, E4M3_SCALE_RMS, FP8_RMS, Stretch, to_bf16

GGML_BLOCKS = {"Q8_0": (32, 34), "IQ2_XXS": (256, 66)}  # values, bytes
RELU2_RMS = math.sqrt(1.5)  # of a unit normal's squared ReLU


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    parts: tuple[Stretch | np.ndarray, ...]
    parameters: int  # text weights that it holds; scales and the tower count for none

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)


class TensorList:
    """What a layout is built on. `formats` names each quantized module's format, and `plain` the other matrices."""

    def __init__(self, rng: np.random.Generator, calibrated: bool = False) -> None:
        self.sections: list[list[Tensor]] = [[]]
        self.formats: dict[str, str] = {}
        self.plain: list[str] = []
        self._rng = rng
        self._calibrated = calibrated

    def tensors(self) -> list[Tensor]:
        return [tensor for section in self.sections for tensor in section]

    def _linear(self, module: str, stored: str, rows: int, cols: int, gain: float, quiet_rows: int = 0) -> None:
        """Except in NVFP4, the first `quiet_rows` rows get an eighth of the gain."""
        rms = gain / math.sqrt(cols)
        name = f"{module}.weight"
        block_values, block_bytes = GGML_BLOCKS.get(stored, (16 if stored == "NVFP4" else 1, 0))
        blocks = _whole_blocks(module, cols, block_values)

        def tiles(code_rms: float) -> list[Stretch]:
            quiet = [Stretch(stored, code_rms / 8, quiet_rows * blocks)] if quiet_rows else []
            return [*quiet, Stretch(stored, code_rms, (rows - quiet_rows) * blocks)]

        if stored in ("BF16", "F32"):
            self.plain.append(module)
            self._add(name, stored, (rows, cols), *tiles(rms), values=rows * cols)
            return
        self.formats[module] = stored
        if stored == "NVFP4":
            self._add(name, "U8", (rows, cols // 2), Stretch("E2M1", 1, rows * cols // 2), values=rows * cols)
            self._add(f"{name}_scale", "F8_E4M3", (rows, blocks), Stretch("E4M3", 1, rows * blocks))
            self._scale(f"{name}_scale_2", rms / (E2M1_RMS * E4M3_SCALE_RMS))
        elif stored == "FP8":
            self._add(name, "F8_E4M3", (rows, cols), *tiles(FP8_RMS), values=rows * cols)
            self._scale(f"{name}_scale", rms / FP8_RMS)
        else:
            self._add(name, "U8", (rows, blocks, block_bytes), *tiles(rms), values=rows * cols)
        if self._calibrated or stored == "FP8":
            self._scale(f"{module}.input_scale", 0.02)

    def _scale(self, name: str, near: float) -> None:
        """Calibrated packs have scalars of both shapes."""
        shape = (1,) if self._calibrated and self._rng.random() < 0.5 else ()
        self._add(name, "F32", shape, np.array([near * self._rng.uniform(0.9, 1.1)], dtype=np.float32))

    def _normal(self, name: str, shape: tuple[int, ...], rms: float) -> None:
        self._add(name, "BF16", shape, Stretch("BF16", rms, math.prod(shape)), values=math.prod(shape))

    def _gain(self, name: str, size: int) -> None:
        self._given(name, self._rng.uniform(0.5, 1.4, size))

    def _given(self, name: str, values: np.ndarray, dtype: str = "BF16") -> None:
        stored = to_bf16(values) if dtype == "BF16" else values.astype(np.float32)
        self._add(name, dtype, values.shape, stored, values=values.size)

    def _add(
        self, name: str, dtype: str, shape: tuple[int, ...], *parts: Stretch | np.ndarray, values: int = 0
    ) -> None:
        self.sections[-1].append(Tensor(name, dtype, shape, parts, values))


def _whole_blocks(module: str, cols: int, block_values: int) -> int:
    if cols % block_values:
        raise ValueError(f"{module} has {cols} columns, which is no multiple of its format's {block_values}")
    return cols // block_values
