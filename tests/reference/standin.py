"""Writes a stand-in: seeded random weights in the layout of a published Nemotron or Qwen checkpoint.

PYTHONPATH=tests python tests/reference/standin.py KIND DIR
"""

import argparse
import json
import os
import shutil
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reference import qwen_layout
from reference.configs import json_files
from reference.geometry import KINDS as NEMOTRON_KINDS
from reference.geometry import Geometry
from reference.layout import Layout
from reference.pools import Pools, Stretch
from reference.qwen_layout import QwenGeometry, QwenLayout
from reference.tensors import Tensor, TensorList

CHAT_TEMPLATE = Path(__file__).resolve().parents[2] / "models/demo/chat_template.jinja"
KINDS: dict[str, Geometry | QwenGeometry] = {**NEMOTRON_KINDS, **qwen_layout.KINDS}

_ALIGNMENT = {"I64": 8, "F32": 4, "BF16": 2, "F8_E4M3": 1, "U8": 1}


def write(kind: str | Geometry | QwenGeometry, folder: Path, seed: int = 0, hollow: bool = False) -> Path:
    """Writes a geometry, or the one that KINDS has under that name, and returns `folder`.

    A hollow one has holes for weights: it takes no room, and is good for planning only.
    """
    geometry = KINDS[kind] if isinstance(kind, str) else kind
    rng = np.random.default_rng(seed)
    layout: TensorList
    if isinstance(geometry, QwenGeometry):
        layout = QwenLayout(geometry, rng)
        files = partial(qwen_layout.json_files, geometry)
    else:
        layout = Layout(geometry, rng)
        files = partial(json_files, geometry, layout.formats, layout.plain)
    pools = None if hollow else pools_for(layout.tensors(), rng)
    shards = split_into_shards(layout, geometry.shards)

    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(CHAT_TEMPLATE, folder / CHAT_TEMPLATE.name)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        largest_first = sorted(shards, key=lambda name: -sum(tensor.nbytes for tensor in shards[name]))
        jobs = [threads.submit(write_file, folder / name, *_shard(shards[name], pools)) for name in largest_first]
        for name, content in files().items():
            (folder / name).write_text(json.dumps(content))
        for job in jobs:
            job.result()
    index = {
        "metadata": {"total_size": sum(tensor.nbytes for tensor in layout.tensors())},
        "weight_map": {tensor.name: name for name, tensors in shards.items() for tensor in tensors},
    }
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def write_tensors(path: Path, tensors: list[Tensor], rng: np.random.Generator, hollow: bool = False) -> None:
    """As one safetensors file."""
    write_file(path, *_shard(tensors, None if hollow else pools_for(tensors, rng)))


def split_into_shards(layout: TensorList, count: int) -> dict[str, list[Tensor]]:
    """Each shard's tensors, by its file name."""
    runs = np.array_split(np.arange(len(layout.sections)), count)
    return {
        f"model-{number:05}-of-{count:05}.safetensors": [tensor for index in run for tensor in layout.sections[index]]
        for number, run in enumerate(runs, start=1)
    }


def pools_for(tensors: list[Tensor], rng: np.random.Generator) -> Pools:
    return Pools((part for tensor in tensors for part in tensor.parts if isinstance(part, Stretch)), rng)


def _shard(tensors: list[Tensor], pools: Pools | None) -> tuple[list[memoryview], int]:
    """A safetensors file as slices of the pools, or without pools as its header alone; and the file's size."""
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    slices: list[memoryview] = []
    offset = 0
    for tensor in sorted(tensors, key=lambda tensor: -_ALIGNMENT[tensor.dtype]):
        end = offset + tensor.nbytes
        header[tensor.name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [offset, end]}
        offset = end
        if pools is None:
            continue
        for part in tensor.parts:
            slices += pools.take(part) if isinstance(part, Stretch) else [memoryview(part.tobytes())]
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [memoryview(struct.pack("<Q", len(text)) + text), *slices], 8 + len(text) + offset


def write_file(path: Path, slices: list[memoryview], size: int) -> None:
    """Many slices a call, so that threads seldom wait for the interpreter's lock."""
    most = os.sysconf("SC_IOV_MAX")
    with path.open("wb", buffering=0) as file:
        done = 0
        while done < len(slices):
            written = os.writev(file.fileno(), slices[done : done + most])
            while done < len(slices) and written >= len(slices[done]):
                written -= len(slices[done])
                done += 1
            if written:
                slices[done] = slices[done][written:]
        file.truncate(size)


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes seeded random weights in a published checkpoint's layout.")
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hollow", action="store_true", help="leave holes for the weights, to plan with")
    arguments = parser.parse_args()

    start = time.perf_counter()
    try:
        folder = write(arguments.kind, arguments.folder, arguments.seed, arguments.hollow)
    except OSError as error:
        parser.exit(1, f"cannot write the stand-in to {arguments.folder}: {error}\n")
    seconds = time.perf_counter() - start
    gigabytes = sum(path.stat().st_size for path in folder.glob("*.safetensors")) / 1e9
    print(f"{folder}: {gigabytes:.3f} GB in {seconds:.1f} s, {gigabytes / seconds:.2f} GB/s")


if __name__ == "__main__":
    main()
