"""Toy Qwens written by transformers, the GGUFs that llama.cpp's converter would make of them, and their MTP head."""

import copy
import json
import re
import shutil
from pathlib import Path
from typing import Any
from unittest import mock

import gguf
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoConfig

from reference import gguf_blocks, gguf_writer
from reference.gguf_blocks import Stored
from reference.gguf_writer import Json
from reference.standin import CHAT_TEMPLATE
from reference.toys import VOCAB, load_toy, random_toy
from reference.vocabulary import tokenizer_json

_ROPE: Json = {"rope_type": "default", "rope_theta": 50000.0}
_YARN = _ROPE | {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}
_SECTIONS: Json = {"mrope_section": [12, 10, 10]}
_SIZES: Json = {
    "vocab_size": VOCAB,
    "hidden_size": 256,
    "intermediate_size": 328,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32768,
    "rope_parameters": _ROPE,
}
_EXPERTS: Json = {"num_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 128}
_HYBRID: Json = {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
_TOWER: Json = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 1, "out_hidden_size": 256}

# A model type, and its text's settings.
KINDS: dict[str, tuple[str, Json]] = {
    "qwen2": ("qwen2", {}),
    "qwen2-window": ("qwen2", {"use_sliding_window": True, "sliding_window": 100, "max_window_layers": 1}),
    "qwen2.5-vl": ("qwen2_5_vl", {"rope_parameters": _ROPE | _SECTIONS}),
    "qwen3": ("qwen3", {"rope_parameters": _YARN, "tie_word_embeddings": True}),
    "qwen3-moe": ("qwen3_moe", _EXPERTS | {"norm_topk_prob": True}),
    "qwen3-moe-mixed": ("qwen3_moe", _EXPERTS | {"mlp_only_layers": [0], "attention_bias": True}),
    "qwen3-vl-moe": ("qwen3_vl_moe", _EXPERTS | {"rope_parameters": _ROPE | _SECTIONS, "moe_intermediate_size": 136}),
    "qwen3.5": ("qwen3_5_text", _HYBRID | {"rope_parameters": _YARN, "linear_num_value_heads": 6}),
    "qwen3.5-moe": ("qwen3_5_moe", _HYBRID | _EXPERTS | {"shared_expert_intermediate_size": 136}),
}
_WRAPPERS = {"qwen2_5_vl", "qwen3_vl_moe", "qwen3_5_moe"}
GGUF_ARCHITECTURES = {
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3-moe": "qwen3moe",
    "qwen3.5": "qwen35",
    "qwen3.5-moe": "qwen35moe",
}
_MTP_NAMES = {
    "fc": "eh_proj",
    "pre_fc_norm_embedding": "enorm",
    "pre_fc_norm_hidden": "hnorm",
    "norm": "shared_head_norm",
}


def write(kind: str, folder: Path) -> Path:
    """Each has its experts as that family was published. A Qwen3.5 gets an MTP head, which transformers ignores."""
    model_type, own = KINDS[kind]
    text = copy.deepcopy(_SIZES | own)
    settings = {"text_config": text, "vision_config": dict(_TOWER)} if model_type in _WRAPPERS else text
    # Scores have a variance of 4, with YaRN's magnitude too.
    scores = 2 / (1 + 0.1 * np.log(text["rope_parameters"].get("factor", 1))) ** 2
    model = random_toy(
        AutoConfig.for_model(model_type, **settings), {"q_proj.weight" if "qwen2" in kind else "q_norm.weight": scores}
    )
    for name, weights in model.named_parameters():
        if name.endswith("dt_bias"):  # memories of a few tokens to a few hundred
            weights.copy_(torch.linspace(-6, -2, len(weights)))
    model.bfloat16().save_pretrained(folder, save_original_format=kind not in ("qwen3.5-moe", "qwen3-vl-moe"))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer_json(VOCAB)))
    shutil.copy(CHAT_TEMPLATE, folder)

    file = folder / "model.safetensors"
    tensors = load_file(file)
    if kind.startswith("qwen3.5"):
        tensors |= _mtp_tensors(tensors)
    if kind == "qwen3-vl-moe":
        tensors |= {name: values.mT.contiguous() for name, values in tensors.items() if ".experts." in name}
    save_file(tensors, file, {"format": "pt"})
    return folder


def _mtp_tensors(model: dict[str, Tensor]) -> dict[str, Tensor]:
    """Its layer is the model's attention layer, with each tensor's values in reverse."""
    hidden = _SIZES["hidden_size"]
    head = {f"mtp.{name}.weight": torch.empty(hidden).uniform_(-0.5, 0.4) for name in _MTP_NAMES}
    head["mtp.fc.weight"] = torch.randn(hidden, 2 * hidden) / (2 * hidden) ** 0.5
    for name, values in model.items():
        if "layers.1." in name:
            head["mtp.layers.0." + name.split("layers.1.")[1]] = values.flatten().flip(0).view_as(values)
    return {name: values.bfloat16() for name, values in head.items()}


def _mtp_weights(folder: Path) -> dict[str, Tensor]:
    tensors = load_file(folder / "model.safetensors")
    return {name.removeprefix("mtp."): values.float() for name, values in tensors.items() if name.startswith("mtp.")}


def _metadata(config: Any, has_mtp: bool) -> Json:
    rope = config.rope_parameters
    head_dim = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
    keys = {
        "block_count": config.num_hidden_layers + has_mtp,
        "nextn_predict_layers": 1 if has_mtp else None,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": getattr(config, "intermediate_size", None),
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": head_dim,
        "attention.value_length": head_dim,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "rope.freq_base": rope["rope_theta"],
        "rope.scaling.type": "yarn" if "factor" in rope else None,
        "rope.scaling.factor": rope.get("factor"),
        "rope.scaling.original_context_length": rope.get("original_max_position_embeddings"),
        "expert_count": getattr(config, "num_experts", None),
        "expert_used_count": getattr(config, "num_experts_per_tok", None),
        "expert_feed_forward_length": getattr(config, "moe_intermediate_size", None),
        "expert_shared_feed_forward_length": getattr(config, "shared_expert_intermediate_size", None),
    }
    if "qwen3_5" not in config.model_type:
        return keys
    return keys | {
        "rope.dimension_count": head_dim // 4,
        "rope.dimension_sections": [11, 11, 10, 0],
        "full_attention_interval": 2,
        "ssm.conv_kernel": config.linear_conv_kernel_dim,
        "ssm.state_size": config.linear_key_head_dim,
        "ssm.group_count": config.linear_num_key_heads,
        "ssm.time_step_rank": config.linear_num_value_heads,
        "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
    }


def _converted(name: str, values: np.ndarray, config: Any) -> np.ndarray:
    """A Qwen3.5's tensor. Its value heads are dealt out so that they take the key heads in turn."""
    if "linear_attn" not in name:
        return values + 1 if "norm" in name else values.squeeze()
    if name.endswith("norm.weight"):
        return values
    values = -np.exp(values) if name.endswith("A_log") else values.squeeze()
    axis = int("out_proj" in name)
    unmoved = 2 * config.linear_num_key_heads * config.linear_key_head_dim if re.search("qkv|conv1d", name) else 0
    order = np.arange(values.shape[axis])
    heads = order[unmoved:].reshape(
        config.linear_num_key_heads, config.linear_num_value_heads // config.linear_num_key_heads, -1
    )
    return values.take(np.concatenate([order[:unmoved], heads.swapaxes(0, 1).ravel()]), axis)


def as_gguf(kind: str, folder: Path, mtp: bool = True, fused: bool = False) -> tuple[Json, dict[str, Stored]]:
    """The metadata, with the other stand-ins' tokenizer keys, and the tensors. `fused` keeps gates with `up` rows."""
    model = load_toy(folder)
    config, architecture = model.config.get_text_config(), GGUF_ARCHITECTURES[kind]
    last = config.num_hidden_layers
    table = gguf.get_tensor_name_map(
        next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture), last + 1
    )
    sources = {
        name.replace("language_model.", ""): values for name, values in model.named_parameters() if "visual" not in name
    }
    head = _mtp_weights(folder) if mtp else {}
    sources |= {name.replace("layers.0", f"model.layers.{last}"): values for name, values in head.items()}

    tensors = {}
    for name, weights in sources.items():
        values = _converted(name, weights.numpy(), config) if kind.startswith("qwen3.5") else weights.numpy()
        parts = {name: values}
        if name.endswith("gate_up_proj") and not fused:
            parts = dict(
                zip((name.replace("gate_up", half) for half in ("gate", "up")), np.split(values, 2, 1), strict=True)
            )
        for part, own in parts.items():
            key = re.sub("_proj$", "_proj.weight", part).replace("dt_bias", "dt_proj.bias")
            in_head = _MTP_NAMES.get(part.removesuffix(".weight"))
            converted = f"blk.{last}.nextn.{in_head}.weight" if in_head else table.get_name(key, (".weight", ".bias"))
            assert converted, part
            tensors[converted] = gguf_blocks.plain(own)
    keys = {f"{architecture}.{key}": value for key, value in _metadata(config, bool(head)).items()}
    return {"general.architecture": architecture} | keys | gguf_writer.tokenizer_metadata(
        tokenizer_json(VOCAB)
    ), tensors


class QwenMtp:
    """As reference.mtp.Mtp, for a Qwen3.5-MoE, from transformers' own norms and layer."""

    def __init__(self, folder: Path) -> None:
        self.device = "cpu"
        self.config = {"n_group": 1, "topk_group": 1}
        self.weights = _mtp_weights(folder)
        self._whole = load_toy(folder)
        self._body = self._whole.get_decoder()
        self._layer = self._like(self._body.layers[1], "layers.0.")

    def target_rows(self, x: Tensor) -> Tensor:
        return self._body.norm(x)

    def own_rows(self, x: Tensor) -> Tensor:
        return self._like(self._body.norm, "norm.")(x)

    def inputs(self, rows: Tensor, following: list[int]) -> Tensor:
        embedded = self._like(self._body.norm, "pre_fc_norm_embedding.")(self._body.embed_tokens.weight[following])
        hidden = self._like(self._body.norm, "pre_fc_norm_hidden.")(rows)
        return torch.cat([embedded.double(), hidden], 1) @ self.weights["fc.weight"].double().T

    def attention(self, inputs: Tensor) -> Tensor:
        x = self._layer.input_layernorm(inputs.float())[None]
        angles = self._body.rotary_emb(x, torch.arange(len(inputs)).expand(3, 1, -1))
        return self._layer.self_attn(x, angles, None)[0][0, -1:].double()

    def routing(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """A softmax keeps the logits' order. As scores they get the slope that the bound gives a sigmoid."""
        logits = self._layer.mlp.gate(self._layer.post_attention_layernorm(x.float()))[0]
        return logits, logits / 4

    def moe(self, x: Tensor, experts: list[int]) -> Tensor:
        with mock.patch("torch.topk", lambda scores, *_, **__: (scores[:, experts], torch.tensor([experts]))):
            return self._layer.mlp(self._layer.post_attention_layernorm(x.float())[None])[0].double()

    def logits(self, rows: Tensor) -> Tensor:
        return self._whole.lm_head(rows.float()).double()

    def _like(self, module: Any, prefix: str) -> Any:
        own = copy.deepcopy(module)
        own.load_state_dict(
            {name.removeprefix(prefix): values for name, values in self.weights.items() if name.startswith(prefix)}
        )
        return own
