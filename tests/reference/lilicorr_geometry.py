"""The sizes of a LiLiCorr drafter, and its config.json."""

from dataclasses import dataclass, replace
from typing import Any

from reference.geometry import FULL, TOY, Geometry

BLOCK = 8  # rows: the pending token, then a mask for each slot
SLOTS = BLOCK - 1
CANDIDATES = 8
FEATURES = 5
CONV_GROUP = 16
MASK_TOKEN = 990
EPSILON = 1e-6
VECTOR_EPSILON = 1e-4
SCORE_SCALE = 8.0

# The modules stored as NVFP4, by the end of their names. All others are BF16.
NVFP4_MODULES = (
    "fc",
    "lm_head",
    ".mlp.gate_proj",
    ".mlp.up_proj",
    ".mlp.down_proj",
    ".attn.out_proj",
    ".token_proj",
    ".pass_hidden_proj",
    ".context_proj",
)
_UNQUANTIZED = (
    "*attention_conv* *mlp_conv* *self_attn* *norm *lilicorr.anchor_out_head *lilicorr.factor_input_proj "
    "lilicorr.feature_mlp* *lilicorr.in_head *lilicorr.out_head"
)


@dataclass(frozen=True)
class DrafterGeometry:
    """The default sizes are those of the published Bolt's drafter."""

    target: Geometry  # gives the width and the vocabulary
    taps: tuple[int, ...]  # the target's blocks whose outputs it reads
    sink: bool = True
    own_head: bool = False
    layers: int = 5
    heads: int = 32
    kv_heads: int = 2
    head_dim: int = 128
    mlp_width: int = 12288
    window: int = 1024
    rope_theta: float = 1e4
    corrector_width: int = 1024
    corrector_layers: int = 2
    corrector_heads: int = 8


BOLT = DrafterGeometry(FULL, taps=(1, 18, 35, 51, 68, 85))
SUPER = DrafterGeometry(FULL, (1, 22, 43, 64, 85), sink=False, own_head=True, kv_heads=8, window=8192, rope_theta=1e6)


def toy_with_sink(target: Geometry) -> DrafterGeometry:
    """Like Bolt's drafter: attention sinks, and the target's head."""
    return replace(
        BOLT,
        target=target,
        taps=(1, 3, len(target.pattern) - 2),
        layers=2,
        heads=4,
        head_dim=64,
        mlp_width=384,
        window=40,
        corrector_width=128,
        corrector_heads=2,
    )


def toy_with_own_head(target: Geometry) -> DrafterGeometry:
    """Like Super's drafter: no sinks, and an NVFP4 head."""
    return replace(
        SUPER,
        target=target,
        taps=(0, len(target.pattern) - 1),
        layers=3,
        heads=4,
        kv_heads=1,
        mlp_width=512,
        window=150,
        corrector_width=256,
        corrector_heads=2,
    )


KINDS = {
    "toy-sink": toy_with_sink(TOY),
    "toy-own-head": toy_with_own_head(TOY),
    "bolt": BOLT,
    "super": SUPER,
}


def config_json(g: DrafterGeometry) -> dict[str, Any]:
    unquantized = _UNQUANTIZED.split() + ([] if g.own_head else ["*lm_head"])
    return {
        "architectures": ["LiLiCorrDraftModel"],
        "model_type": "qwen3",
        "block_size": BLOCK,
        "dflash_config": {
            "mask_token_id": MASK_TOKEN,
            "target_layer_ids": list(g.taps),
            "use_swa": True,
            "swa_window_size": g.window,
            "causal": False,
            "attention_sink_bias": g.sink,
            "projector_type": "lilicorr",
            "lilicorr_enabled": True,
            "lilicorr_candidate_topk": CANDIDATES,
            "lilicorr_hidden_size": g.corrector_width,
            "lilicorr_num_layers": g.corrector_layers,
            "lilicorr_num_heads": g.corrector_heads,
            "lilicorr_mlp_ratio": 2.0,
            "lilicorr_factor_dim": g.corrector_width,
            "lilicorr_vector_eps": VECTOR_EPSILON,
            "lilicorr_logit_scale": SCORE_SCALE,
            "conv_kernel_size": 2,
            "conv_group_size": CONV_GROUP,
        },
        "hidden_size": g.target.hidden,
        "num_hidden_layers": g.layers,
        "num_attention_heads": g.heads,
        "num_key_value_heads": g.kv_heads,
        "head_dim": g.head_dim,
        "intermediate_size": g.mlp_width,
        "hidden_act": "silu",
        "rms_norm_eps": EPSILON,
        "vocab_size": g.target.vocab,
        "max_position_embeddings": g.target.context,
        "attention_bias": False,
        "rope_theta": g.rope_theta,
        "rope_scaling": None,
        "tie_word_embeddings": False,
        "torch_dtype": "bfloat16",
        # Super's drafter gives the true count, and Bolt's 0.
        "num_target_layers": len(g.target.pattern) if g.own_head else 0,
        "layer_types": ["sliding_attention"] * g.layers,
        "sliding_window": g.window,
        "attention_sink_bias": g.sink,
        "use_sliding_window": True,
        "max_window_layers": 0,
        **({"has_own_lm_head": True} if g.own_head else {}),
        "quantization_config": {
            "quant_method": "modelopt_fp4",
            "quant_algo": "W4A16_NVFP4",
            "kv_cache_quant_algo": None,
            "group_size": 16,
            "exclude_modules": unquantized,
            "ignore": unquantized,
        },
    }
