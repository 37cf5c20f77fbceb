"""Whatever is wrong with a new build, the old one serves on and the reply says why."""

import pytest

from reference import swapping
from reference.server import Server


def build_id(server, name="nemotron_bolt"):
    return next(plugin["build_id"] for plugin in server.get("/v1/plugins")["data"] if plugin["name"] == name)


def assert_refused(server, words):
    before = build_id(server), swapping.usage(server)["builds_mapped"]
    change = swapping.reload(server)
    assert change["status"] == "failed"
    assert words in change["error"]
    assert (build_id(server), swapping.usage(server)["builds_mapped"]) == before


def swap_with_lanes(server, builds, old, new):
    """Swaps from one set of quirks to another, again if no lane happened to be past its prompt."""
    for _ in range(30):
        builds.publish_with(old)
        swapping.swap(server)
        builds.publish_with(new)
        if (outcome := swapping.swap(server))["lanes"] > 2:
            return outcome
    raise AssertionError("too few lanes were live")


@pytest.fixture(scope="module")
def served(quirky, toy, target):
    flags = ["--model", toy, "--target", target, "--context", 512, "--parallel", 4, "--trial-seconds", 3]
    with quirky("nemotron_bolt", *flags) as running:
        yield running


@pytest.mark.parametrize(
    ("quirks", "words"),
    [
        ("version", "it has ABI version 99"),
        ("crash", "it crashed (Aborted) in loading"),
        ("hang", " s in loading"),
        ("exit", "it exited with status 0 in loading"),
        ("dies-planning", "it crashed (Aborted) in planning"),
        ("dies-creating", "it crashed (Aborted) in create"),
        ("dies-in-round", "it crashed (Aborted) in submit"),
        ("no-plan", "a quirk of the build"),
        ("fails", "a quirk of the build"),
    ],
)
def test_a_bad_build_is_refused(served, streams, quirks, words):
    server, builds = served
    with streams(server, 2):
        builds.publish_with(quirks)
        assert_refused(server, words)


def test_bad_files_and_cp_over_a_loaded_plugin(build_dir, toy, target, streams, tmp_path):
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path)
    builds.publish()
    whole = builds.make()
    files = [
        (b"", "not a shared library"),
        (whole[: len(whole) // 2], "truncated"),
        (whole[:-100], "truncated"),
        (builds.make((b"\0__cxa_throw\0", b"\0__cxa_throz\0")), "undefined symbol: __cxa_throz"),
        (builds.make((b"tf_plugin_entry", b"tf_plugin_entrz")), "does not export tf_plugin_entry"),
    ]
    flags = ["--model", toy, "--target", target, "--context", 512]
    with Server(build_dir, "--plugin", tmp_path, *flags) as server, streams(server):
        for content, words in files:
            builds.path.write_bytes(content)  # into the very file, as cp does
            assert_refused(server, words)
        builds.path.write_bytes(whole)
        assert swapping.swap(server)["way"] == "in_place"


@pytest.mark.parametrize(
    ("old", "new", "way"),
    [
        ("", "torn-books", "snapshot"),
        ("", "torn-books no-restore", "replay"),
        ("", "torn-books no-snapshots", "replay"),
        ("pieces-only", "torn-books", "replay"),
        ("", "larger-pages", "replay"),
    ],
)
def test_lanes_take_the_next_way_when_one_is_barred(served, streams, old, new, way):
    server, builds = served
    with streams(server, max_tokens=300):
        assert swap_with_lanes(server, builds, old, new)["way"] == way


def test_the_old_build_takes_its_lanes_back_from_a_new_one_that_fails_midway(served, streams):
    server, builds = served
    builds.publish()
    swapping.swap(server)
    with streams(server, max_tokens=300):
        server.wait_until(lambda health: health["lanes_busy"] == 4)
        builds.publish_with("torn-books few-lanes")
        assert_refused(server, "a quirk of the build")


def test_builds_that_do_not_fit_together(quirky, toy, target, streams):
    flags = ["--model", toy, "--target", target, "--context", 512, "--parallel", 4]
    with quirky("nemotron_bolt", *flags, quirks="hog") as (server, builds), streams(server, max_tokens=300):
        builds.publish_with("fails")
        assert_refused(server, "a quirk of the build")
        assert "do not fit together" in server.log
        outcome = swap_with_lanes(server, builds, "hog", "hog")
        assert (outcome["way"], outcome["unloaded_first"]) == ("snapshot", True)
        assert (outcome["reused_bytes"] > 0) == (target == "cuda")
