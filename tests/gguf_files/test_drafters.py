"""Drafters in GGUF files of their own."""

import json
import subprocess

import pytest

from reference import gguf_drafters, lilicorr_standin
from reference.drafter_parity import LiLiCorrComparison, MtpComparison
from reference.lilicorr import LiLiCorr
from reference.lilicorr_geometry import SLOTS, toy_with_own_head, toy_with_sink
from reference.mtp import Mtp
from reference.parity import assert_within_bounds
from reference.proposals import drafting_script


@pytest.fixture
def plan(build_dir):
    def plan(model, *flags, status=0):
        command = [build_dir / "bin/tf-host", "plan", "--json", "--target", "cpu", "--model", model, *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stderr if status else json.loads(done.stdout)

    return plan


@pytest.fixture(scope="module")
def lilicorr(pair_of, tmp_path_factory):
    return lilicorr_standin.write(toy_with_sink(pair_of("super").geometry), tmp_path_factory.mktemp("lilicorr"))


def test_an_mtp_file_matches_its_model(build_dir, pair_of, tmp_path, target):
    pair = pair_of("super")
    model = gguf_drafters.write_without_mtp(pair, tmp_path / "m.gguf")
    drafter = gguf_drafters.write_mtp(pair, tmp_path / "mtp-m.gguf")
    script = drafting_script(pair.geometry.vocab, edge=64, max_depth=3)
    outputs = script.run(build_dir, model, target, trace=True, drafter=drafter)
    assert_within_bounds(MtpComparison(Mtp(pair.twin), script.proposals, outputs, target, integers=True).findings())


@pytest.mark.parametrize("variant", [toy_with_sink, toy_with_own_head])
def test_a_lilicorr_file_matches_its_model(build_dir, pair_of, tmp_path, variant, target):
    pair = pair_of("bolt")
    geometry = variant(pair.geometry)
    folder = lilicorr_standin.write(geometry, tmp_path / "drafter")
    drafter = gguf_drafters.write_lilicorr(folder, tmp_path / "lilicorr-m.gguf")
    script = drafting_script(pair.geometry.vocab, geometry.window, SLOTS)
    outputs = script.run(build_dir, pair.file, target, trace=True, drafter=drafter)
    assert_within_bounds(
        LiLiCorrComparison(LiLiCorr(folder, pair.twin), script.proposals, outputs, target, integers=True).findings()
    )


def test_the_best_one_beside_the_model_drafts(plan, pair_of, lilicorr, tmp_path):
    def drafter_of(path, *flags):
        found = plan(path, *flags)
        assert found["unclaimed_tensors"] == []
        return found["drafter"] and (found["drafter"]["kind"], found["drafter"]["name"])

    pair = pair_of("super")
    model = gguf_drafters.write_without_mtp(pair, tmp_path / "m-Q4_0.gguf")
    assert drafter_of(model) is None
    head = gguf_drafters.write_mtp(pair, tmp_path / "mtp-Other-BF16.gguf")
    assert drafter_of(model) == drafter_of(tmp_path) == ("MTP", "mtp-Other-BF16")
    assert "holds only an MTP head; give it to --drafter" in plan(head, status=1)
    (tmp_path / "Other-Q4_0.gguf").touch()
    assert drafter_of(model) is None
    for name in ("mtp-m-BF16", "mtp-M-Q8_0", "mtp-m-Q4_0"):
        (tmp_path / f"{name}.gguf").symlink_to(head)
        assert drafter_of(model) == ("MTP", name)
    best = gguf_drafters.write_lilicorr(lilicorr, tmp_path / "lilicorr-m-Q8_0.gguf")
    assert drafter_of(model) == ("LiLiCorr", "lilicorr-m-Q8_0")
    assert 'it is a drafter, "dflash"; give it to --drafter' in plan(best, status=1)
    assert drafter_of(model, "--drafter", head) == ("MTP", "mtp-Other-BF16")
    assert drafter_of(model, "--no-drafts") is None


def test_a_damaged_one_gives_way_to_the_models_own(plan, pair_of, tmp_path):
    (tmp_path / "m.gguf").symlink_to(pair_of("super").file)
    (tmp_path / "lilicorr-m.gguf").write_bytes(b"GGUF")
    assert plan(tmp_path)["drafter"]["name"] == "the checkpoint's own"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dflash.embedding_length": 64}, "dflash.embedding_length is 64, but the model's is"),
        ({"dflash.target_layers": [1, 99]}, "it was made for another model"),
        ({"dflash.attention.causal": True}, "dflash.attention.causal is true"),
        ({"tokenizer.ggml.mask_token_id": None}, "mask_token_id is missing"),
        ({"lilicorr.hidden_size": None}, "neither an MTP head"),
    ],
)
def test_one_that_does_not_fit_says_why(plan, pair_of, lilicorr, tmp_path, changes, message):
    drafter = gguf_drafters.write_lilicorr(lilicorr, tmp_path / "drafter.gguf", changes)
    assert message in plan(pair_of("super").file, "--drafter", drafter, status=1)


def test_another_models_mtp_head_is_refused(plan, pair_of, tmp_path):
    head = gguf_drafters.write_mtp(pair_of("super"), tmp_path / "head.gguf")
    assert "cannot use the drafter" in plan(pair_of("lightning").file, "--drafter", head, status=1)
