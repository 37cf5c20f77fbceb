"""A stand-in as a GGUF, beside a float32 safetensors twin with the very same values."""

import collections
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from reference import gguf_blocks, gguf_writer, standin
from reference.decoding import read_weights
from reference.geometry import TOY, TOY_LIGHTNING, TOY_NANO, TOY_SUPER, Geometry
from reference.gguf_blocks import Stored
from reference.vocabulary import tokenizer_json

# Widths are whole blocks: of every type in the first two, and of only the shorter ones in the others.
KINDS = {
    "bolt": TOY,
    "super": replace(TOY_SUPER, experts=((24, 256),) * 3, top_k=6),
    "lightning": replace(TOY_LIGHTNING, experts=((16, 160),) * 3, hidden=320, shared_width=448, mtp=False),
    "dense": replace(TOY_NANO, hidden=448, mamba_heads=16, mlp_width=768),
}


@dataclass(frozen=True)
class Pair:
    geometry: Geometry
    file: Path
    twin: Path
    metadata: gguf_writer.Json
    tensors: dict[str, Stored]


def write(geometry: Geometry, folder: Path, types: Sequence[str] = gguf_blocks.TYPES) -> Pair:
    """Each matrix takes the least used of the `types` whose blocks divide its rows."""
    rng = np.random.default_rng(0)
    twin = standin.write(replace(geometry, quantized=False, tower=None, omni=False), folder / "twin")
    weights = {name: values.numpy() for name, values in read_weights(twin, "cpu", prefixes=("",)).items()}
    uses: collections.Counter[str] = collections.Counter()
    tensors = {}
    for name, sources in gguf_writer.tensor_sources(list(weights), geometry).items():
        values = np.stack([weights[source] for source in sources]) if "_exps" in name else weights[sources[0]]
        if values.ndim == 1 or "conv1d" in name or "gate_inp" in name:
            tensors[name] = gguf_blocks.plain(gguf_writer.as_converted(name, values, geometry))
            continue
        fitting = [each for each in types if values.shape[-1] % gguf_blocks.block_size(each)[0] == 0]
        takes_a_scale = "token_embd" not in name and "latent" not in name  # in llama.cpp
        chosen = min((each for each in fitting if takes_a_scale or each != "NVFP4"), key=uses.__getitem__)
        uses[chosen] += 1
        tensors[name] = gguf_blocks.like(values, chosen, rng)
        weights |= zip(sources, tensors[name].values().reshape(-1, *values.shape[-2:]), strict=True)

    for shard in twin.glob("*.safetensors"):
        shard.unlink()
    save_file(weights, twin / "weights.safetensors")
    index = {"weight_map": dict.fromkeys(weights, "weights.safetensors")}
    (twin / "model.safetensors.index.json").write_text(json.dumps(index))

    metadata = gguf_writer.model_metadata(geometry) | gguf_writer.tokenizer_metadata(tokenizer_json(geometry.vocab))
    metadata["tokenizer.chat_template"] = standin.CHAT_TEMPLATE.read_text()
    (file,) = gguf_writer.write(folder / "stand-in.gguf", metadata, tensors)
    return Pair(geometry, file, twin, metadata, tensors)
