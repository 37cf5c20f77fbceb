"""Bad input to encode and decode; plan; verify."""

import json
import os
import re
import resource
import shutil
import signal
import struct
import subprocess
import zlib

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from reference import vae_standin
from reference.vae_pictures import scene
from reference.vae_standin import FLUX1, SD, SDXL, SPECK, toy


def refusal(cli, *arguments):
    """The message of a run that must fail, and leave the folder and an older output as they were."""
    (cli.folder / "out").write_text("older")
    before = set(cli.folder.iterdir())
    done = cli.run(*arguments, "-o", "out")
    assert done.returncode == 1, done.stderr
    assert set(cli.folder.iterdir()) == before
    assert (cli.folder / "out").read_text() == "older"
    return done.stderr


def speck_of_dust():
    pixels = np.zeros((1024, 1024, 4), np.uint8)
    pixels[500:502, 500:502] = 255
    return pixels


@pytest.mark.parametrize(
    ("pixels", "flags", "message"),
    [
        (np.zeros((90, 70, 4), np.uint8), ["--idol"], "the cut-out is empty"),
        (speck_of_dust(), ["--idol"], "the cut-out is empty"),
        (scene(90, 70), ["--idol"], "Idol needs a cut-out"),
        (np.full((90, 70, 4), 255, np.uint8), ["--idol"], "Idol needs a cut-out"),
        (scene(90, 70), ["--idol", "--max-pixels", 65536], "memory was planned for 65536 (--max-pixels)"),
        (scene(90, 63), [], "each side must be at least 64"),
        (scene(600, 64), [], "at most 8 times the other"),
        (scene(90, 64), ["--recipe", "idol-prepared"], "multiple of 16"),
        (scene(128, 64), ["--recipe", "idol-prepared", "--max-pixels", 4096], "too large: 128x64"),
        (scene(64, 64), ["--recipe", "soup"], 'no recipe "soup"; there are idol, '),
        (scene(64, 64), ["--seed", 1], "this encoding takes the mean"),
    ],
)
def test_a_picture_that_will_not_do(cli, speck_vae, pixels, flags, message):
    assert message in refusal(cli, "encode", "--model", speck_vae, cli.save_picture(pixels), *flags)


def test_an_oversized_picture_is_refused_from_its_header(cli, speck_vae):
    file = cli.folder / cli.save_picture(scene(64, 64))
    png = bytearray(file.read_bytes())
    png[16:24] = struct.pack(">II", 30000, 20000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    file.write_bytes(png)
    assert "30000" in refusal(cli, "encode", "--model", speck_vae, file)


@pytest.mark.parametrize(
    ("name", "noise", "message"),
    [
        ("noise", np.zeros((1, 32, 8, 10), np.float32), "noise is [1, 32, 8, 10], but must be [8, 10, 32]"),
        ("noise", np.zeros((10, 8, 32), np.float32), "noise is [10, 8, 32], but must be [8, 10, 32]"),
        ("noise", np.zeros((8, 10, 32), np.float16), "is F16, but must be F32"),
        ("noise", np.full((8, 10, 32), np.nan, np.float32), "a NaN or an infinity in the noise"),
        ("other", np.zeros((8, 10, 32), np.float32), "no tensor named noise"),
    ],
)
def test_wrong_noise(cli, speck_vae, name, noise, message):
    flags = ["--recipe", "idol-prepared", "--noise", cli.save_tensor(name, noise)]
    assert message in refusal(cli, "encode", "--model", speck_vae, cli.save_picture(scene(80, 64)), *flags)


def test_each_plugin_says_why_an_unknown_checkpoint_is_not_its_own(cli):
    (cli.folder / "config.json").write_text("{}")
    cli.save_tensor("weight", np.zeros(4, np.float32))
    reasons = cli.run("plan", "--model", ".").stderr
    assert "idol: the checkpoint is not a VAE" in reasons
    assert "nemotron_bolt: " in reasons


def test_a_checkpoint_that_is_no_vae(cli, bundled_model):
    assert "is not a VAE" in refusal(cli, "encode", "--model", bundled_model, cli.save_picture(scene(64, 64)))


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("encoder.down_blocks.2.resnets.0.norm2.bias", None, "down_blocks.2.resnets.0.norm2.bias is missing"),
        ("quant_conv.weight", None, "quant_conv.weight is missing"),
        ("bn.running_var", torch.ones(32), "bn.running_var has shape [32], but [128] was expected"),
        ("encoder.down_blocks.1.attentions.0.to_q.weight", torch.ones(4, 4), "would not be computed"),
        ("decoder.up_blocks.0.resnets.2.conv1.weight", torch.ones(4, 4, 3, 3), "would not be computed"),
        ("encoder.mid_block.attentions.0.to_q.bias", torch.ones(4), "would not be computed"),
        ("encoder.conv_in.bias", torch.ones(4, dtype=torch.int8), "encoder.conv_in.bias is I8"),
        ("encoder.conv_in.bias", torch.full((4,), torch.nan), "are the weights damaged?"),
    ],
)
def test_a_damaged_checkpoint(cli, name, tensor, message):
    tensors = {key: value for key, value in (vae_standin.draw(SPECK) | {name: tensor}).items() if value is not None}
    model = vae_standin.write(SPECK, tensors, cli.folder / "damaged")
    assert message in refusal(cli, "encode", "--model", model, cli.save_picture(scene(64, 64)))


@pytest.mark.parametrize(("vae", "factor"), [(SDXL, 0.13025), (FLUX1, 0.3611)])
def test_rows_are_not_scaled_by_a_guess(cli, vae, factor):
    model = vae_standin.write(toy(vae), vae_standin.draw(toy(vae)), cli.folder / "vae")
    pixels = scene(64, 64)
    rows = cli.encode(model, pixels)["rows"]
    (model / "config.json").unlink()
    offered = re.findall(r"{.*?}", refusal(cli, "encode", "--model", model, "picture.png"))
    (model / "config.json").write_text(next(text for text in offered if str(factor) in text))
    np.testing.assert_array_equal(cli.encode(model, pixels)["rows"], rows)


def test_a_sibling_makes_no_rows_for_idol(cli):
    model = vae_standin.write(toy(SD), vae_standin.draw(toy(SD)), cli.folder / "sd")
    arguments = ["encode", "--model", model, cli.save_picture(scene(64, 64)), "--idol"]
    assert "this is a Stable Diffusion VAE" in refusal(cli, *arguments)


@pytest.mark.parametrize(
    ("shape", "metadata", "message"),
    [
        ((16, 128), {"tf_latent_version": "2"}, "version 2 of the rows format"),
        ((16, 128), {"width": "-4"}, "no valid width"),
        ((16, 128), {"width": "72"}, "multiple of 16"),
        ((16, 128), {"width": "4000000000"}, "the largest picture may have"),
        ((21, 128), {}, "rows is [21, 128], but must be [16, 128]"),
        ((16, 128), None, "give --width and --height"),
    ],
)
def test_wrong_rows(cli, speck_vae, shape, metadata, message):
    usual = {"tf_latent_version": "1", "width": "64", "height": "64"}
    save_file(
        {"rows": np.zeros(shape, np.float32)}, cli.folder / "rows", None if metadata is None else usual | metadata
    )
    assert message in refusal(cli, "decode", "--model", speck_vae, "rows")


def test_an_output_never_replaces_an_input(cli, speck_vae):
    assert "out: it is also an input" in refusal(cli, "encode", "--model", speck_vae, "./out")
    assert "out: it is also an input" in refusal(cli, "decode", "--model", speck_vae, "out")


def test_an_output_never_replaces_a_file_of_the_models_folder(cli, speck_vae):
    model = shutil.copytree(speck_vae, cli.folder / "vae")
    for file in model.iterdir():
        done = cli.run("encode", "--model", model, cli.save_picture(scene(64, 64)), "-o", file)
        assert "it is also an input" in done.stderr
        assert file.read_bytes() == (speck_vae / file.name).read_bytes()


def test_an_output_holds_what_its_name_says(cli, speck_vae):
    encode = ["encode", "--model", speck_vae, cli.save_picture(scene(64, 64))]
    assert "name the same file" in refusal(cli, *encode, "--save-prepared", "./out")
    assert "written as PNG" in refusal(cli, *encode, "--save-prepared", "seen.webp")
    assert "written as PNG" in cli.run("decode", "--model", speck_vae, "rows", "-o", "back.JPG").stderr


def test_no_vae_is_bundled(cli):
    done = cli.run("encode", cli.save_picture(scene(64, 64)), "-o", "rows")
    assert (done.returncode, "--model: is required" in done.stderr) == (2, True)


def test_an_output_that_cannot_be_written(cli, speck_vae):
    arguments = ["encode", "--model", str(speck_vae), cli.save_picture(scene(64, 64)), "-o"]
    assert "cannot write absent/rows: No such file" in cli.run(*arguments, "absent/rows").stderr

    room = 8 << 20  # less than the stages take
    if (cli.build_dir / "plugins" / "idol.so").stat().st_size > room:
        pytest.skip("the plugin's private copy would not fit either")

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    cli.save_picture(scene(1024, 1024))
    command = [cli.build_dir / "bin" / "tf-host", *arguments, "rows", "--stages"]
    done = subprocess.run(command, cwd=cli.folder, preexec_fn=fill_the_disk, capture_output=True, text=True)
    assert "cannot write rows: File too large" in done.stderr
    assert [file.name for file in cli.folder.iterdir()] == ["picture.png"]


def test_plan_of_a_pipeline_folder(cli, toy_vae, target):
    shutil.copytree(toy_vae, cli.folder / "pipeline" / "vae")

    def plan(*flags):
        return json.loads(cli.succeed("plan", "--model", "pipeline", "--target", target, "--json", *flags))

    usual, large = plan(), plan("--max-pixels", 2048 * 2048)
    assert usual.items() >= {"name": "pipeline", "kind": "vae", "family": "FLUX.2 VAE", "row_width": 128}.items()
    assert 1 < large["memory"]["workspace_bytes"] / usual["memory"]["workspace_bytes"] < 4.1
    assert "lower --max-pixels" in cli.run("plan", "--model", "pipeline", "--memory-gib", 0.1).stderr


def test_split_on_the_cpu_says_that_it_is_fp32(cli, speck_vae):
    flags = ["-o", "rows", "--target", "cpu", "--precision", "split"]
    assert "using precision fp32" in cli.succeed(
        "encode", "--model", speck_vae, cli.save_picture(scene(64, 64)), *flags
    )


def test_verify_runs_the_gate(cli, toy_vae, speck_vae, target):
    picture = ["--picture", cli.save_picture(scene(80, 64))]
    for model, flags, checks in ((speck_vae, [], 5 + 4), (toy_vae, picture, 4)):
        report = cli.succeed("verify", "--model", model, "--target", target, *flags)
        assert report.count(" ok: ") == checks * (2 if target == "cuda" else 1) + 2, report
        assert "Faults: 0." in report


def test_verify_faults_a_plugin_that_rounds_its_weights(cli, speck_vae):
    environment = os.environ | {"TF_ROUNDING_WRAPS": str(cli.build_dir / "plugins" / "idol.so")}
    command = [cli.build_dir / "bin/tf-host", "verify", "--model", speck_vae, "--engine", "rounding", "--target", "cpu"]
    command += ["--plugin", cli.build_dir / "tests/bin/rounding"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    faults = [line.split()[0] for line in done.stdout.splitlines() if "FAULT" in line]
    assert (done.returncode, faults) == (1, ["matrices"]), done.stdout + done.stderr


def test_verify_faults_weights_that_are_not_finite(cli):
    tensors = vae_standin.draw(SPECK) | {"quant_conv.bias": torch.full((64,), torch.inf)}
    done = cli.run("verify", "--model", vae_standin.write(SPECK, tensors, cli.folder / "damaged"))
    assert done.returncode == 1
    assert "FAULT" in done.stdout
