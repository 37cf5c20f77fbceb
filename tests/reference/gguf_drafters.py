"""Drafters as GGUF files of their own, laid out as llama.cpp's converter does."""

import json
import re
from pathlib import Path

import numpy as np

from reference import gguf_blocks, gguf_writer
from reference.decoding import read_weights
from reference.gguf_standin import Pair

_NAMES = {
    r"^layers\.": "blk.",
    r"^hidden_norm": "enc.output_norm",
    r"^norm": "output_norm",
    r"^lm_head": "output",
    r"input_layernorm": "attn_norm",
    r"post_attention_layernorm|mlp_norm|feature_norm": "ffn_norm",
    r"self_attn\.attention_sink_bias": "attn_sinks.weight",
    r"self_attn\.o_proj|attn\.out_proj": "attn_output",
    r"self_attn\.([qkv])_proj": r"attn_\1",
    r"self_attn\.": "attn_",
    r"(?:feature_)?mlp\.(\w+)_proj": r"ffn_\1",
    r"attention_conv": "attn_conv",
    r"mlp_conv": "ffn_conv",
    r"\.base_kernel": "_base",
    r"\.kernel_projection": "_proj",
    r"in_proj_": "in_proj.",
    r"_embedding$": "_embedding.weight",
}


def write_mtp(pair: Pair, path: Path) -> Path:
    """The head's block, and the tensors that it shares with the model."""
    own = (f"blk.{len(pair.geometry.pattern)}.", "token_embd.", "output")
    tensors = {name: stored for name, stored in pair.tensors.items() if name.startswith(own)}
    return gguf_writer.write(path, pair.metadata, tensors)[0]


def write_without_mtp(pair: Pair, path: Path) -> Path:
    head = f"blk.{len(pair.geometry.pattern)}."
    tensors = {name: stored for name, stored in pair.tensors.items() if not name.startswith(head)}
    return gguf_writer.write(path, pair.metadata, tensors)[0]


def _lilicorr_name(name: str, layers: int, corrector_layers: int) -> str:
    if "in_proj" not in name:
        name = re.sub(r"^lilicorr\.layers\.(\d+)", lambda found: f"blk.{layers + int(found[1])}", name)
    name = re.sub(r"^lilicorr(?=\.feature_)", f"blk.{layers + corrector_layers}", name)
    for pattern, replacement in _NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def write_lilicorr(folder: Path, path: Path, changes: gguf_writer.Json | None = None) -> Path:
    """With the values of the safetensors in `folder`, as F32."""
    config = json.loads((folder / "config.json").read_text())
    inner = config["dflash_config"]
    weights = {name: values.numpy() for name, values in read_weights(folder, "cpu", prefixes=("",)).items()}
    slots = config["block_size"] - 1
    slot = np.arange(slots).repeat(inner["lilicorr_candidate_topk"])
    distance = slot[:, None] - slot
    bias = weights.pop("lilicorr.relative_slot_bias")[:, distance + slots]
    weights["lilicorr.attention_bias.bias"] = bias + weights.pop("lilicorr.same_slot_bias")[:, None, None] * (
        distance == 0
    )
    tensors = {
        _lilicorr_name(name, config["num_hidden_layers"], inner["lilicorr_num_layers"]): gguf_blocks.plain(
            values.squeeze()
        )
        for name, values in weights.items()
    }
    keys = {
        "block_count": config["num_hidden_layers"],
        "block_size": config["block_size"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config["head_dim"],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.sliding_window": config["sliding_window"],
        "attention.causal": False,
        "rope.freq_base": config["rope_theta"],
        "target_layers": [block + 1 for block in inner["target_layer_ids"]],
        "conv_kernel_size": inner["conv_kernel_size"],
        "conv_group_size": inner["conv_group_size"],
    }
    metadata = {"general.architecture": "dflash", "tokenizer.ggml.mask_token_id": inner["mask_token_id"]}
    metadata |= {f"dflash.{key}": value for key, value in keys.items()}
    for key in ("hidden_size", "candidate_topk", "num_heads", "num_layers", "factor_dim", "vector_eps", "logit_scale"):
        metadata[f"lilicorr.{key}"] = inner[f"lilicorr_{key}"]
    metadata["lilicorr.mlp_hidden_size"] = int(inner["lilicorr_mlp_ratio"] * inner["lilicorr_hidden_size"])
    return gguf_writer.write(path, metadata | (changes or {}), tensors)[0]
