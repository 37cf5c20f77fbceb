"""The commands of docs/writing-a-plugin.md, against an installation that was moved. tests/package runs the last one."""

import json

import pytest

from reference.outsider import GREETING, manual_commands

AS_PLANNED = "it holds exactly what it planned"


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


@pytest.mark.nvcc
def test_an_installed_cuda_sdk_builds_a_kernel_with_its_record(outsider):
    outsider.run(manual_commands("Tuning an engine"))
    report = json.loads(outsider.run("tf-check tuned/build/plugins/tuned.so --small --filter rms_norm --json 2>log"))
    limits = [line for line in report["results"] if line["gate"] == "limits" and "wide_rms_norm" in line["name"]]
    assert {line["verdict"] for line in limits} == {"PASS"}
