"""`tf-host verify` passes sound models, however poor, and fails a plugin that is off by one bit."""

import hashlib
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from reference import standin
from reference.probe import Script, Window

PROMISES = {"drafted": "drafted = plain", "resumed": "resumed = fresh", "concurrent": "concurrent = solo"}
SMALL = ("--context", 512, "--parallel", 4)


def lines(report, label):
    return re.findall(rf"^  {label} +(.*)$", report, re.MULTILINE)


def verdicts(report, label):
    return [line.split(":")[0] for line in lines(report, label)]


@pytest.fixture(scope="module")
def bundled_report(tf_host, target):
    done = tf_host("verify", "--target", target, *SMALL)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_bundled_model_passes(bundled_report, build_dir, target):
    build_id = hashlib.sha256((build_dir / "plugins/nemotron_bolt.so").read_bytes()).hexdigest()
    assert lines(bundled_report, "plugin") == [f"nemotron_bolt, build {build_id}"]
    assert "IQ2_XXS" in lines(bundled_report, "formats")[0]
    assert lines(bundled_report, "score")[0].startswith("2 of 5")
    for promise in PROMISES.values():
        assert verdicts(bundled_report, promise) == ["ok", "ok"], bundled_report
    assert float(lines(bundled_report, "code, plain")[0].split()[0]) > 0
    accepted, drafted = map(
        int, re.search(r"(\d+) of (\d+) accepted", lines(bundled_report, "code, 3 deep")[0]).groups()
    )
    assert 0 < accepted < drafted
    if target == "cuda":
        assert set(verdicts(bundled_report, r"block \d+")) == {"ok"}
    else:
        assert lines(bundled_report, "blocks") == ["not tested: no GPU is in use (as asked)"]


def test_the_perplexity_is_that_of_the_plugins_logits(bundled_report, build_dir, bundled_model, target):
    source = (Path(__file__).parents[3] / "host/verify/passage.h").read_text()
    passage = re.search(r'R"\((.*)\)"', source, re.DOTALL)[1]
    tokens = Tokenizer.from_file(str(bundled_model / "tokenizer.json")).encode(passage).ids[:511]
    script = Script(lanes=1, context=512)
    stream = script.open(0)
    for start in range(0, 510, 30):
        script.round(Window(stream, tokens[start : start + 30]))
    logits = script.run(build_dir, bundled_model, target).kept(stream, "logits").astype(np.float64)
    surprise = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(510), tokens[1:]]
    reported = float(lines(bundled_report, "bundled text")[0].split()[0])
    assert reported == pytest.approx(math.exp(surprise.mean()), rel=1e-9, abs=0.001)  # three decimals are printed


def test_a_toy_that_cannot_chat_answers_poorly_and_passes(tf_host, tmp_path, target):
    folder = standin.write("toy-super", tmp_path)
    (folder / "chat_template.jinja").unlink()
    done = tf_host("verify", "--model", folder, "--target", target, *SMALL)
    assert done.returncode == 0, done.stdout + done.stderr
    assert lines(done.stdout, "score")[0].startswith("0 of 5")
    assert lines(done.stdout, "drafter")[0].startswith("MTP")
    for promise in PROMISES.values():
        assert verdicts(done.stdout, promise) == ["ok", "ok"], done.stdout


def test_a_promise_that_was_not_put_to_the_test_is_not_called_kept(tf_host):
    done = tf_host("verify", "--target", "cpu", "--context", 512, "--parallel", 1, "--no-drafts")
    assert done.returncode == 0, done.stdout + done.stderr
    for promise in (PROMISES["drafted"], PROMISES["concurrent"]):
        assert verdicts(done.stdout, promise) == ["not tested", "not tested"]


@pytest.fixture
def verify_inexact(tf_host, build_dir, tmp_path, monkeypatch):
    def run(when):
        monkeypatch.setenv("INEXACT_PLUGIN", str(shutil.copy(build_dir / "plugins/nemotron_bolt.so", tmp_path)))
        monkeypatch.setenv("INEXACT_WHEN", when)
        plugin = ("--plugin", build_dir / "tests/bin/inexact", "--engine", "inexact")
        done = tf_host("verify", *plugin, "--target", "cpu", *SMALL)
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("broken", PROMISES)
def test_one_wrong_bit_breaks_its_promise_and_no_other(verify_inexact, broken):
    report = verify_inexact(broken)
    for name, promise in PROMISES.items():
        assert verdicts(report, promise) == 2 * ["FAULT" if name == broken else "ok"], report
    assert "the first 32 are the same" in lines(report, PROMISES[broken])[0]


def test_a_logit_that_is_not_a_number_is_a_fault(verify_inexact):
    assert verdicts(verify_inexact("always"), "bundled text") == ["FAULT"]


def test_too_short_a_context_is_refused(tf_host):
    done = tf_host("verify", "--target", "cpu", "--context", 100)
    assert done.returncode == 1
    assert "at least 512" in done.stderr
