"""What the plugin makes of a checkpoint's headers, and what it refuses."""

import json
import shutil
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file

from reference import qwen_toys, standin

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}


@pytest.fixture
def plan(build_dir):
    def run(model, status=0):
        command = [
            build_dir / "bin/tf-host",
            "plan",
            "--json",
            "--target",
            "cpu",
            "--memory-gib",
            "100",
            "--model",
            model,
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        assert status != 0 or "does not know" not in done.stderr
        return json.loads(done.stdout) if status == 0 else done.stderr

    return run


@pytest.fixture
def changed(toy_qwen, tmp_path):
    def copy(kind, **settings):
        file = shutil.copytree(toy_qwen(kind), tmp_path / "changed") / "config.json"
        config = json.loads(file.read_text())
        config.get("text_config", config).update(settings)
        file.write_text(json.dumps(config))
        return file.parent

    return copy


@pytest.mark.parametrize("kind", qwen_toys.KINDS)
def test_every_tensor_is_known(plan, toy_qwen, qwen_gguf, kind):
    models = [toy_qwen(kind), *([qwen_gguf(kind)] if kind in qwen_toys.GGUF_ARCHITECTURES else [])]
    for report in map(plan, models):
        assert (report["drafter"] is not None) == kind.startswith("qwen3.5")


@pytest.mark.parametrize(("kind", "billions"), [("qwen3-8b", 8.19), ("qwen3.5-35b-a3b", 35.5)])
def test_the_stand_ins_are_of_full_size(plan, tmp_path, kind, billions):
    report = plan(standin.write(kind, tmp_path, hollow=True))
    assert sum(use["bytes"] for use in report["formats"]) / 2e9 == pytest.approx(billions, abs=0.01)


def test_yarn_added_by_hand_lengthens_the_context(plan, changed):
    assert plan(changed("qwen2", rope_scaling=YARN))["context"] == 4 * 32768


@pytest.mark.parametrize(
    ("kind", "template", "dialect", "thinks"),
    [
        ("qwen2", '<tool_call>{"name": ', "json", False),
        ("qwen2", "</think>", "json", True),
        ("qwen3-moe", '<tool_call>{"name": ', "json", True),
        ("qwen3-moe", "<tool_call><function=", "xml", True),
        ("qwen3.5", "no tools", "xml", True),
    ],
)
@pytest.mark.parametrize("place", ["chat_template.jinja", "tokenizer_config.json", "gguf"])
def test_the_marks_follow_the_chat_template(plan, changed, qwen_gguf, kind, template, dialect, thinks, place):
    if place == "gguf":
        model = qwen_gguf(kind, {"tokenizer.chat_template": template})
    else:
        model = changed(kind)
        (model / "chat_template.jinja").unlink()
        (model / place).write_text(template if place.endswith("jinja") else json.dumps({"chat_template": template}))
    properties = plan(model)["properties"]
    assert (properties["tools.dialect"], "reasoning.open" in properties) == (dialect, thinks)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("qwen2", {"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
        ("qwen2", {"rope_scaling": {"type": "dynamic", "factor": 2}}, 'rope_scaling.type is "dynamic"'),
        ("qwen2", {"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5, but only 1"),
        ("qwen2", {"dual_chunk_attention_config": {"chunk_size": 8}}, "dual_chunk_attention_config is"),
        ("qwen2", {"rope_scaling": YARN | {"rope_theta": 1}}, "YaRN needs a RoPE base above 1"),
        ("qwen3.5", {"layer_types": ["sliding_attention"] * 3}, "full_attention and linear_attention"),
        ("qwen2", {"is_causal": False}, "is_causal is false"),
        ("qwen2", {"layer_types": ["full_attention"]}, "must have num_hidden_layers entries"),
        ("qwen2", {"model_type": "qwen3_next"}, '"qwen3_next"'),
        ("qwen3", {"attention_bias": True}, "q_proj.bias is missing"),
        ("qwen3", {"model_type": "qwen2", "head_dim": 128}, "q_proj.bias is missing"),
        ("qwen3-moe-mixed", {"attention_bias": False}, "would not be computed"),
        ("qwen3-moe", {"num_experts_per_tok": 13}, "num_experts_per_tok is 13"),
        ("qwen3.5", {"attn_output_gate": False}, "attn_output_gate is false"),
        ("qwen3.5", {"output_gate_type": "sigmoid"}, 'output_gate_type is "sigmoid"'),
        ("qwen3.5", {"linear_num_key_heads": 4}, "linear_num_value_heads is 6, but must be a multiple"),
        ("qwen3.5-moe", {"moe_intermediate_size": 64}, "gate_up_proj has shape"),
    ],
)
def test_a_setting_that_would_not_be_computed_is_refused(plan, changed, kind, settings, message):
    assert message in plan(changed(kind, **settings), 1)


@pytest.mark.parametrize(
    "tensor", ["score.weight", "lm_head.bias", "model.language_model.layers.0.linear_attn.conv1d.bias"]
)
def test_a_tensor_that_would_not_be_computed_is_refused(plan, changed, tensor):
    file = changed("qwen3.5-moe") / "model.safetensors"
    save_file({name: values.clone() for name, values in load_file(file).items()} | {tensor: torch.ones(256)}, file)
    assert tensor in plan(file.parent, 1)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("rope.scaling.type", "longrope", 'is "longrope", but the supported kinds'),
        ("attention.causal", False, "is false"),
        ("attention.scale", 0.5, "is 0.5"),
        ("ssm.group_count", None, "is missing"),
        ("ssm.inner_size", 700, "is 700, but must be a multiple"),
    ],
)
def test_a_gguf_key_that_would_not_be_computed_is_refused(plan, qwen_gguf, key, value, message):
    assert f"qwen35.{key} {message}" in plan(qwen_gguf("qwen3.5", {f"qwen35.{key}": value}), 1)
