"""The VAE against diffusers in float64. With -s, the errors are printed stage by stage."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

from reference import vae_standin
from reference.vae_gate import WORST_ROW_BOUNDS, distance, gate_faults
from reference.vae_oracle import ZERO_ROWS, Oracle
from reference.vae_pictures import scene
from reference.vae_standin import FLUX1, FLUX2, SD, SDXL, SMALL_DECODER, TOY, toy

PIPELINE = "first_stage_model."


class Truth:
    """What diffusers makes of one picture."""

    def __init__(self, folder, width, height, device="cpu"):
        self.folder = folder
        self.pixels = scene(width, height)
        self.noise = np.random.default_rng(1).standard_normal((height // 8, width // 8, 32), np.float32)
        oracle = Oracle(folder, device=device, rounded=True)
        self.rows = oracle.encode(self.pixels, self.noise)
        self.stages = oracle.stages
        self.decoded = oracle.decode(self.rows, width, height)
        self.in_bf16 = Oracle(folder, torch.bfloat16, device).encode(self.pixels, self.noise)

    def check_encoder(self, cli, target, precision, repeats):
        flags = ["--recipe", "idol-prepared", "--noise", cli.save_tensor("noise", self.noise)]
        flags += ["--target", target, "--precision", precision]
        ours = cli.encode(self.folder, self.pixels, *flags, "--stages")
        for stage, values in self.stages.items():
            print(f"{precision} {stage}: {distance(ours['stage.' + stage], values).worst_row:.2e}")
        found = distance(ours["rows"][ZERO_ROWS:], self.rows[ZERO_ROWS:])
        print(f"{precision} {found}; bf16 {distance(self.in_bf16[ZERO_ROWS:], self.rows[ZERO_ROWS:])}")
        assert gate_faults(ours["rows"], self.in_bf16, self.rows, ZERO_ROWS) == []
        assert found.worst_row <= WORST_ROW_BOUNDS[precision]
        for repeat in repeats:
            again = cli.encode(self.folder, self.pixels, *flags, "--repeat", repeat)
            assert again["rows"].tobytes() == ours["rows"].tobytes()

    def check_decoder(self, cli, target, precision):
        height, width, _ = self.pixels.shape
        flags = ["--idol", "--width", width, "--height", height, "--target", target, "--precision", precision]
        assert_same_picture(cli.decode(self.folder, *flags, rows=cli.save_tensor("rows", self.rows)), self.decoded)


def assert_same_picture(ours, theirs):
    """A value that is off by 1e-4 of the range crosses to the next level once in 40 times."""
    assert ours.shape == theirs.shape
    assert len(np.unique(theirs)) > 200
    assert np.abs(ours.astype(int) - theirs).max() <= 1
    assert (ours != theirs).mean() <= 255e-4


@pytest.fixture(scope="module")
def toy_truth(toy_vae):
    return Truth(toy_vae, 112, 48)


@pytest.mark.parametrize("precision", WORST_ROW_BOUNDS)
def test_the_toy_passes_the_gate(cli, toy_truth, target, precision):
    toy_truth.check_encoder(cli, target, precision, repeats=[1, 1, 1, 1, 2])
    toy_truth.check_decoder(cli, target, precision)


def test_attention_over_several_slices(cli, tmp_path, target):
    vae = vae_standin.Vae(widths=(8, 8, 16, 16), blocks=1, groups=4)
    truth = Truth(vae_standin.write(vae, vae_standin.draw(vae), tmp_path / "narrow"), 208, 272)
    truth.check_encoder(cli, target, "fp32", repeats=[])
    truth.check_decoder(cli, target, "fp32")


def test_the_stand_in_would_show_flat_attention(toy_truth):
    oracle = Oracle(toy_truth.folder, rounded=True)
    for parameter in oracle.model.encoder.mid_block.attentions[0].to_q.parameters():
        parameter.data.zero_()
    flat = oracle.encode(toy_truth.pixels, toy_truth.noise)
    assert len(gate_faults(flat, toy_truth.in_bf16, toy_truth.rows, ZERO_ROWS)) == 2


@pytest.mark.parametrize(
    ("vae", "layout", "dtype", "prefix", "beside"),
    [
        pytest.param(TOY, "native", "BF16", "", None, id="FLUX.2"),
        pytest.param(toy(SMALL_DECODER), "native", "F32", "", None, id="small decoder"),
        pytest.param(toy(FLUX1), "diffusers", "BF16", "", None, id="FLUX.1"),
        pytest.param(toy(FLUX1), "native", "F32", "vae.", None, id="FLUX.1 without a config"),
        pytest.param(toy(SD), "legacy", "F32", "", None, id="SD"),
        pytest.param(toy(SD), "native", "F16", PIPELINE, "cond_stage_model.x", id="SD's pipeline"),
        pytest.param(toy(SDXL), "diffusers", "F16", "", None, id="SDXL"),
        pytest.param(toy(SDXL), "native", "F16", PIPELINE, "conditioner.embedders.1.model.x", id="SDXL's pipeline"),
    ],
)
def test_a_round_trip_in_each_layout(cli, tmp_path, target, vae, layout, dtype, prefix, beside):
    tensors = vae_standin.draw(vae, 2, dtype)
    oracle = Oracle(vae_standin.write(vae, tensors, tmp_path / "oracle"))
    model = vae_standin.write(vae, tensors, tmp_path / "model", layout, prefix)
    if beside:
        save_file(load_file(model) | {beside: torch.ones(1)}, model)
    check_round_trip(cli, model, oracle, target)


def check_round_trip(cli, model, oracle, target, precision="fp32", size=(64, 80)):
    pixels = scene(*size)
    rows = oracle.encode(pixels)
    flags = ["--target", target, "--precision", precision]
    found = distance(cli.encode(model, pixels, *flags)["rows"], rows)
    print(precision, found)
    assert found.worst_row <= WORST_ROW_BOUNDS[precision]
    assert_same_picture(cli.decode(model, *flags), oracle.decode(rows, *size))


@pytest.mark.gpu
@pytest.mark.parametrize("portable", ["0", "1"])
@pytest.mark.parametrize("dtype", ["F32", "F16"])
def test_split_does_not_round_wide_weights(cli, tmp_path, monkeypatch, dtype, portable):
    monkeypatch.setenv("TF_PORTABLE_KERNELS", portable)
    model = vae_standin.write(TOY, vae_standin.draw(TOY, 2, dtype), tmp_path / "model")
    check_round_trip(cli, model, Oracle(model), "cuda", "split")


def test_a_mean_and_a_deviation_for_each_channel(cli, tmp_path, target):
    model = vae_standin.write(toy(SDXL), vae_standin.draw(toy(SDXL)), tmp_path / "model")
    config = toy(SDXL).config() | {"latents_mean": [-1.5, 1.25, 2, 0.5], "latents_std": [8, 5.5, 6.5, 5]}
    (model / "config.json").write_text(json.dumps(config))
    check_round_trip(cli, model, Oracle(model), target)


@pytest.mark.hub
def test_a_published_vae(cli, target):
    model = Path(snapshot_download("stabilityai/sd-vae-ft-mse", allow_patterns=["*.json", "*.safetensors"]))
    for precision in WORST_ROW_BOUNDS if target == "cuda" else ["fp32"]:
        check_round_trip(cli, model, Oracle(model), target, precision, (160, 128))


@pytest.fixture(scope="module")
def full_vae(tmp_path_factory):
    return vae_standin.write(FLUX2, vae_standin.draw(FLUX2, dtype="BF16"), tmp_path_factory.mktemp("full"))


@pytest.mark.slow
def test_full_width_passes_the_gate(cli, full_vae, target):
    truth = Truth(full_vae, 160, 96)
    truth.check_encoder(cli, target, "fp32", repeats=[2])
    truth.check_decoder(cli, target, "fp32")


@pytest.fixture(scope="module")
def full_truth(full_vae):
    if not torch.cuda.is_available():
        pytest.skip("float64 at this size needs a PyTorch built for CUDA")
    truth = Truth(full_vae, 1024, 1024, "cuda")
    torch.cuda.empty_cache()
    return truth


@pytest.mark.gpu
@pytest.mark.parametrize("precision", WORST_ROW_BOUNDS)
def test_the_encoder_at_1024(cli, full_truth, precision):
    full_truth.check_encoder(cli, "cuda", precision, repeats=[1, 2, 3, 4, 5])


@pytest.mark.gpu
@pytest.mark.parametrize("precision", WORST_ROW_BOUNDS)
def test_the_decoder_at_1024(cli, full_truth, precision):
    full_truth.check_decoder(cli, "cuda", precision)


@pytest.mark.gpu
def test_the_portable_kernels_at_1024(cli, full_truth, monkeypatch):
    monkeypatch.setenv("TF_PORTABLE_KERNELS", "1")
    assert "hopper" not in cli.succeed("plan", "--model", full_truth.folder, "--target", "cuda", "--precision", "split")
    full_truth.check_encoder(cli, "cuda", "split", repeats=[2])
    full_truth.check_decoder(cli, "cuda", "split")
