"""The projects that `tf-host new` writes, and the one that it wrote in 1.0.0, build and serve."""

import re
import subprocess

import pytest

from reference import llama_standin
from reference.outsider import GREETING, ROOT
from reference.server import Server

BUILD = "cmake -S {0} -B {0}/build && cmake --build {0}/build"


@pytest.fixture
def home(build_dir, prefix, request):
    return prefix if getattr(request, "param", None) == "installed" else build_dir


def assert_serves_the_bundled_model(outsider, name):
    outsider.run(BUILD.format(name))
    output = outsider.run(f"tf-host chat --target cpu --plugin {name}/build/plugins 'Hello! Who are you?'")
    assert f"with plugin {name}" in output
    assert GREETING in output


def test_a_plain_project_serves_the_bundled_model(outsider):
    outsider.run("tf-host new fresh")
    assert_serves_the_bundled_model(outsider, "fresh")


def test_the_project_of_1_0_0_serves_the_bundled_model(outsider, home, tmp_path):
    """Its files are kept as that release's templates, and are never edited."""
    (tmp_path / "kept").mkdir()
    for source in (ROOT / "tests/abi/v1/project").iterdir():
        text = source.read_text().replace("@NAME@", "kept").replace("@TF_HOME@", str(home))
        (tmp_path / "kept" / source.stem).write_text(text)
    assert_serves_the_bundled_model(outsider, "kept")


@pytest.mark.parametrize("home", ["built", pytest.param("installed", marks=pytest.mark.slow)], indirect=True)
def test_a_copy_of_llama_answers_as_llama_does(outsider, home, tmp_path):
    outsider.run(f"tf-host new my-family --from llama; {BUILD.format('my-family')}")
    toy = llama_standin.write("llama3-tied", tmp_path / "toy")
    plugins = tmp_path / "my-family/build/plugins"
    assert "Llama" not in outsider.run(f"tf-host plan --target cpu --model toy --plugin '{plugins}'")
    replies = {}
    for flags in ([], ["--plugin", plugins]):
        with Server(home, "--model", toy, "--target", "cpu", *flags) as server:
            reply = server.post("/v1/completions", prompt="hello", max_tokens=8, temperature=0, logprobs=1)
            replies[server.get("/v1/models")["data"][0]["plugin"]] = reply["choices"]
    assert replies["my-family"] == replies["llama"]


@pytest.mark.parametrize("flags", ["", "--from llama"])
def test_no_mark_of_the_template_is_left(outsider, tmp_path, flags):
    outsider.run(f"tf-host new fresh {flags}")
    assert [mark for file in (tmp_path / "fresh").iterdir() for mark in re.findall(r"@\w+@", file.read_text())] == []


@pytest.mark.parametrize("plugin", ["nemotron_bolt", "../template"])
def test_from_names_its_choices_and_writes_nothing(build_dir, tmp_path, plugin):
    command = [build_dir / "bin/tf-host", "new", "fresh", "--from", plugin]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert f"--from takes llama, not '{plugin}'" in done.stderr
    assert list(tmp_path.iterdir()) == []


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
