"""Writes GGUF files with the `gguf` package, with the keys that llama.cpp's converter gives a Nemotron-H."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from reference.geometry import Geometry
from reference.gguf_blocks import Stored

Json = dict[str, Any]

_MTP_NAMES = {
    "0.enorm.weight": "nextn.enorm.weight",
    "0.hnorm.weight": "nextn.hnorm.weight",
    "0.eh_proj.weight": "nextn.eh_proj.weight",
    "1.norm.weight": "post_attention_norm.weight",
    "1.final_layernorm.weight": "nextn.shared_head_norm.weight",
}


def model_metadata(g: Geometry) -> Json:
    """An MTP head is one more block, which counts as both attention and MoE."""
    widths = {index: g.mlp_width for index, letter in enumerate(g.pattern) if letter == "-"}
    widths |= {index: width for index, (_, width) in g.experts_by_block().items()}
    feed_forward = [widths.get(index, 0) for index in range(len(g.pattern))]
    kv_heads = [g.kv_heads * (letter == "*") for letter in g.pattern]
    keys: Json = {
        "block_count": len(g.pattern) + g.mtp,
        "context_length": g.context,
        "embedding_length": g.hidden,
        "vocab_size": g.vocab,
        "feed_forward_length": [*feed_forward, g.experts[-1][1]] if g.mtp else feed_forward,
        "attention.head_count": g.heads,
        "attention.head_count_kv": [*kv_heads, g.kv_heads] if g.mtp else kv_heads,
        "attention.key_length": g.head_dim,
        "attention.value_length": g.head_dim,
        "attention.layer_norm_epsilon": 1e-5,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "ssm.conv_kernel": g.conv_kernel,
        "ssm.state_size": g.state_size,
        "ssm.group_count": g.mamba_groups,
        "ssm.inner_size": g.mamba_heads * g.mamba_head_dim,
        "ssm.time_step_rank": g.mamba_heads,
        "nextn_predict_layers": 1 if g.mtp else None,
    }
    if g.experts:
        keys |= {
            "expert_count": max(count for count, _ in g.experts),
            "expert_used_count": [g.top_k * (letter == "E") for letter in g.pattern] if g.puzzle else g.top_k,
            "expert_feed_forward_length": feed_forward if g.puzzle else g.experts[0][1],
            "expert_shared_feed_forward_length": g.shared_width,
            "expert_shared_count": 1,
            "expert_weights_norm": True,
            "expert_weights_scale": g.routed_scale,
            "expert_group_count": g.expert_groups,
            "expert_group_used_count": g.kept_groups,
            "moe_latent_size": g.latent,
        }
    architecture = "nemotron_h_moe" if g.experts else "nemotron_h"
    return {"general.architecture": architecture} | {f"{architecture}.{key}": value for key, value in keys.items()}


def tokenizer_metadata(tokenizer: Json) -> Json:
    """From a tokenizer.json in Nemotron's layout."""
    vocabulary = tokenizer["model"]["vocab"]
    types = [int(gguf.TokenType.NORMAL)] * len(vocabulary)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = int(gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED)
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "tekken",
        "tokenizer.ggml.tokens": sorted(vocabulary, key=vocabulary.get),
        "tokenizer.ggml.token_type": types,
        "tokenizer.ggml.merges": [" ".join(merge) for merge in tokenizer["model"]["merges"]],
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.ggml.add_bos_token": False,
    }


def tensor_sources(names: list[str], geometry: Geometry) -> dict[str, list[str]]:
    """The tensors that go into each GGUF tensor. The package's own table gives the names, but for the MTP head's."""
    extra = len(geometry.pattern)
    table = gguf.get_tensor_name_map(gguf.MODEL_ARCH["NEMOTRON_H_MOE" if geometry.experts else "NEMOTRON_H"], extra + 1)
    sources: dict[str, list[str]] = {}
    for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(4), name)):
        if own := _MTP_NAMES.get(name.removeprefix("mtp.layers.")):
            sources[f"blk.{extra}.{own}"] = [name]
            continue
        key = re.sub(r"^mtp\.layers\.\d", f"backbone.layers.{extra}", name)
        key = re.sub(r"backbone(\.layers\.\d+)\.mixer\.experts\.\d+", r"model\1.mlp.experts", key)
        converted = table.get_name(re.sub("_bias$", ".bias", key), try_suffixes=(".weight", ".bias"))
        assert converted, name
        sources.setdefault(converted, []).append(name)
    return sources


def as_converted(name: str, values: np.ndarray, geometry: Geometry) -> np.ndarray:
    if name.endswith("ssm_a"):
        return -np.exp(values)[:, None]
    if name.endswith("ssm_d"):
        return values[:, None]
    if name.endswith("ssm_norm.weight"):
        return values.reshape(geometry.mamba_groups, -1)
    return values[:, 0] if name.endswith("ssm_conv1d.weight") else values


def begin(path: Path, metadata: Json, **splitting: int) -> gguf.GGUFWriter:
    """Leaves out keys whose value is None."""
    writer = gguf.GGUFWriter(path, metadata["general.architecture"], **splitting)
    for key, value in metadata.items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        elif key != "general.architecture" and value is not None:
            unsigned = type(value) is int and value >= 0
            writer.add_key_value(
                key, value, gguf.GGUFValueType.UINT32 if unsigned else gguf.GGUFValueType.get_type(value)
            )
    return writer


def write(path: Path, metadata: Json, tensors: Mapping[str, Stored], tensors_per_part: int = 0) -> list[Path]:
    """Returns the parts."""
    writer = begin(path, metadata, split_max_tensors=tensors_per_part)
    for name, stored in tensors.items():
        writer.add_tensor(name, stored.data, raw_dtype=gguf.GGMLQuantizationType[stored.type])
        if stored.scale is not None:
            writer.add_tensor(name.removesuffix("weight") + "scale", stored.scale)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return list(writer.format_shard_names(path))
