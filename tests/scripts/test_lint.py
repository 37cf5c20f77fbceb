"""The checks of walls and of types' names, and clang-tidy's cache."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

LINT = Path(__file__).resolve().parents[2] / "scripts/lint"
FAKE_TIDY = """#!/bin/sh
if [ "$1" = --version ]; then echo "version 1"; else grep -h warning core/a.cpp || true; fi
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def walls(root, source, text):
    write(root / source, text)
    return subprocess.run([sys.executable, LINT / "walls.py", source], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("host/api/a.cpp", '"core/models/a.h"', True),
        ("core/util/a.cpp", "<boost/core/span.hpp>", True),
        ("core/models/plan/a.cpp", '"core/text/chat/a.h"', True),
        ("core/text/chat/a.cpp", '"core/text/a.h"', True),
        ("sdk/ops/one/a.cu", '"sdk/ops/two/a.h"', True),
        ("plugins/one/a.cpp", '"plugins/one/a.h"', True),
        ("tests/a.cpp", '"sdk/a.h"', True),
        ("core/util/a.cpp", '"host/a.h"', False),
        ("core/util/a.cpp", '"../../sdk/a.h"', False),
        ("core/util/a.cpp", '"core/device/a.h"', False),
        ("core/text/a.cpp", '"core/media/a.h"', False),
        ("core/serving/cache/a.cpp", '"../lanes/a.h"', False),
        ("core/serving/a.h", '"core/serving/cache/a.h"', False),
        ("host/http/a.cpp", '"host/api/a.h"', False),
        ("sdk/formats/a.h", '"sdk/engine/a.h"', False),
        ("sdk/ops/a.cu", "<core/a.h>", False),
        ("abi/a.h", '"sdk/a.h"', False),
        ("plugins/one/a.cpp", '"plugins/two/a.h"', False),
    ],
)
def test_walls(tmp_path, source, header, allowed):
    result = walls(tmp_path, source, f"\n#include {header}\n")
    assert (result.returncode == 0) == allowed
    assert result.stdout.startswith(f"{source}:2: ") != allowed


@pytest.mark.parametrize("source", ["core/new/a.h", "core/a.h", "core/models/new/a.h", "host/new/a.h", "sdk/new/a.h"])
def test_an_unlisted_folder_is_an_error(tmp_path, source):
    result = walls(tmp_path, source, "")
    assert result.returncode == 1
    assert "is in no layer" in result.stdout


@pytest.mark.parametrize(("namespace", "clashes"), [("a::b", True), ("a", False), ("", False)])
def test_a_type_is_defined_once(tmp_path, namespace, clashes):
    first = write(tmp_path / "a.h", "namespace a::b {\nstruct Step {\n};\n}  // namespace a::b\n")
    second = write(tmp_path / "b.cpp", f"namespace {namespace} {{\nclass Step : Base {{\n}};\n}}  // namespace\n")
    result = subprocess.run([sys.executable, LINT / "one_definition.py", first, second], capture_output=True, text=True)
    assert result.returncode == clashes
    assert result.stdout == (f"{second}:2: a::b::Step is also defined in {first}\n" if clashes else "")


def make_clone(folder):
    source = write(folder / "core/a.cpp", '#include "core/a.h"\n')
    write(folder / "core/a.h", '#include "b.h"\n')
    write(folder / "core/b.h", "")
    write(folder / ".clang-tidy", "")
    write(folder / "build/compile_commands.json", json.dumps([{"file": str(source), "command": f"c++ -I{folder}"}]))
    return folder


@pytest.fixture
def tidy(tmp_path):
    write(tmp_path / "bin/clang-tidy", FAKE_TIDY).chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = [sys.executable, LINT / "tidy.py", "build"]
    return lambda clone, *flags: subprocess.run([*command, *flags], cwd=clone, env=env, capture_output=True, text=True)


def test_a_clean_result_serves_other_clones_until_a_header_changes(tmp_path, tidy):
    assert "1 of 1" in tidy(make_clone(tmp_path / "first")).stdout
    second = make_clone(tmp_path / "second")
    assert "0 of 1" in tidy(second).stdout
    write(second / "core/b.h", "int b;\n")
    assert "1 of 1" in tidy(second).stdout


def test_a_warning_is_never_cached_and_fails_only_on_request(tmp_path, tidy):
    clone = make_clone(tmp_path / "clone")
    write(clone / "core/a.cpp", "// warning\n")
    assert tidy(clone).returncode == 0
    strict = tidy(clone, "--warnings-as-errors")
    assert strict.returncode == 1
    assert "// warning" in strict.stdout
