"""tf-probe's script and output formats, on the fake plugin."""

import json
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

SAMPLED = {"temperature": 1.5, "seed": 2**64 - 1}


@pytest.fixture
def probe(build_dir, tmp_path):
    save_file({"wide.0": np.zeros(1, np.float32)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"model_type": "fake"}')
    script, out = tmp_path / "script.json", tmp_path / "out.safetensors"
    plugin = build_dir / "tests/fakes/fake_good.so"

    def run(steps):
        script.write_text(json.dumps({"lanes": 2, "context": 4096, "steps": steps}))
        flags = ["--plugin", plugin, "--model", tmp_path, "--target", "cpu", "--script", script, "--out", out]
        done = subprocess.run([build_dir / "tests/bin/tf-probe", *flags], capture_output=True, text=True, check=False)
        return load_file(out) if done.returncode == 0 else done.stderr

    return run


def test_rows_are_stacked_and_positions_follow_keep(probe):
    prompt = [5] * 3000
    out = probe(
        [
            {"open": 0},
            {"open": 1},
            {"prompt": {"lane": 0, "tokens": prompt}},
            {"prompt": {"lane": 1, "tokens": prompt}},
            {"round": [{"lane": 0, "tokens": [1, 2, 3]}, {"lane": 1, "tokens": [1, 9], "keep": 1}]},
            {"round": [{"lane": 1, "tokens": [2, 3, *range(20)], "sampling": SAMPLED}]},
            {"close": 0},
        ]
    )
    assert sorted(out) == [f"{step}.{name}" for step in (4, 5) for name in ("drawn", "host_drawn", "logits")]
    assert out["4.logits"].shape == (5, 32)
    assert np.array_equal(out["4.drawn"], out["4.logits"].argmax(axis=1))
    assert np.array_equal(out["5.logits"][:2], out["4.logits"][1:3])
    assert np.array_equal(out["5.drawn"], out["5.host_drawn"])
    assert not np.array_equal(out["5.drawn"], out["5.logits"].argmax(axis=1))


def test_a_bad_step_is_named(probe):
    assert "step 1: it is none of" in probe([{"open": 0}, {"jump": 0}])
