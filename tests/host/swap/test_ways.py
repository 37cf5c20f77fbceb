"""Lanes go on in a new build, in each of the three ways, and nothing of the old one is left."""

import ctypes
import functools
import itertools
import shutil
from pathlib import Path

import pytest

from reference import swapping
from reference.server import Server

MODELS = Path(__file__).resolve().parents[3]
FAMILIES = {"nemotron_bolt": MODELS / "models/demo", "nemotron_super": MODELS / "tests/models/toy-super"}


def test_no_build_is_loaded_where_an_earlier_one_lay(build_dir, bundled_model, tmp_path):
    """CUDA's runtime would take its kernels for the earlier build's."""
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path)
    builds.publish()
    extents = []
    with Server(build_dir, "--plugin", tmp_path, "--model", bundled_model, "--target", "cpu") as server:
        for _ in range(6):
            builds.publish()
            swapping.swap(server)
            maps = Path(f"/proc/{server.worker_pid()}/maps").read_text().splitlines()
            edges = [int(edge, 16) for line in maps if "/nemotron_bolt." in line for edge in line.split()[0].split("-")]
            extents.append((min(edges), max(edges)))
    assert all(end <= start for (_, end), (start, _) in itertools.pairwise(sorted(extents)))


def swap_live_lanes(server, builds, way, least_lanes):
    """There and back, until that many lanes have crossed."""
    lanes = 0
    for _ in range(15):
        for edits in swapping.EDITS_FOR_WAY[way], []:
            builds.publish(*edits)
            outcome = swapping.swap(server)
            assert (outcome["way"], outcome["unloaded_first"]) == (way, False)
            assert outcome["pause_ms"] > 0
            lanes += outcome["lanes"]
        if lanes >= least_lanes:
            return
    raise AssertionError(f"only {lanes} lanes were live")


@pytest.fixture(scope="module", params=FAMILIES)
def served(request, build_dir, target, tmp_path_factory):
    builds = swapping.Builds(build_dir / "plugins" / f"{request.param}.so", tmp_path_factory.mktemp("builds"))
    builds.publish()
    flags = ["--model", FAMILIES[request.param], "--target", target, "--context", 512, "--parallel", 4]
    with Server(build_dir, "--plugin", builds.path.parent, *flags, "--draft-depth", 3) as server:
        assert server.health()["drafter"] is not None
        yield server, builds


@pytest.mark.parametrize("way", ["snapshot", "replay"])
def test_replies_equal_their_unswapped_runs(served, streams, way):
    server, builds = served
    with streams(server):
        swap_live_lanes(server, builds, way, least_lanes=6)


def test_in_place_even_the_drafts_are_the_same(served, streams):
    server, builds = served
    with streams(server, observe=lambda reply: (reply["tokens"], reply["speculative"])):
        swap_live_lanes(server, builds, "in_place", least_lanes=12)
    assert server.health()["counters"]["accepted"] > 0


def test_steered_scored_and_constrained_requests_cross_too(build_dir, bundled_model, target, tmp_path):
    numbers = {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 9}, "minItems": 30}
    schema = {"type": "json_schema", "json_schema": {"name": "numbers", "schema": numbers}}
    steered = {"prompt": "Hello", "ignore_eos": True, "frequency_penalty": 1, "logit_bias": {"70": 3}, "logprobs": 2}
    asked = [
        ("/v1/completions", steered | {"max_tokens": 70}),
        ("/v1/completions", {"prompt": list(range(40, 340)), "echo": True, "logprobs": 1, "max_tokens": 5}),
        (
            "/v1/chat/completions",
            {"messages": [{"role": "user", "content": "Count."}], "response_format": schema, "max_tokens": 70},
        ),
    ]
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path)
    flags = ["--model", bundled_model, "--target", target, "--context", 512, "--parallel", 3]
    with Server(build_dir, "--plugin", tmp_path, *flags) as server:

        def ask(path, fields):
            return server.post(path, seed=1, temperature=1, **fields)["choices"]

        requests = [functools.partial(ask, *request) for request in asked]
        with swapping.traffic(requests, [request() for request in requests]):
            for edits in [*swapping.EDITS_FOR_WAY.values(), []] * 2:
                builds.publish(*edits)
                swapping.swap(server)


def test_two_models_of_one_checkpoint_keep_their_own_lanes(build_dir, toy, target, streams, tmp_path):
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path)
    models = ["--model", toy, "--name", "a", "--model", toy, "--name", "b"]
    flags = ["--plugin", tmp_path, "--target", target, "--context", 512, "--parallel", 2]
    with Server(build_dir, *models, *flags) as server, streams(server, 2, model="a"), streams(server, 3, model="b"):
        builds.publish()
        swaps = swapping.reload(server)["swaps"]
    assert [(swap["model"], swap["way"]) for swap in swaps] == [("a", "in_place"), ("b", "in_place")]


def test_the_checkpoints_may_be_gone_by_the_swap(build_dir, bundled_model, streams, tmp_path):
    folders = [shutil.copytree(bundled_model.with_name(name), tmp_path / name) for name in ("demo", "demo-drafter")]
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path / "plugins")
    flags = ["--model", folders[0], "--target", "cpu", "--context", 512]
    with Server(build_dir, "--plugin", builds.path.parent, *flags) as server, streams(server, 2):
        drafter = server.health()["drafter"]
        for folder in folders:
            shutil.rmtree(folder)
        builds.publish()
        assert swapping.swap(server)["way"] == "in_place"
        assert server.health()["drafter"] == drafter is not None


@pytest.mark.gpu
def test_no_weight_is_read_again(build_dir, bundled_model, streams, tmp_path):
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path / "plugins")
    flags = ["--model", bundled_model, "--target", "cuda", "--context", 512, "--draft-depth", 3]
    with (
        Server(build_dir, "--plugin", builds.path.parent, *flags) as server,
        streams(server, observe=lambda reply: (reply["tokens"], reply["speculative"])),
    ):
        loads = server.log.count("loading weights")
        builds.publish()
        assert swapping.swap(server)["reused_bytes"] > 0
    assert server.log.count("loading weights") == loads > 0


def free_device_bytes():
    """Of the whole card, so nothing else may be using it."""
    driver = ctypes.CDLL("libcuda.so.1")
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    return free.value


@pytest.mark.parametrize(
    ("on", "swaps"),
    [("cpu", 6), pytest.param("cpu", 200, marks=pytest.mark.slow), pytest.param("cuda", 20, marks=pytest.mark.gpu)],
)
def test_nothing_grows_over_many_swaps(build_dir, bundled_model, streams, tmp_path, on, swaps):
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path)
    builds.publish()
    # From each to the next, lanes go by snapshot, in place, by replay, in place and by replay.
    layout, both = swapping.EDITS_FOR_WAY["snapshot"], swapping.EDITS_FOR_WAY["replay"]
    cycle = [layout, layout, both, both, []]
    ways = []

    def usage_after(count):
        with streams(server, 8):
            for _ in range(count):
                builds.publish(*cycle[len(ways) % len(cycle)])
                ways.append(swapping.swap(server))
        server.wait_until(lambda health: health["lanes_busy"] == 0)
        # Requests' sockets close a moment after their replies.
        readings = [swapping.usage(server) for _ in range(20) if server.health()]
        return {key: min(reading[key] for reading in readings) for key in readings[0]} | {
            "device_free": free_device_bytes() if on == "cuda" else 0
        }

    flags = ["--model", bundled_model, "--target", on, "--context", 512, "--parallel", 8, "--prompt-cache-gib", 0.01]
    with Server(build_dir, "--plugin", tmp_path, *flags) as server:
        before = usage_after(len(cycle) if swaps > 6 else 3)
        after = usage_after(swaps if swaps > 6 else 3)
    print(before, after, f"{sum(way['lanes'] for way in ways)} lanes crossed in {len(ways)} swaps")
    assert {way["way"] for way in ways} == set(swapping.EDITS_FOR_WAY)
    assert sum(way["lanes"] for way in ways) > len(ways)
    assert [after[key] for key in ("threads", "builds_mapped")] == [before["threads"], before["builds_mapped"]]
    assert abs(after["descriptors"] - before["descriptors"]) <= 1  # the socket of the last look at /health
    # Either limit is under a twentieth of what one leaked workspace a swap would come to.
    assert before["device_free"] - after["device_free"] <= 8 << 20
    if swaps > 6:
        assert after["resident_kib"] - before["resident_kib"] <= 16 << 10
