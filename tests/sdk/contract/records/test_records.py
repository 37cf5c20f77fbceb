"""The records against two witnesses that share no code with them: ptxas's printed report, and cuobjdump."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from scripts.sass.listing import cuobjdump, run

pytestmark = pytest.mark.nvcc

SOURCE = Path(__file__).with_name("varied_kernels.cu")
RECORD = re.compile(r'\{"(\w+)", "([^"]+)", "(\w+)", (\d+), (\d+), (\d+), (\d+), (\d+)\}')
PTXAS = re.compile(r"entry function '(\w+)' for '(\w+)'.*?Used (\d+) registers(?:[^\n]*?(\d+) bytes smem)?", re.DOTALL)


def compile_kernels(nvcc, output, *options):
    command = [nvcc, "-Xptxas=-v", *options, "-c", SOURCE, "-o", output]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_figures_are_those_that_ptxas_prints(build_dir, nvcc, tmp_path):
    sms = ["80", "90a", "120"]
    report = compile_kernels(nvcc, tmp_path / "a.o", *(f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in sms))
    printed = {(symbol, sm): (registers, shared or "0") for symbol, sm, registers, shared in PTXAS.findall(report)}
    records = RECORD.findall(run([build_dir / "tools/tf-write-records", tmp_path / "a.o"]))

    assert len(printed) == 4 * len(sms)
    assert {(symbol, sm): (registers, shared) for symbol, _, sm, _, registers, shared, _, _ in records} == printed
    assert {name: (bound, cluster) for _, name, sm, _, _, _, bound, cluster in records if sm == "sm_90a"} == {
        "static_shared<100>": ("96", "1"),
        "static_shared<2000>": ("96", "1"),
        "dynamic_shared": ("0", "1"),
        "clustered": ("0", "6"),
    }


@pytest.mark.parametrize(
    ("options", "error"),
    [(["-arch=compute_80"], "PTX alone"), (["-arch=sm_80", "-Xfatbin=-compress-all"], "compressed")],
)
def test_an_unreadable_image_is_refused(build_dir, nvcc, tmp_path, options, error):
    compile_kernels(nvcc, tmp_path / "a.o", *options)
    result = subprocess.run([build_dir / "tools/tf-write-records", tmp_path / "a.o"], capture_output=True, text=True)
    assert result.returncode == 1
    assert error in result.stderr


def test_each_plugin_lists_exactly_its_image(build_dir):
    plugins = json.loads(run([build_dir / "bin/tf-host", "plugins", "--plugin", build_dir / "examples", "--json"]))
    assert plugins["data"]
    for plugin in plugins["data"]:
        if plugin["name"] in {"minimal", "wrapped"}:  # plain C
            assert not plugin["kernels"]
            continue
        in_image = set()
        for cubin in cuobjdump("-res-usage", plugin["path"]).split("arch = ")[1:]:
            found = re.findall(r"Function (\S+):\s+REG:(\d+)", cubin)
            in_image |= {(cubin.split()[0], symbol, int(registers)) for symbol, registers in found}
        assert in_image
        assert {
            (kernel["architecture"], kernel["symbol"], kernel["registers"]) for kernel in plugin["kernels"]
        } == in_image
