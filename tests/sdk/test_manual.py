"""The commands of docs/writing-a-plugin.md, against an installation that was moved. tests/package runs the last one."""

import json
import re
import subprocess

import pytest

from reference.outsider import GREETING, Outsider, manual_commands

AS_PLANNED = "it holds exactly what it planned"


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", build_dir, "--prefix", folder / "first"], check=True, capture_output=True)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def outsider(build_dir, prefix, tmp_path):
    # A sanitized SDK links only into a sanitized plugin.
    cache = dict(re.findall(r"^CMAKE_CXX_(\w+):\w+=(.*)$", (build_dir / "CMakeCache.txt").read_text(), re.MULTILINE))
    made = Outsider.of_installation(tmp_path, prefix)
    made.env |= {"CXX": cache["COMPILER"], "CXXFLAGS": cache["FLAGS"]}
    return made


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("A new project", ["loading demo with plugin my_family", GREETING, '"name":"my_family"', '"finish_reason"']),
        ("A block of your own", ["with plugin stateful", "PASS      abi       handover", AS_PLANNED, GREETING]),
        ("An op of your own", ["PASS      shapes    layer_norm/"]),
        ("Tuning an engine", ["rms_norm replaced", "PASS      shapes    rms_norm.replaced/", AS_PLANNED, GREETING]),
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
def test_an_installed_cuda_sdk_builds_a_kernel_with_its_record(outsider):
    outsider.run(manual_commands("Tuning an engine"))
    report = json.loads(outsider.run("tf-check tuned/build/plugins/tuned.so --small --filter rms_norm --json 2>log"))
    limits = [line for line in report["results"] if line["gate"] == "limits" and "wide_rms_norm" in line["name"]]
    assert {line["verdict"] for line in limits} == {"PASS"}
