"""The three ways of asking, plugins that come and go, companions, and the prompt cache."""

import hashlib
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from reference import swapping
from reference.server import Server

ROOT = Path(__file__).resolve().parents[3]
EXAMPLES = ROOT / "sdk/examples"


def plugins(server):
    return {plugin["name"]: plugin for plugin in server.get("/v1/plugins")["data"]}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def say(server):
    return server.post("/v1/completions", prompt="the ", max_tokens=40, temperature=0)["choices"][0]["text"]


def compile_library(source, output, *flags):
    subprocess.run(["cc", "-shared", "-fPIC", "-I", ROOT, source, *flags, "-o", output], check=True)


@pytest.mark.parametrize("by", ["signal", "watch"])
def test_sighup_and_watch(build_dir, toy, tmp_path, by):
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path)
    flags = ["--watch"] if by == "watch" else []
    with Server(build_dir, "--model", toy, "--target", "cpu", "--plugin", tmp_path, *flags) as server:
        for _ in range(2):
            builds.publish()
            if by == "signal":
                server.process.send_signal(signal.SIGHUP)
            wanted = hashlib.sha256(builds.path.read_bytes()).hexdigest()
            wait_for(lambda wanted=wanted: plugins(server)["nemotron_bolt"]["build_id"] == wanted)
        assert plugins(server)["nemotron_bolt"]["path"] == str(builds.path)


def test_watch_waits_for_a_file_that_is_being_written(build_dir, toy, tmp_path):
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path)
    builds.publish()
    image = builds.make()
    with Server(build_dir, "--model", toy, "--target", "cpu", "--plugin", tmp_path, "--watch") as server:
        builds.path.write_bytes(image[:4096])
        time.sleep(0.8)  # several looks
        with builds.path.open("r+b", buffering=0) as file:
            # A linker that maps its output has the headers in place long before the code.
            file.write(image[:4096] + bytes(len(image) - 8192) + image[-4096:])
            time.sleep(0.8)
            file.seek(0)
            file.write(image)
        wait_for(lambda: plugins(server)["nemotron_bolt"]["build_id"] == hashlib.sha256(image).hexdigest())
        assert "is not taken" not in server.log
        builds.path.write_bytes(image[:4096])
        wait_for(lambda: "the library is truncated" in server.log)


def test_a_reload_with_nothing_new_and_one_with_a_path(server):
    assert server.request("POST", "/v1/plugins/reload") == (
        200,
        server.get("/v1/plugins") | {"ok": True, "changes": []},
    )
    status, reply = server.request("POST", "/v1/plugins/reload", {"path": "other.so"})
    assert (status, "takes no fields" in reply["error"]["message"]) == (400, True)


def test_plugins_come_and_go_as_a_fresh_start_would_find_them(build_dir, tmp_path):
    shutil.copy(build_dir / "examples/minimal.so", tmp_path)
    with Server(build_dir, "--model", EXAMPLES / "letters", "--target", "cpu", "--plugin", tmp_path) as server:
        before = say(server)
        shutil.copy(build_dir / "examples/stateful.so", tmp_path)
        change = swapping.reload(server)
        assert (change["name"], change["status"], change["swaps"]) == ("stateful", "added", [])

        shutil.copytree(build_dir / "examples/wrapped.libs", tmp_path / "wrapped.libs")
        shutil.copy(build_dir / "examples/wrapped.so", tmp_path)
        assert swapping.reload(server)["swaps"][0]["way"] == "replay"
        assert server.get("/v1/models")["data"][0]["plugin"] == "wrapped"
        assert say(server) != before

        (tmp_path / "wrapped.so").unlink()
        change = swapping.reload(server)
        assert (change["status"], change["unmapped"]) == ("removed", True)
        assert "wrapped" not in plugins(server)

        (tmp_path / "minimal.so").unlink()
        assert "its file is gone" in swapping.reload(server)["error"]
        assert "minimal" in plugins(server)
        assert say(server) == before


@pytest.mark.parametrize(("libs", "flags"), [(".", []), ("../lib", ["-Wl,-soname,libngram.so"])])
def test_a_changed_companion_takes_over(build_dir, streams, tmp_path, libs, flags):
    folder = tmp_path / "plugins"
    folder.mkdir()
    (folder / libs).mkdir(exist_ok=True)
    source, companion = EXAMPLES / "wrapped/ngram/ngram.c", folder / libs / "libngram.so"
    compile_library(source, companion, *flags)
    link = ["-L", folder / libs, "-lngram", f"-Wl,-rpath,$ORIGIN/{libs}"]
    compile_library(EXAMPLES / "wrapped/adapter.c", folder / "wrapped.so", *link)
    with Server(build_dir, "--model", EXAMPLES / "letters", "--target", "cpu", "--plugin", folder) as server:
        assert "skipping" not in server.log
        assert [Path(path).name for path in plugins(server)["wrapped"]["companions"]] == ["libngram.so"]
        first, first_build = say(server), companion.read_bytes()
        with streams(server):
            companion.write_bytes(first_build + b"again")
            assert swapping.swap(server)["way"] == "replay"

        compile_library(source, companion, *flags, "-DNGRAM_ORDER=1")
        swapping.swap(server)
        second = say(server)
        assert second != first

        companion.write_bytes(first_build[:2000])
        errors = [change["error"] for change in server.post("/v1/plugins/reload")["changes"]]
        assert any("its companion" in error and "truncated" in error for error in errors)
        assert say(server) == second

        companion.write_bytes(first_build)
        swapping.swap(server)
        assert say(server) == first


def test_watch_sees_a_companion_change(build_dir, tmp_path):
    shutil.copytree(build_dir / "examples/wrapped.libs", tmp_path / "wrapped.libs")
    shutil.copy(build_dir / "examples/wrapped.so", tmp_path)
    flags = ["--model", EXAMPLES / "letters", "--target", "cpu", "--watch"]
    with Server(build_dir, "--plugin", tmp_path, *flags) as server:
        first = say(server)
        time.sleep(1)  # past the first look, which reloads in any case
        compile_library(EXAMPLES / "wrapped/ngram/ngram.c", tmp_path / "wrapped.libs/libngram.so", "-DNGRAM_ORDER=1")
        wait_for(lambda: say(server) != first)


def test_a_unique_symbol_neither_pins_a_build_nor_binds_to_the_last(build_dir, tmp_path):
    entry = """
        #include "abi/plugin.h"
        inline const char*& text() { static const char* value = TEXT; return value; }
        const tf_plugin* tf_plugin_entry(const tf_host*) {
          static const char* none[] = {nullptr};
          static tf_plugin table{TF_PLUGIN_SIZE, TF_ABI_VERSION, text(), none,
                                 [](auto) -> const void* { return nullptr; },
                                 [](auto, auto, auto) -> tf_status { return TF_NOT_SERVED; }, nullptr};
          return &table;
        }"""
    source, folder = tmp_path / "unique.cpp", tmp_path / "plugins"
    source.write_text(entry)
    folder.mkdir()
    compile_library(source, folder / "unique.so", '-DTEXT="first"', "-fno-exceptions")
    with Server(build_dir, "--target", "cpu", "--plugin", folder) as server:
        compile_library(source, folder / "unique.so", '-DTEXT="second"', "-fno-exceptions", "-Wl,-z,nodelete")
        assert swapping.reload(server)["unmapped"]
        assert plugins(server)["unique"]["description"] == "second"
        (folder / "unique.so").unlink()
        assert not swapping.reload(server)["unmapped"]


@pytest.mark.parametrize("quirks", ["pinned", ""])
def test_cached_prompts_survive_only_under_the_same_numerics_id(quirky, toy, target, tmp_path, quirks):
    def cached_tokens():
        reply = server.post("/v1/completions", prompt=list(range(40, 140)), max_tokens=1)
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    flags = ["--model", toy, "--target", target, "--context", 512, "--prompt-cache-disk", tmp_path]
    with quirky("nemotron_bolt", *flags, quirks=quirks) as (server, builds):
        assert [cached_tokens(), cached_tokens()] == [0, 99]
        builds.publish_with(quirks)
        swapping.swap(server)
        assert [cached_tokens(), cached_tokens()] == [99 if quirks else 0, 99]


@pytest.mark.parametrize("quirks", ["pinned slow", "slow"])
def test_a_lane_that_crossed_a_change_of_numerics_caches_nothing(quirky, toy, quirks):
    # It fills the context, so that no next turn is read while the model is idle.
    fields = {"prompt": [40 + i % 50 for i in range(511)], "max_tokens": 1, "ignore_eos": True}
    with quirky("nemotron_bolt", "--model", toy, "--target", "cpu", "--context", 512, quirks=quirks) as (
        server,
        builds,
    ):
        builds.publish_with(quirks.replace("slow", ""))
        connection = server.send("POST", "/v1/completions", fields)
        server.wait_until(lambda health: health["lanes_busy"] == 1)
        assert swapping.swap(server)["lanes"] == 1
        assert connection.getresponse().status == 200
        connection.close()
        assert server.health()["counters"]["cache_saves"] == (1 if "pinned" in quirks else 0)
