"""The blocks' options, wired as published families have them, against transformers."""

import pytest
from transformers import Gemma2Config, Qwen2MoeConfig, Qwen3NextConfig

from reference.parity import assert_within_bounds, compare
from reference.probe import mixed_script
from reference.toys import VOCAB, ToyOracle, save_toy

SIZES = {
    "vocab_size": VOCAB,
    "hidden_size": 200,
    "intermediate_size": 328,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "tie_word_embeddings": False,
}


def qwen2_moe(normalize):
    config = Qwen2MoeConfig(
        **SIZES,
        head_dim=128,
        num_experts=12,
        num_experts_per_tok=3,
        moe_intermediate_size=136,
        shared_expert_intermediate_size=264,
        norm_topk_prob=normalize,
    )
    return config, {"q_proj.weight": 2}


# A config, and the factors on its weights that give the scores a variance of 4 and the embedding one of 1.
TOYS = {
    "qwen2_moe": qwen2_moe(False),
    "qwen2_moe_normalized": qwen2_moe(True),
    "qwen3_next": (
        Qwen3NextConfig(
            **SIZES,
            head_dim=256,
            partial_rotary_factor=0.25,
            layer_types=["full_attention"] * 2,
            mlp_only_layers=[0, 1],
        ),
        {"q_norm.weight": 2},
    ),
    "gemma2": (
        Gemma2Config(
            **SIZES,
            head_dim=64,
            query_pre_attn_scalar=144,
            sliding_window=75,
            attn_logit_softcapping=None,
            final_logit_softcapping=4.0,
        ),
        {"q_proj.weight": 3, "embed_tokens.weight": SIZES["hidden_size"] ** -0.5},
    ),
}


@pytest.mark.parametrize("toy", TOYS)
def test_toy_matches_transformers(build_dir, tmp_path, toy, target):
    save_toy(tmp_path, *TOYS[toy])
    script, stream = mixed_script(VOCAB)
    trace = script.run(build_dir, tmp_path, target, trace=True, plugins="tests/families").trace(stream)
    oracle = ToyOracle(tmp_path, trace)
    assert_within_bounds(compare(trace, oracle, target) + oracle.compare_routing(target))
