"""The commands of docs/writing-a-plugin.md, against the build folder. tests/package runs those of its last section."""

import json
import re
import subprocess

import pytest

from reference.outsider import GREETING, ROOT, Outsider, manual_commands


@pytest.fixture
def outsider(build_dir, tmp_path):
    # A sanitized SDK links only into a sanitized plugin.
    cache = dict(re.findall(r"^CMAKE_CXX_(\w+):\w+=(.*)$", (build_dir / "CMakeCache.txt").read_text(), re.MULTILINE))
    compiler = {"CXX": cache["COMPILER"], "CXXFLAGS": cache["FLAGS"]}
    return Outsider(tmp_path, build_dir / "bin", TF_INCLUDE=ROOT, TF_EXAMPLES=ROOT / "sdk/examples", **compiler)


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("A new project", ["loading demo with plugin my_family", GREETING, '"name":"my_family"', '"finish_reason"']),
        ("An op of your own", ["PASS      shapes    gelu_gate/"]),
        ("Without the SDK", ["PASS      abi       drafted = plain", "defghijklm"]),
        ("Around an engine that you have", ["not under contract", " opens a lane"]),
    ],
)
def test_a_section_does_what_it_says(outsider, section, words):
    output = outsider.run(manual_commands(section))
    assert [phrase for phrase in words if phrase not in output] == [], output


@pytest.mark.parametrize(
    ("name", "words"), [("two words", "letters, digits"), ("all", "has a target"), ("taken", "exists already")]
)
def test_new_refuses_a_bad_name_and_overwrites_nothing(build_dir, tmp_path, name, words):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/plugin.cpp").write_text("mine")
    command = [build_dir / "bin/tf-host", "new", name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert words in done.stderr
    assert [path.read_text() for path in tmp_path.glob("*/*")] == ["mine"]
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_new_prints_a_command_that_reaches_the_folder(outsider):
    change_folder = re.search(r"^  (cd .*)$", outsider.run("""tf-host new "it's mine/fresh" """), re.MULTILINE)[1]
    assert "plugin.cpp" in outsider.run(f"{change_folder}; ls")


@pytest.mark.nvcc
def test_an_installed_cuda_sdk_builds_a_kernel_with_its_record(build_dir, tmp_path):
    subprocess.run(["cmake", "--install", build_dir, "--prefix", tmp_path / "first"], check=True, capture_output=True)
    outsider = Outsider.of_installation(tmp_path, (tmp_path / "first").rename(tmp_path / "moved"))
    outsider.run(manual_commands("An op of your own"))
    report = json.loads(outsider.run("tf-check llama/build/plugins/llama.so --small --filter gelu --json 2>log"))
    limits = [line for line in report["results"] if line["gate"] == "limits" and "gelu_gate_rows" in line["name"]]
    assert {line["verdict"] for line in limits} == {"PASS"}
