"""tf-bench against tf-host itself, serving a toy stand-in."""

import json
import subprocess

from reference import standin
from reference.server import Server


def test_reads_hashes_counters_and_prefill_times(build_dir, target, tmp_path):
    flags = "--mixed --levels 1,4 --tokens 48 --repeats 1 --alone --serial --cold 100 --bandwidth-gbs 10 --json"
    with Server(
        build_dir, "--model", standin.write("toy", tmp_path), "--target", target, "--parallel", 4, "--no-drafts"
    ) as server:
        command = [build_dir / "bin" / "tf-bench", "--url", server.url, *flags.split()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)

    assert len(report["cells"]) == 6
    for cell in report["cells"]:
        assert cell["alone"] == cell["serial"] == {"equal": cell["streams"], "unequal": 0, "failed": 0}
        assert 1 <= cell["rows_per_round"] <= cell["streams"]
        assert cell["bytes_per_round"] > 0
        # One row always runs top-k experts, which is also what uniform routing expects.
        assert cell["streams"] > 1 or cell["routing"] == "even"
    (cold,) = report["cold"]
    assert cold["prompt_tokens"] == 100
    assert cold["prefill_seconds"] > 0


def test_reports_drafts_and_the_next_turn(build_dir, target, tmp_path):
    flags = (
        "--prompts chat --sampling greedy --levels 2 --tokens 24 --repeats 2 --serial --next-turn 600 --pause 0 --json"
    )
    model = standin.write("toy-super", tmp_path)
    with Server(build_dir, "--model", model, "--target", target, "--context", 2048, "--draft-depth", 3) as server:
        command = [build_dir / "bin" / "tf-bench", "--url", server.url, *flags.split()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)

    (cell,) = report["cells"]
    assert cell["drafted"] > cell["accepted"] >= 0
    assert min(cell["round_seconds"], cell["drafter_seconds"]) > 0
    (turn,) = report["next_turn"]
    assert 500 < turn["cached_tokens"] < turn["prompt_tokens"] < turn["cached_tokens"] + 250
