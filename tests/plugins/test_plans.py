"""What the two plugins make of each kind of checkpoint, from its headers alone."""

import json
import subprocess
from dataclasses import replace

import pytest

from reference import standin
from reference.geometry import FULL, FULL_SUPER, KINDS, TOY_SUPER


@pytest.fixture
def plan(build_dir, tmp_path):
    def run(geometry, *flags, target="cpu"):
        folder = standin.write(geometry, tmp_path, hollow=True)
        command = [build_dir / "bin/tf-host", "plan", "--json", "--model", folder, "--target", target, *flags]
        # An empty hub cache, so that a companion drafter on this machine changes nothing.
        done = subprocess.run(command, capture_output=True, text=True, env={"HF_HOME": tmp_path}, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    ("kind", "formats"),
    [
        ("toy-super", {"FP8", "NVFP4", "BF16", "F32"}),
        ("toy-lightning", {"FP8", "NVFP4", "BF16", "F32"}),
        ("toy-nano-moe", {"NVFP4", "BF16", "F32"}),
        ("toy-nano", {"BF16"}),
    ],
)
def test_super_knows_every_tensor_of_its_relatives(plan, kind, formats):
    found = plan(kind)
    assert found["plugin"] == "nemotron_super"
    assert found["unclaimed_tensors"] == []
    assert {use["format"] for use in found["formats"]} == formats
    assert (found["drafter"] and found["drafter"]["kind"]) == ("MTP" if KINDS[kind].mtp else None)
    assert "drafter.companion" not in found["properties"]


def test_the_mtp_head_takes_memory_only_when_it_drafts(plan):
    def weight_bytes(*arguments):
        return plan(*arguments)["memory"]["weight_bytes"]

    assert (
        weight_bytes(TOY_SUPER) > weight_bytes(TOY_SUPER, "--no-drafts") == weight_bytes(replace(TOY_SUPER, mtp=False))
    )


_FEW_EXPERTS = {"experts": ((24, 256),) * 40, "tower": None}


@pytest.mark.parametrize(
    ("geometry", "companion"),
    [
        pytest.param(FULL, "nvidia/NVIDIA-Nemotron-3.5-Bolt-74B-A9B-24GB-LiLiCorr", id="bolt"),
        pytest.param(replace(FULL, **_FEW_EXPERTS), None, id="pruned otherwise"),
        pytest.param(replace(FULL_SUPER, **_FEW_EXPERTS, omni=False), None, id="text-only super"),
        pytest.param(
            FULL_SUPER,
            "nvidia/NVIDIA-Nemotron-3.5-Super-VL-120B-A12B-NVFP4-LiLiCorr",
            id="super",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_only_the_published_sizes_name_a_companion(plan, geometry, companion):
    found = plan(geometry, "--memory-gib", "100")
    assert found["unclaimed_tensors"] == []
    assert found["properties"].get("drafter.companion") == companion


@pytest.mark.nvcc
def test_bolt_has_100k_of_context_on_a_card_of_24_gb(plan):
    # Such a card has 24,092 MiB, of which the CUDA context and the host's reserve take about 900.
    found = plan(FULL, "--memory-gib", "22.65", "--no-vision", target="cuda")
    assert found["context"] >= 100_000
