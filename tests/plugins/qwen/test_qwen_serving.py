"""Each architecture keeps the host's promises: the ABI's, exact replies, the prompt cache and swaps."""

import subprocess

import pytest

from reference import qwen_toys, standin, swapping
from reference.server import Server


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("kind", qwen_toys.GGUF_ARCHITECTURES)
def test_it_conforms_to_the_abi(build_dir, toy_qwen, kind, target):
    flags = ["--small", "--filter", "delta_norm", "--target", target, "--model", toy_qwen(kind)]
    assert " 0 fail" in run(build_dir / "bin/tf-check", build_dir / "plugins/qwen.so", *flags)


@pytest.mark.parametrize(
    "kind",
    [
        kind if kind == "qwen3.5-moe" else pytest.param(kind, marks=pytest.mark.slow)
        for kind in qwen_toys.GGUF_ARCHITECTURES
    ],
)
def test_every_row_equals_its_solo_plain_fresh_run(build_dir, toy_qwen, kind, target):
    flags = ["--plugin", build_dir / "plugins", "--model", toy_qwen(kind), "--target", target]
    flags += ["--longest", 16384, "--parallel", 256] if target == "cuda" else ["--longest", 256, "--parallel", 8]
    drafts = kind.startswith("qwen3.5")
    assert (
        "proposals by the plugin" in run(build_dir / "tests/bin/tf-exactness", *flags, *["--drafter", "own"] * drafts)
    ) == drafts


def test_a_reply_outlasts_the_prompt_cache_and_each_way_of_swapping(build_dir, tmp_path, target):
    builds = swapping.Builds(build_dir / "plugins/qwen.so", tmp_path / "builds")
    builds.publish()
    flags = [
        "--model",
        standin.write("toy-qwen3.5", tmp_path / "model"),
        "--target",
        target,
        "--context",
        1024,
        "--parallel",
        4,
    ]
    fields = {
        "prompt": list(range(1260, 1460)),
        "max_tokens": 300,
        "seed": 3,
        "ignore_eos": True,
        "return_token_ids": True,
    }
    with Server(build_dir, "--plugin", builds.path.parent, *flags, "--draft-depth", 2) as server:

        def complete(**more):
            return server.post("/v1/completions", **fields, **more)

        fresh, resumed = complete(draft=False), complete()
        assert resumed["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
        assert server.health()["counters"]["drafted"] > 0
        expected = fresh["choices"][0]["token_ids"]
        assert resumed["choices"][0]["token_ids"] == expected

        with swapping.traffic([lambda: complete()["choices"][0]["token_ids"]] * 3, [expected] * 3):
            for way, edits in swapping.EDITS_FOR_WAY.items():
                builds.publish(*edits)
                assert swapping.swap(server)["way"] == way
                builds.publish()
                swapping.swap(server)
