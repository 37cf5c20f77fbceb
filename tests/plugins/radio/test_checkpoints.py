"""The forms that a checkpoint may take, and what a plan says of a faulty one."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from reference import configs, radio_standin, standin
from reference.radio_oracle import Oracle, tower_tensors
from reference.vision_driver import (
    BAD_CHECKPOINT,
    EMBEDDING,
    NOT_SERVED,
    ROWS,
    UNSUPPORTED,
    VIDEO,
    Media,
    Refusal,
    Vision,
    blank,
    picture,
)

MODEL = "vision_model.radio_model.model"
FINAL_NORM = "vision_projector.vision_final_layernorm"


@pytest.fixture
def encode(build_dir, target):
    def run(folder, indices=None):
        with Vision(build_dir, folder, target) as vision:
            return vision.encode(Media([picture(150, 90)], indices))

    return run


@pytest.mark.parametrize(("kind", "tensors"), [("full", 391), ("full-super", 393)])
def test_the_plan_of_a_published_layout(build_dir, tmp_path, kind, tensors):
    geometry = standin.KINDS[kind]
    few_experts = replace(geometry, experts=((24, 256),) * 40, vocab=2048, shards=2)
    folder = standin.write(few_experts, tmp_path, hollow=True)
    vision = Vision(build_dir, folder)
    assert set(vision.tensors) == set(json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"])
    assert sum(vision.tensors.values()) == tensors
    assert (vision.plan.features, vision.plan.row_width, vision.plan.row_token) == (ROWS | VIDEO, 4096, 18)
    assert vision.plan.weight_bytes == pytest.approx(1.685e9, rel=1e-3)
    assert (vision.properties["vision.image_marker"], vision.properties["vision.video_marker"]) == (
        "<image>",
        "<video>",
    )


@pytest.mark.parametrize(("kind", "width", "rows"), [("toy-radio", 144, 2), ("toy-radio-legacy", 192, 3)])
def test_the_plan_of_an_embedding_model(build_dir, tower, kind, width, rows):
    vision = Vision(build_dir, tower(kind))
    assert (vision.plan.features, vision.plan.row_width, vision.plan.summary_width) == (EMBEDDING, width, rows * width)
    assert set(vision.tensors) == set(tower_tensors(tower(kind)))


def test_a_model_that_transformers_saved(tower, tmp_path, encode):
    Oracle(tower("toy-radio"), torch.float32).model.save_pretrained(tmp_path)
    assert np.array_equal(encode(tmp_path).summary, encode(tower("toy-radio")).summary)


def test_module_paths_name_the_same_tower(tower, edited, encode):
    folder = tower("toy-super-tower")
    modules = Oracle(folder, torch.bfloat16).model.state_dict()

    def rename(tensors):
        modules["embeddings.video_patch_projection.weight"] = tensors[f"{MODEL}.patch_generator.video_embedder.weight"]
        for old, new in {"0": "norm", "1": "linear1", "3": "linear2"}.items():
            tensors[f"vision_projector.mlp1.{new}.weight"] = tensors.pop(f"mlp1.{old}.weight")
        for name in [name for name in tensors if name.startswith("vision_model.")]:
            del tensors[name]
        tensors |= {f"vision_model.{name}": values.clone() for name, values in modules.items()}

    renamed = edited("toy-super-tower", tensors=rename)
    for indices in (None, [0]):
        assert np.array_equal(encode(renamed, indices).rows, encode(folder, indices).rows)


def test_a_legacy_models_teachers_choose_the_summary(tower, edited, encode):
    bare = edited("toy-radio-legacy", tensors=lambda tensors: tensors.pop("radio_model.summary_idxs"))
    assert np.array_equal(encode(bare).summary, encode(tower("toy-radio-legacy")).summary)


def test_a_legacy_models_final_norm_and_feature_normalizer(tower, edited, encode, target):
    gain, bias, mean, *rows = torch.randn(195, 192, generator=torch.Generator().manual_seed(0)).bfloat16().float()
    added = {"model.norm.weight": gain, "model.norm.bias": bias}
    added |= {"feature_normalizer.mean": mean, "feature_normalizer.tx": torch.stack(rows)}

    def encode_with(normalizer):
        def ask(config):
            config["args"]["model_norm"] = True
            config["feature_normalizer_config"] = normalizer

        named = {f"radio_model.{name}": values.clone() for name, values in added.items()}
        return encode(edited("toy-radio-legacy", ask, lambda tensors: tensors.update(named)))

    plain, normed, normalized = encode(tower("toy-radio-legacy")), encode_with(None), encode_with({"embed_dim": 192})
    expected = torch.nn.functional.layer_norm(torch.from_numpy(plain.rows), (192,), gain, bias, 1e-6)
    np.testing.assert_allclose(normed.rows, expected, rtol=2**-8 if target == "cuda" else 0, atol=1e-5)
    np.testing.assert_allclose(normalized.rows, (normed.rows - mean.numpy()) @ np.stack(rows).T, atol=1e-3)
    assert np.array_equal(normalized.summary, normed.summary)


def test_the_base_models_align_corners(build_dir, tower, edited):
    base = edited("toy-radio-legacy", lambda config: config["args"].update(model="vit_base_patch16_v2_224"))
    assert Vision(build_dir, base).properties["vision.align_corners"] == "true"
    assert Vision(build_dir, tower("toy-radio-legacy")).properties["vision.align_corners"] == "false"


@pytest.mark.parametrize("file", ["preprocessor_config.json", "processor_config.json"])
def test_either_processor_file_gives_the_sizes(build_dir, edited, file):
    folder = edited("toy-bolt-tower")
    files = configs.processor_files(replace(radio_standin.KINDS["toy-bolt-tower"].tower, video_patches=100))
    for name in files:
        (folder / name).unlink()
    (folder / file).write_text(json.dumps(files[file]))
    with Vision(build_dir, folder) as vision:
        assert vision.measure(Media([blank(64, 64)], [0])).grid == (5, 5)


def test_a_tower_without_a_video_embedder_takes_images(build_dir, edited):
    name = f"{MODEL}.patch_generator.video_embedder.weight"
    assert Vision(build_dir, edited("toy-bolt-tower", tensors=lambda tensors: tensors.pop(name))).plan.features == ROWS


def without(name):
    return {"tensors": lambda tensors: tensors.pop(name)}


def with_tensor(name, values):
    return {"tensors": lambda tensors: tensors.update({name: values})}


def with_setting(section, **values):
    return {"config": lambda config: (config[section] if section else config).update(values)}


@pytest.mark.parametrize(
    ("kind", "edit", "status", "cause"),
    [
        ("toy-bolt-tower", with_setting("", vision_config=None), NOT_SERVED, "no vision_config"),
        ("toy-bolt-tower", with_setting("", model_type="llama"), NOT_SERVED, "llama"),
        (
            "toy-bolt-tower",
            without(f"{MODEL}.blocks.1.mlp.fc2.bias"),
            BAD_CHECKPOINT,
            "blocks.1.mlp.fc2.bias is missing",
        ),
        (
            "toy-bolt-tower",
            with_tensor("mlp1.3.weight", torch.ones(255, 192)),
            BAD_CHECKPOINT,
            "mlp1.3.weight has shape",
        ),
        ("toy-bolt-tower", with_setting("vision_config", max_img_size=256), BAD_CHECKPOINT, "pos_embed has shape"),
        ("toy-bolt-tower", with_setting("vision_config", num_attention_heads=7), BAD_CHECKPOINT, "num_attention_heads"),
        ("toy-bolt-tower", with_setting("vision_config", use_swiglu_ffn=True), UNSUPPORTED, "use_swiglu_ffn"),
        ("toy-bolt-tower", with_setting("", downsample_ratio=0.25), UNSUPPORTED, "downsample_ratio"),
        ("toy-bolt-tower", with_setting("", norm_std=[1, 0, 1]), BAD_CHECKPOINT, "norm_std[1]"),
        ("toy-bolt-tower", with_tensor(f"{FINAL_NORM}.weight", torch.ones(160)), BAD_CHECKPOINT, "no such norm"),
        ("toy-super-tower", without(f"{FINAL_NORM}.weight"), BAD_CHECKPOINT, f"{FINAL_NORM}.weight is missing"),
        ("toy-radio", with_tensor("radio_model.summary_idxs", torch.tensor([10])), BAD_CHECKPOINT, "summary_idxs"),
        ("toy-radio-legacy", with_setting("", version="c-radio_v2-vlm-h"), UNSUPPORTED, '"align_corners": true'),
        ("toy-radio-legacy", with_setting("args", model="vit_giant_patch16_224"), UNSUPPORTED, "vit_giant"),
    ],
)
def test_a_fault_is_refused_by_name(build_dir, edited, kind, edit, status, cause):
    with pytest.raises(Refusal, match=re.escape(cause)) as refusal:
        Vision(build_dir, edited(kind, **edit))
    assert refusal.value.status == status
