"""Drafted = plain, resumed = fresh and concurrent = solo, on the real plugins: see main.cpp."""

import subprocess
from dataclasses import replace

import pytest

from reference import geometry, lilicorr_geometry, lilicorr_standin, standin


@pytest.mark.parametrize(
    ("kind", "drafter", "seed"),
    [
        ("toy", None, 1),
        ("toy", "lilicorr", 2),
        ("toy-super", None, 3),
        ("toy-super", "own", 4),
        ("toy-super", "lilicorr", 5),
    ],
)
def test_every_row_equals_its_solo_plain_fresh_run(build_dir, target, tmp_path, kind, drafter, seed):
    shape = replace(geometry.KINDS[kind], context=32768)
    flags = ["--plugin", build_dir / "plugins", "--model", standin.write(shape, tmp_path / "model"), "--target", target]
    if drafter == "lilicorr":
        drafter = lilicorr_standin.write(lilicorr_geometry.toy_with_sink(shape), tmp_path / "drafter")
    if drafter:
        flags += ["--drafter", drafter]
    # The CPU's attention never splits its keys, so it needs no long prompts.
    flags += ["--seed", seed, "--longest", 16384 if target == "cuda" else 256]
    lanes = 256 if target == "cuda" or seed in (2, 4) else 16
    flags += ["--parallel", lanes]
    command = [build_dir / "tests/bin/tf-exactness", *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    report = dict(line.split(": ") for line in done.stdout.splitlines() if ": " in line)
    assert len(report["keep counts from 1"].split()) == 32
    assert int(report["lanes at once"]) == lanes
    assert int(report["mixed passes"]) > 0
    assert ("proposals by the plugin" in report) == bool(drafter)


@pytest.mark.parametrize("broken", ["drafted", "resumed", "concurrent", "mixed"])
def test_a_plugin_that_breaks_one_promise_by_a_bit_fails(build_dir, tmp_path, monkeypatch, broken):
    monkeypatch.setenv("INEXACT_PLUGIN", str(build_dir / "plugins/nemotron_bolt.so"))
    monkeypatch.setenv("INEXACT_WHEN", broken)
    flags = ["--plugin", build_dir / "tests/bin/inexact", "--model", standin.write("toy", tmp_path), "--target", "cpu"]
    done = subprocess.run([build_dir / "tests/bin/tf-exactness", *flags], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "the logits of the row at position" in done.stderr
