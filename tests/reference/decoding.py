"""Reads a checkpoint's text weights as float32. PyTorch decodes FP8, and the `gguf` package the other formats."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors.torch import load_file

_GGML_TYPES = {34: gguf.GGMLQuantizationType.Q8_0, 66: gguf.GGMLQuantizationType.IQ2_XXS}  # by bytes a block
# Enough for numpy to spend its time outside the interpreter's lock, and few enough to stay in the cache.
_VALUES_PER_CALL = 1 << 19


def read_weights(
    folder: Path, device: str, swap_nibbles: bool = False, prefixes: tuple[str, ...] = ("backbone.", "lm_head.")
) -> dict[str, torch.Tensor]:
    """Those under `prefixes` ("mtp." for the MTP head, "" for all), by name, less any "language_model." before it."""
    stored = {
        name.removeprefix("language_model."): tensor
        for shard in folder.glob("*.safetensors")
        for name, tensor in load_file(shard).items()
    }

    def read(name: str) -> torch.Tensor:
        tensor = stored[name]
        if tensor.dtype == torch.float8_e4m3fn:
            return tensor.to(device).float() * float(stored[f"{name}_scale"])
        if tensor.dtype != torch.uint8:
            return tensor.to(device).float()
        if tensor.ndim == 3:
            values = _dequantize(tensor.numpy(), _GGML_TYPES[tensor.shape[2]])
        else:
            blocks = _as_gguf_nvfp4(tensor.numpy(), stored[f"{name}_scale"].view(torch.uint8).numpy(), swap_nibbles)
            values = _dequantize(blocks, gguf.GGMLQuantizationType.NVFP4) * stored[f"{name}_scale_2"].numpy()
        return torch.from_numpy(values).view(len(tensor), -1).to(device)

    names = [name for name in stored if name.startswith(prefixes) and not name.endswith(("_scale", "_scale_2"))]
    names.sort(key=lambda name: -stored[name].nbytes)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        return dict(zip(names, threads.map(read, names), strict=True))


def _dequantize(stored: np.ndarray, ggml_type: gguf.GGMLQuantizationType) -> np.ndarray:
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[ggml_type]
    blocks = stored.reshape(-1, block_bytes)
    values = np.empty((len(blocks), block_values), dtype=np.float32)
    step = _VALUES_PER_CALL // block_values
    for start in range(0, len(blocks), step):
        run = slice(start, start + step)
        values[run] = gguf.dequantize(blocks[run].reshape(1, -1), ggml_type).reshape(-1, block_values)
    return values


def _as_gguf_nvfp4(pairs: np.ndarray, scales: np.ndarray, swap_nibbles: bool) -> np.ndarray:
    """ModelOpt puts neighbours in a byte, the even one low. GGUF pairs value j of 16 with j + 8, after four scales."""
    even, odd = pairs & 15, pairs >> 4
    codes = np.stack((odd, even) if swap_nibbles else (even, odd), axis=-1).reshape(-1, 16)
    packed = codes[:, :8] | (codes[:, 8:] << 4)
    return np.concatenate((scales.reshape(-1, 4), packed.reshape(-1, 32)), axis=1)
