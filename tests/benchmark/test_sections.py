"""Each language section at toy size, merged into a copy of the real page."""

import importlib.util
import os
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
ROWS = {
    "bolt": ["16 x 8: round", "Decode at 128k", "Longest pause", "Bolt, portable", "| 16 of 16 | 16 of 16 |"],
    "super": ["4 x 8: round", "16 x 1: the host's share", "next turn", "| 2 of 2 | 2 of 2 |"],
    "load": ["128 users: between tokens", "Echo of 1k", "drafts on: tokens/s", "resumed", "| 16 of 16 |"],
    "llama": ["Bolt, one stream", "Bolt, 16 streams", "Bolt, 8k prompt"],
    "cpu": ["Q8_0, one stream", "Q4_K, prompt"],
}


@pytest.mark.parametrize("section", ROWS)
def test_a_section_fills_its_rows(build_dir, tmp_path, section):
    if section in ("llama", "cpu") and not importlib.util.find_spec("llama_cpp"):
        pytest.skip("llama-cpp-python is not installed")
    page = tmp_path / "page.md"
    lines = (ROOT / "docs/benchmarks.md").read_text().splitlines(keepends=True)
    page.write_text("".join(line for line in lines if line.startswith("<!--")))
    environment = {**os.environ, "TF_BUILD_DIR": str(build_dir), "TF_RESULTS": str(tmp_path / "results")}
    for words in ([section, "--toy"], ["report", "--page", page]):
        subprocess.run([ROOT / "scripts/benchmark", *words], env=environment, check=True)
    for row in ROWS[section]:
        assert row in page.read_text()
