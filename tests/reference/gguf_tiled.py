"""A GGUF stand-in of any size, tiled from pools as the safetensors ones are. It has no twin, and serves for speed."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np

from reference import gguf_blocks, gguf_writer, standin
from reference.geometry import Geometry
from reference.layout import Layout
from reference.pools import E2M1_RMS, E4M3_SCALE_RMS, Stretch
from reference.tensors import Tensor
from reference.vocabulary import tokenizer_json

# A matrix's ggml type, from its module's name, the format that the geometry's pack gives it, and its columns.
Mix = Callable[[str, str, int], str]

PART_BYTES = 1 << 30  # one thread writes a part


def as_packed(module: str, packed: str, _cols: int) -> str:
    """NVIDIA's own GGUFs."""
    return "Q8_0" if module.endswith("embeddings") else packed


def q8_0(_module: str, _packed: str, _cols: int) -> str:
    return "Q8_0"


def q4_k(module: str, _packed: str, cols: int) -> str:
    """Like llama.cpp's Q4_K_M: more bits for the head and for half the values and down projections, and other types
    where rows are not whole blocks of 256."""
    in_even_block = any(word.isdigit() and int(word) % 2 == 0 for word in module.split("."))
    if module.endswith("lm_head") or (in_even_block and module.endswith(("v_proj", "down_proj"))):
        return "Q6_K" if cols % 256 == 0 else "Q8_0"
    return "Q4_K" if cols % 256 == 0 else "Q5_0"


class _GgufLayout(Layout):
    """Each tensor's `dtype` is a ggml type. `scales` has the factor of each NVFP4 matrix."""

    def __init__(self, geometry: Geometry, mix: Mix, rng: np.random.Generator) -> None:
        self._mix = mix
        self.scales: dict[str, float] = {}
        super().__init__(geometry, rng)

    def _linear(self, module: str, stored: str, rows: int, cols: int, gain: float, quiet_rows: int = 0) -> None:
        rms = gain / math.sqrt(cols)
        kind = "F32" if module.endswith(".gate") else self._mix(module, stored, cols)
        blocks, encoding = cols // gguf_blocks.block_size(kind)[0], kind
        if kind == "NVFP4":
            self.scales[f"{module}.weight"] = rms / (E2M1_RMS * E4M3_SCALE_RMS)
            encoding, rms = "GGUF_NVFP4", 1
        quiet = [Stretch(encoding, rms / 8, quiet_rows * blocks)] if quiet_rows else []
        self._add(f"{module}.weight", kind, (rows, cols), *quiet, Stretch(encoding, rms, (rows - quiet_rows) * blocks))

    def _normal(self, name: str, shape: tuple[int, ...], rms: float) -> None:
        if name.endswith("embeddings.weight"):
            self._linear(name.removesuffix(".weight"), "BF16", shape[0], shape[1], rms * math.sqrt(shape[1]))
        else:
            self._given(name, self._rng.normal(0, rms, shape))

    def _given(self, name: str, values: np.ndarray, dtype: str = "F32") -> None:
        super()._given(name, values, "F32")


def _converted(layout: _GgufLayout, geometry: Geometry) -> list[Tensor]:
    by_name = {tensor.name: tensor for tensor in layout.tensors()}
    tensors = []
    for name, sources in gguf_writer.tensor_sources(list(by_name), geometry).items():
        first = by_name[sources[0]]
        shape = (len(sources), *first.shape) if "_exps" in name else first.shape
        parts = tuple(part for source in sources for part in by_name[source].parts)
        if isinstance(parts[0], np.ndarray):
            values = gguf_writer.as_converted(name, parts[0], geometry)
            shape, parts = values.shape, (values,)
        tensors.append(Tensor(name, first.dtype, shape, parts, 0))
        if first.name in layout.scales:
            scales = np.array([layout.scales[source] for source in sources], np.float32)
            tensors.append(Tensor(name.removesuffix("weight") + "scale", "F32", scales.shape, (scales,), 0))
    return tensors


def write(geometry: Geometry, folder: Path, mix: Mix = as_packed) -> Path:
    """Returns the first part. There is no tower and no MTP head."""
    geometry = replace(geometry, omni=False, tower=None, mtp=False)
    rng = np.random.default_rng(0)
    tensors = {tensor.name: tensor for tensor in _converted(_GgufLayout(geometry, mix, rng), geometry)}
    pools = standin.pools_for(list(tensors.values()), rng)

    metadata = gguf_writer.model_metadata(geometry) | gguf_writer.tokenizer_metadata(tokenizer_json(geometry.vocab))
    metadata["tokenizer.chat_template"] = standin.CHAT_TEMPLATE.read_text()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "stand-in.gguf"
    size = sum(tensor.nbytes for tensor in tensors.values())
    writer = gguf_writer.begin(path, metadata, split_max_size=PART_BYTES if size > PART_BYTES else 0)
    for name, tensor in tensors.items():
        writer.add_tensor_info(name, tensor.shape, None, tensor.nbytes, gguf.GGMLQuantizationType[tensor.dtype])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()

    def padding(size: int) -> memoryview:
        return memoryview(bytes(-size % writer.data_alignment))

    files: list[Path] = writer.format_shard_names(path)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        jobs = []
        for file, names in zip(files, writer.tensors, strict=True):
            header = file.read_bytes()
            slices = [memoryview(header), padding(len(header))]
            for name in names:
                for part in tensors[name].parts:
                    slices += pools.take(part) if isinstance(part, Stretch) else [memoryview(part.tobytes())]
                slices.append(padding(tensors[name].nbytes))
            jobs.append(threads.submit(standin.write_file, file, slices, sum(map(len, slices))))
        for job in jobs:
            job.result()
    return files[0]
