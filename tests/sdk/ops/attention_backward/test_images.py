"""The two images that are built from the backward header, under tf-check."""

import subprocess

import pytest


@pytest.mark.parametrize("prefix", ["tf_attn", "tf_gattn"])
def test_image_passes_the_contract(build_dir, target, prefix):
    image = build_dir / "tests/plugins" / f"{prefix}.so"
    if target == "cpu" and not image.exists():
        pytest.skip(f"{build_dir} was built without CUDA")
    # The second image has the first one's machine code, so the small shapes are enough for it.
    shapes = ["--small"] if prefix == "tf_gattn" else []
    command = [build_dir / "bin/tf-check", image, "--target", target, *shapes]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "7 of 7 GPU functions have a case" in result.stdout
    if target == "cuda":
        assert "SUMMARY 7 kernels: 7 pass" in result.stdout
