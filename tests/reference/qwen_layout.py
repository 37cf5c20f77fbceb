"""The tensors and JSON files of Qwen3 and of Qwen3.5-MoE, as they are published in BF16, without a vision tower."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reference.layout import LOGIT_RMS
from reference.tensors import TensorList
from reference.vocabulary import FIRST_WORD, NAMED_TOKENS, tokenizer_json

Json = dict[str, Any]

MIXER_RMS = 0.7  # of what one block adds to embeddings of 1
SWIGLU_RMS = 0.6  # of silu(x) y, for unit normals
DELTA_DIM = 128


@dataclass(frozen=True)
class QwenGeometry:
    """With experts it is a Qwen3.5-MoE, in which three layers of four are delta nets, and has an MTP head."""

    vocab: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    width: int  # of the MLP, or of each expert
    context: int
    shards: int
    experts: int = 0
    top_k: int = 0
    key_heads: int = 0
    value_heads: int = 0

    def is_delta(self, layer: int) -> bool:
        return self.experts > 0 and layer % 4 != 3


QWEN3_8B = QwenGeometry(151936, 4096, 36, 32, 8, 128, 12288, context=40960, shards=8)
QWEN35_35B = QwenGeometry(
    248320, 2048, 40, 16, 2, 256, 512, 262144, 14, experts=256, top_k=8, key_heads=16, value_heads=32
)
_TOY: Json = {"vocab": 1499, "hidden": 128, "heads": 2, "kv_heads": 1, "width": 64, "shards": 2}
KINDS = {
    "qwen3-8b": QWEN3_8B,
    "qwen3.5-35b-a3b": QWEN35_35B,
    "toy-qwen3": replace(QWEN3_8B, **_TOY, layers=2),
    "toy-qwen3.5": replace(QWEN35_35B, **_TOY, layers=4, experts=8, top_k=2, key_heads=1, value_heads=2),
}


class QwenLayout(TensorList):
    def __init__(self, geometry: QwenGeometry, rng: np.random.Generator) -> None:
        super().__init__(rng)
        g = self._geometry = geometry
        body = "model.language_model" if g.experts else "model"
        self._normal(f"{body}.embed_tokens.weight", (g.vocab, g.hidden), 1)
        for index in range(g.layers):
            self._layer(f"{body}.layers.{index}", g.is_delta(index))
        self.sections.append([])
        self._norm(f"{body}.norm", g.hidden)
        self._linear("lm_head", "BF16", g.vocab, g.hidden, LOGIT_RMS, FIRST_WORD)
        if g.experts:
            self._layer("mtp.layers.0", False)
            self._linear("mtp.fc", "BF16", g.hidden, 2 * g.hidden, 1)
            for norm in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"):
                self._norm(f"mtp.{norm}", g.hidden)

    def _norm(self, module: str, size: int, factor: float = 1) -> None:
        """Qwen3.5 stores a gain less one."""
        self._given(f"{module}.weight", factor * self._rng.uniform(0.5, 1.4, size) - bool(self._geometry.experts))

    def _layer(self, layer: str, is_delta: bool) -> None:
        self.sections.append([])
        for norm in ("input_layernorm", "post_attention_layernorm"):
            self._norm(f"{layer}.{norm}", self._geometry.hidden)
        if is_delta:
            self._delta_net(f"{layer}.linear_attn")
        else:
            self._attention(f"{layer}.self_attn")
        if self._geometry.experts:
            self._experts(f"{layer}.mlp")
        else:
            self._gated_mlp(f"{layer}.mlp")

    def _attention(self, mixer: str) -> None:
        g = self._geometry
        width = g.heads * g.head_dim
        self._linear(f"{mixer}.q_proj", "BF16", 2 * width if g.experts else width, g.hidden, 1)
        for name in "kv":
            self._linear(f"{mixer}.{name}_proj", "BF16", g.kv_heads * g.head_dim, g.hidden, 1)
        self._linear(f"{mixer}.o_proj", "BF16", g.hidden, width, 1.5 * MIXER_RMS)
        self._norm(f"{mixer}.q_norm", g.head_dim, 2)
        self._norm(f"{mixer}.k_norm", g.head_dim)

    def _delta_net(self, mixer: str) -> None:
        g = self._geometry
        width = g.value_heads * DELTA_DIM
        channels = 2 * g.key_heads * DELTA_DIM + width
        for name, rows in {"qkv": channels, "z": width, "a": g.value_heads, "b": g.value_heads}.items():
            self._linear(f"{mixer}.in_proj_{name}", "BF16", rows, g.hidden, 1)
        self._normal(f"{mixer}.conv1d.weight", (channels, 1, 4), 0.5)
        self._given(f"{mixer}.dt_bias", self._rng.uniform(-5, -1, g.value_heads))
        self._given(f"{mixer}.A_log", self._rng.uniform(-2, 1, g.value_heads), "F32")
        self._gain(f"{mixer}.norm.weight", DELTA_DIM)
        self._linear(f"{mixer}.out_proj", "BF16", g.hidden, width, MIXER_RMS / SWIGLU_RMS)

    def _gated_mlp(self, module: str) -> None:
        g = self._geometry
        for name in ("gate", "up"):
            self._linear(f"{module}.{name}_proj", "BF16", g.width, g.hidden, 1)
        self._linear(f"{module}.down_proj", "BF16", g.hidden, g.width, MIXER_RMS / SWIGLU_RMS)

    def _experts(self, module: str) -> None:
        g = self._geometry
        self._linear(f"{module}.gate", "BF16", g.experts, g.hidden, 1)
        self._normal(f"{module}.experts.gate_up_proj", (g.experts, 2 * g.width, g.hidden), g.hidden**-0.5)
        down_rms = MIXER_RMS / SWIGLU_RMS * math.sqrt(g.top_k / 2 / g.width)
        self._normal(f"{module}.experts.down_proj", (g.experts, g.hidden, g.width), down_rms)
        self._gated_mlp(f"{module}.shared_expert")
        self._linear(f"{module}.shared_expert_gate", "BF16", 1, g.hidden, 1)


def _config(g: QwenGeometry) -> Json:
    text = {
        "vocab_size": g.vocab,
        "hidden_size": g.hidden,
        "num_hidden_layers": g.layers,
        "num_attention_heads": g.heads,
        "num_key_value_heads": g.kv_heads,
        "head_dim": g.head_dim,
        "max_position_embeddings": g.context,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "dtype": "bfloat16",
    }
    if not g.experts:
        dense = {"intermediate_size": g.width, "rope_theta": 1e6, "rope_scaling": None, "tie_word_embeddings": False}
        return {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3", **text, **dense}
    rope = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    text |= {
        "model_type": "qwen3_5_moe_text",
        "layer_types": ["linear_attention" if g.is_delta(index) else "full_attention" for index in range(g.layers)],
        "attn_output_gate": True,
        "rope_parameters": rope | {"mrope_section": [11, 11, 10], "mrope_interleaved": True},
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": DELTA_DIM,
        "linear_value_head_dim": DELTA_DIM,
        "linear_num_key_heads": g.key_heads,
        "linear_num_value_heads": g.value_heads,
        "mamba_ssm_dtype": "float32",
        "num_experts": g.experts,
        "num_experts_per_tok": g.top_k,
        "moe_intermediate_size": g.width,
        "shared_expert_intermediate_size": g.width,
        "mtp_num_hidden_layers": 1,
    }
    return {
        "architectures": ["Qwen3_5MoeForConditionalGeneration"],
        "model_type": "qwen3_5_moe",
        "tie_word_embeddings": False,
        "text_config": text,
        "vision_config": {"depth": 1, "out_hidden_size": g.hidden, "deepstack_visual_indexes": []},
    }


def json_files(geometry: QwenGeometry) -> dict[str, Json]:
    """By file name. The vocabulary is that of the other stand-ins."""
    return {
        "config.json": _config(geometry),
        "generation_config.json": {"do_sample": True, "eos_token_id": [11, 2], "temperature": 1.0, "top_p": 0.95},
        "tokenizer.json": tokenizer_json(geometry.vocab),
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": NAMED_TOKENS[11]},
    }
