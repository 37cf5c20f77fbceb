import json
import os
import subprocess
from pathlib import Path

import pytest

from benchmark.load import CASES, HEADLINE, Column, figures
from benchmark.results import Section
from benchmark.traffic import Client, Completion
from reference import standin
from reference.server import Server

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/benchmark"


@pytest.fixture(autouse=True)
def results_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_RESULTS", str(tmp_path))


def run_toy(build_dir, *words):
    environment = {**os.environ, "TF_BUILD_DIR": str(build_dir)}
    return subprocess.run([SCRIPT, "load", *words, "--toy"], env=environment, capture_output=True, text=True)


def test_streams_give_the_replies_rate_and_gaps_within_each_reply():
    usage = {"prompt_tokens": 1000, "completion_tokens": 3}
    completions = [Completion(usage, [], [0.1, 0.11, 0.12]), Completion(usage, [], [1.1, 1.11, 1.22])]
    assert figures("A", completions, 2) == {
        "A: tokens/s": "3",
        "A: first token, ms": "600.0 / 1,090.0",
        "A: between tokens, ms": "10.0 / 107.0",
    }


def test_replies_of_one_token_give_the_prompts_rate():
    completion = Completion({"prompt_tokens": 3000, "completion_tokens": 1}, [], [])
    assert figures("A", [completion] * 2, 4) == {"A: tokens/s": "1,500"}


def test_a_reply_that_differs_from_its_solo_run_fails_the_section(tmp_path):
    class Inexact(Client):
        def complete(self, users, prompts, tokens):
            replies = [[0] * tokens for _ in prompts]
            replies[5][-1] = users
            return [Completion({}, ids, []) for ids in replies], 1

    column = Column(Section("load", tmp_path, "cpu"), "load", "Model", 1)
    column.exactness(Inexact(None, 2048))
    assert list(column.section.column("load", "Model").values()) == ["127 of 128"]
    assert not column.passed


def test_each_case_keeps_the_best_pass_of_the_last_run(tmp_path):
    class Uneven(Client):
        seconds = iter([4, 1, 2, 8])

        def complete(self, users, prompts, tokens):
            taken = next(self.seconds)
            return [Completion({"completion_tokens": 8}, [], [taken / 2, taken])], taken

    column = Column(Section("load", tmp_path, "cpu"), "load", "Peer", 1)
    for _ in range(3):
        column.keep_if_best(Uneven(None, 2048), "A", CASES["1 user"])
    assert list(column.section.column("load", "Peer").values()) == ["8", "500.0 / 500.0", "500.0 / 500.0"]
    Column(column.section, "load", "Peer", 1).keep_if_best(Uneven(None, 2048), "A", CASES["1 user"])
    assert column.section.column("load", "Peer")["A: tokens/s"] == "1"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--peer-name", "Other"], "go together"),
        (["--peer", "127.0.0.1", "--peer-name", "Other"], "must start with http://"),
    ],
)
def test_bad_peer_flags_are_named(tmp_path, words, cause):
    done = run_toy(tmp_path, *words)
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.slow
def test_a_peer_adds_its_column_and_the_ratios_to_the_last_run(build_dir, tmp_path):
    model = standin.write("toy", tmp_path / "model")
    with Server(build_dir, "--model", model, "--target", "cpu", "--no-vision", "--prompt-cache-gib", 0) as peer:
        as_peer = ["--model", "bolt", "--peer", peer.url, "--peer-name", "Other"]
        assert "without --peer first" in run_toy(build_dir, *as_peer).stderr
        for words in ([model, "--model", "bolt"], as_peer):
            done = run_toy(build_dir, *words)
            assert done.returncode == 0, done.stderr
    saved = json.loads((tmp_path / "load-bolt.json").read_text())
    cells = {(cell["row"], cell["column"]): cell["text"].replace(",", "") for cell in saved["cells"]}
    for name in CASES:
        ours, theirs = (float(cells[f"{name}: tokens/s", column]) for column in ("Bolt", "Bolt on Other"))
        assert cells[f"{name}: tokens/s", "Bolt, ratio to Other"] == f"{ours / theirs:.2f}x"
    assert [each["label"] for each in saved["comparisons"]] == [f"Bolt, {name}" for name in HEADLINE]
    assert ("128 users: between tokens, ms", "Bolt on Other") in cells
