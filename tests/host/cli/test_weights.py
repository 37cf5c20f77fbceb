"""Tensors that would not be computed, and codes that no kernel can read, are refused at load."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from reference import radio_standin, standin

LAYERS = "language_model.backbone.layers"
NOT_COMPUTED = "would not be computed"


def with_tensors(original, folder, names):
    shutil.copytree(original, folder)
    (folder / "model.safetensors.index.json").unlink(missing_ok=True)
    shard = next(folder.glob("*.safetensors"))
    save_file(load_file(original / shard.name) | {name: torch.ones(4) for name in names}, shard)
    return folder


@pytest.mark.parametrize(
    "name",
    [
        f"{LAYERS}.0.mixer.in_proj.bias",
        f"{LAYERS}.1.post_norm.weight",
        f"{LAYERS}.99.norm.weight",
        "language_model.backbone.embedding_norm.weight",
        "language_model.lm_head.bias",
    ],
)
def test_a_layer_that_would_be_skipped_is_refused(tf_host, toy, tmp_path, name):
    result = tf_host("plan", "--model", with_tensors(toy, tmp_path / "model", [name]))
    assert result.returncode == 1
    assert NOT_COMPUTED in result.stderr
    assert name in result.stderr


def test_extras_that_do_no_harm_still_load(tf_host, toy, tmp_path):
    names = [f"{LAYERS}.0.mixer.rotary_emb.inv_freq", f"{LAYERS}.0.mixer.in_proj.input_quantizer._amax"]
    names += [f"{LAYERS}.99.eh_proj.weight", f"{LAYERS}.99.norm.weight", "language_model.backbone.mtp.0.norm.weight"]
    names += ["sound_encoder.layers.0.weight", "language_model.backbone.vision_tower.0.weight", "value_head.weight"]
    result = tf_host("plan", "--json", "--model", with_tensors(toy, tmp_path / "model", names))
    assert result.returncode == 0, result.stderr
    assert sorted(json.loads(result.stdout)["unclaimed_tensors"]) == sorted(names)


def test_a_tower_is_held_to_the_same(tf_host, toy, tmp_path):
    name = "radio_model.model.blocks.0.attn.q_norm.weight"
    embedder = with_tensors(radio_standin.write("toy-radio", tmp_path / "radio"), tmp_path / "embedder", [name])
    result = tf_host("plan", "--model", embedder)
    assert (result.returncode, NOT_COMPUTED in result.stderr) == (1, True), result.stderr

    result = tf_host("plan", "--json", "--model", with_tensors(toy, tmp_path / "omni", [f"vision_model.{name}"]))
    assert json.loads(result.stdout)["tower"] is None
    assert NOT_COMPUTED in result.stderr


@pytest.mark.parametrize(("ending", "code"), [(".weight", 0x7F), (".weight_scale", 0xFF)], ids=["FP8", "NVFP4"])
def test_a_nan_code_is_refused(tf_host, tmp_path, target, ending, code):
    folder = standin.write("toy-super", tmp_path / "model")
    for shard in sorted(folder.glob("*.safetensors")):
        tensors = {name: tensor.clone() for name, tensor in load_file(shard).items()}
        coded = [name for name, tensor in tensors.items() if tensor.dtype == torch.float8_e4m3fn and "mtp" not in name]
        if name := next((name for name in coded if name.endswith(ending)), None):
            tensors[name].view(torch.uint8)[-1, -1] = code
            save_file(tensors, shard)
            break
    result = tf_host("chat", "--model", folder, "--target", target, "--max-tokens", 1, "Hello")
    assert result.returncode == 1
    assert f"{name.removesuffix(ending)} has a NaN" in result.stderr
