"""tf-check on the project's plugins, on an outsider's, and on one with faults."""

import json
import re
import subprocess
from pathlib import Path

import pytest

PLUGINS = sorted(path.parent.name for path in Path(__file__).parents[3].glob("plugins/*/CMakeLists.txt"))
GATES = {"nonfinite", "repeat", "shapes", "sums", "rows", "limits"}
SMALL = ("--target", "cpu", "--small")


@pytest.fixture(scope="module")
def check(build_dir):
    def run(plugin, *flags):
        command = [build_dir / "bin" / "tf-check", build_dir / plugin, *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)

    return run


def having(report, verdict):
    return {(line["name"], line["gate"]) for line in report["results"] if line["verdict"] == verdict}


def has_cuda(report):
    return any(line["name"].endswith("/cuda") for line in report["results"])


@pytest.mark.parametrize("name", PLUGINS)
def test_every_kernel_of_ours_passes_and_every_control_is_red(check, name, target):
    done = check(f"plugins/{name}.so", "--json", *(SMALL if target == "cpu" else ("--target", "cuda")))
    report = json.loads(done.stdout)
    assert [line for line in report["results"] if line["verdict"] in {"FAIL", "MISSED", "UNCOVERED", "KNOWN"}] == []
    assert done.returncode == 0
    assert {gate for _, gate in having(report, "RED")} == GATES
    shaped = {kernel for kernel, gate in having(report, "PASS") if gate == "shapes"}
    assert any("norm" in kernel and kernel.endswith(f"/{target}") for kernel in shaped)
    assert not [kernel for kernel, _ in having(report, "NOT RUN") if kernel.endswith(target)]


def test_an_outsiders_kernel_gets_every_gate_and_its_stray_is_only_reported(check, target):
    done = check("tests/plugins/outsider.so", "--target", target, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 0
    assert {gate for name, gate in having(report, "PASS") if name == f"row_sum/{target}"} >= GATES - {"limits"}
    assert (("stray", "coverage") in having(report, "UNCOVERED")) == has_cuda(report)


def test_faults_fail_the_run(check):
    done = check("tests/plugins/faulty_outsider.so", *SMALL, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1
    stray = {("stray", "coverage")} if has_cuda(report) else set()
    assert having(report, "FAIL") == {("wrong/cpu", "shapes"), *stray}
    assert having(report, "MISSED") == {("flawless_control/cpu", "shapes")}
    assert having(report, "KNOWN") == {("tolerated/cpu", "shapes")}
    assert (report["kernels"], report["failed"], report["known"], report["missed"]) == (
        3 + len(stray),
        1 + len(stray),
        1,
        1,
    )


def test_the_last_line_sums_up_and_marks_a_filtered_run(check):
    done = check("tests/plugins/outsider.so", *SMALL, "--filter", "row_sum,atomic")
    assert done.returncode == 0
    assert "only the cpu target's kernels were run" in done.stdout
    assert re.fullmatch(
        r"SUMMARY 1 kernels: 1 pass gates 1-4, 0 fail, 0 known findings; 3 controls: 3 red as planted, 0 missed; "
        r"0 limit problems \(outsider, cpu: .*, small shapes, filtered, [\d.]+ s\)",
        done.stdout.splitlines()[-1],
    )


@pytest.mark.parametrize(
    ("plugin", "flags", "words"),
    [
        ("tests/plugins/outsider.so", (*SMALL, "--filter", "nonesuch"), "no cpu kernel's name holds 'nonesuch'"),
        ("tests/plugins/outsider.so", ("--target", "tpu"), "not auto, cpu or cuda"),
        ("absent.so", (), "absent.so"),
    ],
)
def test_what_cannot_be_checked_is_refused_with_the_reason(check, plugin, flags, words):
    done = check(plugin, *flags)
    assert done.returncode == 2
    assert words in done.stderr
    assert "SUMMARY" not in done.stdout


def test_the_manual_shows_the_outsiders_case():
    here = Path(__file__).parent
    sources = "".join((here / name).read_text() for name in ("row_sum.cu", "row_sum_case.cpp", "outsider.cpp"))
    blocks = re.findall(r"```cpp\n(.*?)```", (here.parents[2] / "docs" / "kernel-contract.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        for paragraph in block.strip().split("\n\n"):
            assert paragraph in sources
