"""Toy Llamas, as safetensors and as GGUF: block by block against transformers, and what is refused."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from reference import gguf_blocks, gguf_writer, llama_standin
from reference.oracle import LlamaOracle
from reference.parity import assert_within_bounds, compare
from reference.probe import Script, Window, mixed_script
from reference.server import Server


def assert_matches(build_dir, model, folder, target):
    script, stream = mixed_script(llama_standin.VOCAB)
    trace = script.run(build_dir, model, target, trace=True).trace(stream)
    assert_within_bounds(compare(trace, LlamaOracle(folder), target))


def plan(build_dir, model, status):
    command = [build_dir / "bin/tf-host", "plan", "--target", "cpu", "--model", model]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def changed_copy(source, folder, settings, without=()):
    shutil.copytree(source, folder)
    config = json.loads((folder / "config.json").read_text()) | settings
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in config if key not in without}))
    return folder


@pytest.fixture
def write_gguf(toy_llama, tmp_path):
    def write(kind, keys=(), more=()):
        metadata, tensors = llama_standin.as_gguf(toy_llama(kind))
        return gguf_writer.write(tmp_path / "toy.gguf", metadata | dict(keys), tensors | dict(more))[0]

    return write


@pytest.mark.parametrize("kind", llama_standin.KINDS)
def test_safetensors_match_transformers(build_dir, toy_llama, kind, target):
    assert_matches(build_dir, toy_llama(kind), toy_llama(kind), target)
    assert "does not know" not in plan(build_dir, toy_llama(kind), 0)


@pytest.mark.parametrize("kind", ["plain", "linear-biased", "llama3-tied", "mistral-window"])
def test_a_gguf_matches_transformers(build_dir, toy_llama, write_gguf, kind, target):
    file = write_gguf(kind)
    assert_matches(build_dir, file, toy_llama(kind), target)
    assert "does not know" not in plan(build_dir, file, 0)


def test_an_older_config_keeps_the_scaling_apart(build_dir, toy_llama, tmp_path):
    older = {"rope_theta": 50000.0, "rope_scaling": {"type": "linear", "factor": 4.0}}
    folder = changed_copy(toy_llama("linear-biased"), tmp_path / "older", older, without=["rope_parameters"])
    assert_matches(build_dir, folder, toy_llama("linear-biased"), "cpu")


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("linear-biased", {"scaling.type": None, "scaling.factor": None, "scale_linear": 4.0}),
        ("plain", {"scaling.type": "none", "scaling.factor": 4.0}),
        ("plain", {"scaling.factor": 0.0}),
    ],
)
def test_a_gguf_has_other_ways_to_give_its_scaling(build_dir, toy_llama, write_gguf, kind, keys):
    file = write_gguf(kind, {f"llama.rope.{key}": value for key, value in keys.items()})
    assert_matches(build_dir, file, toy_llama(kind), "cpu")


def test_mistrals_window_is_4096_if_absent_and_off_if_null(build_dir, toy_llama, tmp_path):
    script = Script(lanes=1, context=4224)
    stream = script.open(0)
    script.prompt(stream, [1300 + i % 97 for i in range(4100)], [128] * 33)
    script.round(Window(stream, [1300]))
    folders = [
        changed_copy(toy_llama("mistral"), tmp_path / "absent", {}, without=["sliding_window"]),
        changed_copy(toy_llama("mistral"), tmp_path / "given", {"sliding_window": 4096}),
        changed_copy(toy_llama("mistral"), tmp_path / "null", {}),
    ]
    absent, given, null = (script.run(build_dir, folder, "cpu").kept(stream, "logits") for folder in folders)
    np.testing.assert_array_equal(absent, given)
    assert not np.array_equal(null, given)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mlp_bias": True}, "mlp_bias is true, but only false"),
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu", but the supported kinds'),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, 'rope_scaling.type is "dynamic"'),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 2}}, 'rope_parameters.rope_type is "yarn"'),
        ({"partial_rotary_factor": 0.5}, "config.json: partial_rotary_factor is 0.5"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "rope_parameters.partial_rotary_factor is 0.5"),
        ({"rope_interleaved": True}, "rope_interleaved is true"),
        ({"is_causal": False}, "is_causal is false"),
        ({"model_type": "mistral", "layer_types": ["sliding_attention", "full_attention"]}, "layer_types is a list"),
        ({"attention_bias": True}, "tensor model.layers.0.self_attn.q_proj.bias is missing"),
        ({"num_key_value_heads": 3}, "num_attention_heads is 4, but must be a multiple"),
        ({"model_type": "mixtral"}, 'it is a model of architecture "mixtral"'),
    ],
)
def test_a_setting_that_would_not_be_computed_is_refused(build_dir, toy_llama, tmp_path, settings, message):
    assert message in plan(build_dir, changed_copy(toy_llama("plain"), tmp_path / "changed", settings), 1)


@pytest.mark.parametrize(
    "tensor",
    [
        "model.layers.1.self_attn.v_proj.bias",
        "model.layers.1.self_attn.q_norm.weight",
        "model.layers.1.mlp.down_proj.bias",
        "model.layers.0.input_layernorm.bias",
        "lm_head.bias",
        "score.weight",
    ],
)
def test_a_tensor_that_would_not_be_computed_is_refused(build_dir, toy_llama, tmp_path, tensor):
    weights = changed_copy(toy_llama("llama3-tied"), tmp_path / "changed", {}) / "model.safetensors"
    save_file(load_file(toy_llama("llama3-tied") / weights.name) | {tensor: torch.ones(200)}, weights)
    assert f"tensor {tensor}: " in plan(build_dir, weights.parent, 1)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("expert_count", 8, "is 8, but only 0 is supported: a mixture of experts"),
        ("rope.scaling.type", "yarn", 'is "yarn", but the supported kinds'),
        ("rope.scaling.attn_factor", 1.5, "is 1.5, but only 1"),
        ("rope.dimension_count", 32, "is 32, but only 64"),
        ("attention.value_length", 32, "is 32, but only 64"),
        ("attention.causal", False, "is false"),
        ("attention.scale", 0.5, "is 0.5"),
        ("attention.sliding_window_pattern", 4, "is 4"),
        ("block_count", None, "is missing"),
    ],
)
def test_a_gguf_key_that_would_not_be_computed_is_refused(build_dir, write_gguf, key, value, message):
    assert f"llama.{key} {message}" in plan(build_dir, write_gguf("plain", {f"llama.{key}": value}), 1)


@pytest.mark.parametrize(
    "tensor", ["blk.1.ffn_gate_inp.weight", "blk.0.ffn_up.bias", "blk.0.attn_k_norm.weight", "rope_factors_long.weight"]
)
def test_a_gguf_tensor_that_would_not_be_computed_is_refused(build_dir, write_gguf, tensor):
    file = write_gguf("plain", more={tensor: gguf_blocks.plain(np.ones(32))})
    assert f"tensor {tensor}: " in plan(build_dir, file, 1)


def test_rope_divisors_must_be_above_zero(build_dir, write_gguf):
    file = write_gguf("plain", more={"rope_freqs.weight": gguf_blocks.plain(np.zeros(32))})
    server = Server(build_dir, "--model", file, "--target", "cpu")
    with pytest.raises(RuntimeError, match=r"rope_freqs\.weight has a value that is not above 0"), server:
        pass
