"""Toy Llamas written by transformers, and any Llama's folder as llama.cpp's converter would make it a GGUF."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM

from reference import gguf_blocks, gguf_writer
from reference.gguf_blocks import Stored
from reference.gguf_writer import Json
from reference.vocabulary import tokenizer_json

VOCAB = 1499
LINEAR = {"rope_type": "linear", "rope_theta": 50000.0, "factor": 4.0}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 50000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 256,
}
KINDS: dict[str, Json] = {
    "plain": {},
    "linear-biased": {"rope_parameters": LINEAR, "attention_bias": True},
    "llama3-tied": {"rope_parameters": LLAMA3, "tie_word_embeddings": True},
    "gelu": {"hidden_act": "gelu_pytorch_tanh"},
    "mistral-window": {"model_type": "mistral", "sliding_window": 100},
    "mistral": {"model_type": "mistral", "sliding_window": None},
}


def write(kind: str, folder: Path, vocab: int = VOCAB) -> Path:
    """Scaled as the Bolt stand-ins are, which the bounds assume."""
    sizes = {
        "model_type": "llama",
        "vocab_size": vocab,
        "hidden_size": 200,
        "intermediate_size": 328,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 64,
        "rope_parameters": {"rope_type": "default", "rope_theta": 50000.0},
    }
    torch.manual_seed(0)
    auto: Any = AutoModelForCausalLM
    model = auto.from_config(AutoConfig.for_model(**sizes | KINDS[kind])).requires_grad_(False)
    for name, weights in model.named_parameters():
        if name.endswith(".bias"):
            weights.normal_(std=0.25)
        elif weights.ndim == 1:
            weights.uniform_(0.5, 1.4)
        elif "embed_tokens" in name:
            weights.normal_()
        else:
            weights.normal_(std=(2 if "q_proj" in name else 1) * weights.shape[1] ** -0.5)
    model.bfloat16().save_pretrained(folder)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer_json(vocab)))
    return folder


def _metadata(config: Any) -> Json:
    rope = config.rope_parameters
    linear = rope["rope_type"] == "linear"
    keys = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "vocab_size": config.vocab_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": config.head_dim,
        "attention.value_length": config.head_dim,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "attention.sliding_window": getattr(config, "sliding_window", None),
        "rope.dimension_count": config.head_dim,
        "rope.freq_base": float(rope["rope_theta"]),
        "rope.scaling.type": "linear" if linear else None,
        "rope.scaling.factor": rope["factor"] if linear else None,
    }
    return {"general.architecture": "llama"} | {f"llama.{key}": value for key, value in keys.items()}


def as_gguf(folder: Path, matrix_type: str = "BF16") -> tuple[Json, dict[str, Stored]]:
    """The metadata, with the vocabulary but Nemotron's other tokenizer keys, and the tensors."""
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    config = model.config
    table = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    tensors = {}
    for name, weights in model.requires_grad_(False).named_parameters():
        values = weights.numpy()
        if "q_proj" in name or "k_proj" in name:  # each head's two halves are interleaved
            values = values.reshape(-1, 2, config.head_dim // 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
        converted = table.get_name(name, try_suffixes=(".weight", ".bias"))
        assert converted, name
        tensors[converted] = gguf_blocks.plain(values, matrix_type if values.ndim == 2 else "F32")
    if config.rope_parameters["rope_type"] == "llama3":
        unscaled = config.rope_parameters["rope_theta"] ** -(np.arange(0, config.head_dim, 2) / config.head_dim)
        tensors["rope_freqs.weight"] = gguf_blocks.plain(unscaled / model.model.rotary_emb.inv_freq.numpy())
    tokenizer = json.loads(Tokenizer.from_file(str(folder / "tokenizer.json")).to_str())
    return _metadata(config) | gguf_writer.tokenizer_metadata(tokenizer), tensors
