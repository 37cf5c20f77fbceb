"""Each check of conformance passes on sound plugins, and fails on a plugin that is broken for it."""

import json
import subprocess
from pathlib import Path

import pytest

from reference import vae_standin

ROOT = Path(__file__).parents[3]
LETTERS = ROOT / "sdk/examples/letters"
PROMISES = {"plain steps", "drafted = plain", "resumed = fresh", "concurrent = solo"}
MOVES = {"snapshot", "damaged snapshots", "snapshot in a reply", "handover"}
SCORES = {"a window's logprobs", "a prompt's logprobs"}
JOBS = {"create", "job = solo", "abandoned job", "destroy"}

# Compiler flags, the one check that fails, and words of its evidence.
DEFECTS = [
    ("-DEXTRA_EXPORT=helper", "exports", "such as helper"),
    ("-Dpause=absent_function -DDEFECT=none", "load", "absent_function"),
    ("-DDEFECT=other_version", "load", "ABI version 2"),
    ("-DDEFECT=short_plugin_table", "load", "too short"),
    ("-DDEFECT=crashes_at_load", "load", "it crashed"),
    ("-DDEFECT=hangs_at_load", "load", "it hung"),
    ("-DDEFECT=exits_at_load", "load", "ended the process"),
    ("-DDEFECT=short_table", "tf.generate/1", "size 72, of at least 80"),
    ("-DDEFECT=null_function", "tf.generate/1", "function 8"),
    ("-DDEFECT=lacks_listed_table", "tf.snapshot/1", "no table"),
    ("-DDEFECT=ignores_revision", "unknown ids", "tf.generate/199"),
    ("-Wl,-z,nodelete", "unload", "a library mapped"),
    ("-DDEFECT=leaks_descriptor", "unload", "a descriptor open"),
    ("-DDEFECT=crashes_in_deinit", "unload", "it crashed"),
    ("-DDEFECT=writes_past_size", "struct sizes", "writes past the end"),
    ("-DDEFECT=refuses_longer_struct", "struct sizes", "refuses"),
    ("-DDEFECT=fails_to_create", "create", "cannot load"),
    ("-DDEFECT=keeps_old_state", "plain steps", "differ"),
    ("-DDEFECT=skips_a_logit", "plain steps", "not all written"),
    ("-DDEFECT=hangs_in_round", "plain steps", "it hung"),
    ("-DDEFECT=keeps_wrong_drafts", "drafted = plain", "differ"),
    ("-DDEFECT=feels_cuts", "resumed = fresh", "differ"),
    ("-DDEFECT=feels_other_lanes", "concurrent = solo", "differ"),
    ("-DDEFECT=feels_pieces", "mixed passes", "differ"),
    ("-DDEFECT=scores_wrong_token", "a window's logprobs", "not those of its logits"),
    ("-DDEFECT=scores_feel_width", "a window's logprobs", "differ"),
    ("-DDEFECT=scores_no_piece", "a prompt's logprobs", "not all written"),
    ("-DDEFECT=ignores_next_token", "a prompt's logprobs", "the logprobs at position"),
    ("-DDEFECT=restores_nothing", "snapshot", "differ"),
    ("-DDEFECT=takes_short_snapshot", "damaged snapshots", "last byte is accepted"),
    ("-DDEFECT=takes_corrupt_snapshot", "damaged snapshots", "random bytes is accepted"),
    ("-DDEFECT=restores_before_refusing", "damaged snapshots", "differ"),
    ("-DDEFECT=crashes_on_short_snapshot", "damaged snapshots", "it crashed"),
    ("-DDEFECT=saves_no_window", "snapshot in a reply", "differ"),
    ("-DDEFECT=takes_nothing_over", "handover", "differ"),
    ("-DDEFECT=outgrows_plan", "memory", "and planned"),
    ("-DDEFECT=crashes_in_destroy", "destroy", "it crashed"),
    ("-DDEFECT=crashes_in_kernel", "kernel contract", "it crashed"),
]


@pytest.fixture(scope="module")
def check(build_dir):
    """The exit status, and each verdict's checks with their evidence."""

    def run(plugin, *flags, target="cpu"):
        command = [build_dir / "bin/tf-check", plugin, "--json", "--small", "--target", target, *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
        assert done.stdout, done.stderr
        verdicts = {"PASS": {}, "FAIL": {}, "N/A": {}}
        for line in json.loads(done.stdout)["results"]:
            if line["gate"] == "abi":
                verdicts[line["verdict"]][line["name"]] = line["evidence"]
        return done.returncode, verdicts

    return run


def compile_broken(folder, flags, name="broken.c"):
    plugin = folder / "broken.so"
    source = Path(__file__).with_name(name)
    subprocess.run(["cc", "-shared", "-fPIC", "-I", ROOT, *flags.split(), source, "-lm", "-o", plugin], check=True)
    return plugin


@pytest.mark.parametrize(("flags", "name", "words"), DEFECTS, ids=[row[0].split("=")[-1] for row in DEFECTS])
def test_a_defect_fails_its_check_and_no_other(check, tmp_path, flags, name, words):
    patience = ("--timeout", "2") if "hangs" in flags else ()
    status, verdicts = check(compile_broken(tmp_path, flags), "--model", LETTERS, *patience)
    assert (status, list(verdicts["FAIL"])) == (1, [name])
    assert words in verdicts["FAIL"][name]


@pytest.mark.parametrize(("defect", "flags"), [("prints", ()), ("none", ("--in-process",))])
def test_without_a_defect_every_check_passes(check, tmp_path, defect, flags):
    status, verdicts = check(compile_broken(tmp_path, f"-DDEFECT={defect}"), "--model", LETTERS, *flags)
    assert status == 0
    assert set(verdicts["PASS"]) >= {name for _, name, _ in DEFECTS} - {"kernel contract"}


@pytest.mark.parametrize(
    ("defect", "failures"),
    [
        ("none", []),
        ("keeps_last_job", ["job = solo"]),
        ("keeps_unfinished_job", ["abandoned job"]),
        ("crashes_with_job", ["destroy"]),
    ],
)
def test_a_towers_defect_fails_its_check_and_no_other(check, tmp_path, defect, failures):
    status, verdicts = check(compile_broken(tmp_path, f"-DDEFECT={defect}", "broken_tower.c"), "--model", LETTERS)
    assert (status, list(verdicts["FAIL"])) == (len(failures), failures)


def test_a_file_that_is_no_library_is_a_finding(check, tmp_path):
    (tmp_path / "notes.so").write_text("notes")
    status, verdicts = check(tmp_path / "notes.so")
    assert (status, set(verdicts["FAIL"])) == (1, {"exports", "load"})


@pytest.mark.parametrize("name", ["minimal", "wrapped"])
def test_the_examples_without_snapshots_keep_the_promises(check, build_dir, name):
    status, verdicts = check(build_dir / f"examples/{name}.so", "--model", LETTERS)
    assert (status, set(verdicts["N/A"])) == (0, MOVES | SCORES | {"mixed passes"})
    assert set(verdicts["PASS"]) >= PROMISES


def test_a_plugin_on_the_sdk_keeps_them_all(check, build_dir, bundled_model, target):
    plugin = build_dir / "plugins/nemotron_bolt.so"
    status, verdicts = check(plugin, "--model", bundled_model, "--filter", "rms_norm", target=target)
    assert (status, verdicts["FAIL"]) == (0, {})
    assert set(verdicts["PASS"]) >= PROMISES | MOVES | {"struct sizes", "mixed passes", "a prompt's logprobs"}
    assert ("a window's logprobs" in verdicts["PASS"]) == (target == "cuda")


@pytest.mark.parametrize("name", ["radio", "idol"])
def test_the_tower_and_the_vae_keep_their_jobs_apart(check, build_dir, toy, tmp_path, name, target):
    speck = vae_standin.SPECK
    model = toy if name == "radio" else vae_standin.write(speck, vae_standin.draw(speck), tmp_path / "vae")
    status, verdicts = check(build_dir / f"plugins/{name}.so", "--model", model, "--filter", "norm", target=target)
    assert (status, verdicts["FAIL"]) == (0, {})
    assert set(verdicts["PASS"]) >= JOBS
