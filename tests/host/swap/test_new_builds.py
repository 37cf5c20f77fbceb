"""A new build is measured against the old, and one that goes wrong later is rolled back."""

import functools
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reference import swapping
from reference.faults import restart, signal_worker, worker
from reference.operation import eventually
from reference.server import Server

ROLLBACK = "/v1/plugins/rollback"
SHORT = {"prompt": [50, 60, 70], "max_tokens": 20, "temperature": 0}
LONG = {"prompt": list(range(40, 140)), "max_tokens": 400, "seed": 7, "temperature": 1, "frequency_penalty": 0.5}


def build_id(server):
    return next(each["build_id"] for each in server.get("/v1/plugins")["data"] if each["name"] == "nemotron_bolt")


def tokens(server, fields):
    return swapping.completion(server, **fields)["tokens"]


@pytest.fixture
def serve(quirky, toy, target):
    flags = ["--model", toy, "--target", target, "--context", 512, "--parallel", 4, "--draft-depth", 1]
    return functools.partial(quirky, "nemotron_bolt", *flags)


def begin(pool, server, builds):
    """A long reply that has tokens, and that gets on only slowly until `builds.hurry()`."""
    builds.dawdle()
    before = server.health()["generated_tokens"]
    reply = pool.submit(tokens, server, LONG)
    server.wait_until(lambda health: health["generated_tokens"] > before + 2)
    return reply


def test_equal_bits_are_found_equal(serve):
    with serve() as (server, builds):
        builds.publish_with()
        probe = swapping.swap(server)["probe"]
        assert (probe["equal_bits"], probe["kl"]) == (True, 0)
        assert min(probe["old_ms"], probe["new_ms"]) > 0
        eventually(lambda: "its probe has equal bits (KL 0)" in server.log)


@pytest.mark.parametrize("is_killed", [False, True], ids=["", "killed"])
def test_a_reply_ends_on_the_build_that_began_it_and_new_ones_take_the_new(serve, is_killed):
    with serve(quirks="other-bits") as (server, _):
        new_short = tokens(server, SHORT)
    with serve() as (server, builds), ThreadPoolExecutor() as pool:
        old_long, mapped = tokens(server, LONG), swapping.usage(server)["builds_mapped"]
        assert tokens(server, SHORT) != new_short
        reply = begin(pool, server, builds)
        builds.publish_with("other-bits")
        change = swapping.reload(server)
        (swap,) = change["swaps"]
        assert (swap["probe"]["equal_bits"], swap["replies_on_old_build"], change["unmapped"]) == (False, 1, False)
        assert swap["probe"]["kl"] > 0
        if is_killed:
            with restart(server):
                signal_worker(server)
        assert tokens(server, SHORT) == new_short
        assert not reply.done()
        builds.hurry()
        assert reply.result() == old_long
        eventually(lambda: swapping.usage(server)["builds_mapped"] == mapped)


def test_a_reply_leaves_an_old_build_that_keeps_crashing(serve):
    with serve() as (server, builds), ThreadPoolExecutor() as pool:
        good = build_id(server)
        builds.publish_with("other-bits dies-hurried")
        swapping.swap(server)
        bad = build_id(server)
        reply = begin(pool, server, builds)
        assert server.post(ROLLBACK)["changes"][0]["swaps"][0]["replies_on_old_build"] == 1
        builds.hurry()
        assert len(reply.result()) == LONG["max_tokens"]
        assert f"build {bad[:12]} of nemotron_bolt is set aside" in worker(server)["last_restarts"][-1]["cause"]
        assert build_id(server) == good


def test_with_no_room_for_both_builds_the_swap_waits_for_the_reply(serve):
    with serve(quirks="hog") as (server, builds), ThreadPoolExecutor() as pool:
        old_long, old_short = tokens(server, LONG), tokens(server, SHORT)
        reply = begin(pool, server, builds)
        builds.publish_with("other-bits")
        swap = pool.submit(swapping.swap, server)
        eventually(lambda: "new requests wait until" in server.log)
        short = pool.submit(tokens, server, SHORT)
        server.wait_until(lambda health: health["queued"] == 1)
        builds.hurry()
        assert (reply.result(), swap.result()["lanes"]) == (old_long, 0)
        assert short.result() != old_short


def test_an_immediate_reload_changes_the_build_in_the_middle_of_a_reply(serve):
    with serve() as (server, builds), ThreadPoolExecutor() as pool:
        old_long = tokens(server, LONG)
        reply = begin(pool, server, builds)
        builds.publish_with("other-bits")
        (change,) = server.post("/v1/plugins/reload", immediate=True)["changes"]
        assert (change["unmapped"], change["swaps"][0]["lanes"]) == (True, 1)
        builds.hurry()
        assert reply.result()[:2] == old_long[:2]
        assert reply.result() != old_long


def test_a_build_that_wrongly_pins_its_numerics_is_given_no_kept_state(serve, tmp_path):
    fields = LONG | {"max_tokens": 1}
    with serve("--prompt-cache-disk", tmp_path, quirks="pinned") as (server, builds):
        server.post("/v1/completions", **fields)
        builds.publish_with("pinned other-bits")
        swapping.swap(server)
        assert server.post("/v1/completions", **fields)["usage"]["prompt_tokens_details"]["cached_tokens"] == 0


@pytest.mark.parametrize("quirk", ["dies-later", "hangs-later"])
def test_a_build_that_fails_after_its_swap_is_set_aside(serve, target, quirk):
    fields = LONG | {"max_tokens": 20}
    with serve("--watch", "--watchdog-seconds", 5 if target == "cuda" else 2) as (server, builds):
        good, expected = build_id(server), tokens(server, fields)
        builds.publish_with(quirk)
        eventually(lambda: build_id(server) != good)
        bad = build_id(server)
        with restart(server) as last:
            assert tokens(server, fields) == expected
        assert f"build {bad[:12]} of nemotron_bolt is set aside" in last["cause"]
        builds.path.touch()
        time.sleep(1)  # several looks
        assert build_id(server) == good
        builds.publish_with()
        eventually(lambda: build_id(server) not in (good, bad))


def test_a_build_under_a_new_name_falls_back_to_the_one_that_it_replaced(build_dir, quirky_builds, toy, tmp_path):
    fields = LONG | {"max_tokens": 20}
    builds = quirky_builds("nemotron_bolt", "dies-later")
    (tmp_path / "bin").mkdir()  # a program with no plugins beside it
    shutil.copy(build_dir / "bin/tf-host", tmp_path / "bin")
    folder = builds.path.parent
    newer = builds.path.replace(folder / ".newer")
    older = Path(shutil.copy(build_dir / "plugins/nemotron_bolt.so", folder / "v1.so"))
    flags = ["--plugin", folder, "--model", toy, "--target", "cpu", "--context", 512]
    with Server(tmp_path, *flags, env=builds.env) as server:
        expected = tokens(server, fields)
        older.unlink()
        newer.replace(folder / "v2.so")
        assert [change["status"] for change in server.post("/v1/plugins/reload")["changes"]] == ["removed", "added"]
        assert tokens(server, fields) == expected
        assert [plugin["name"] for plugin in server.get("/v1/plugins")["data"]] == ["v1"]


def test_a_hung_warm_up_holds_up_neither_streams_nor_the_next_reload(serve, streams):
    with serve("--trial-seconds", 600) as (server, builds), ThreadPoolExecutor() as pool:
        pid = server.worker_pid()
        with streams(server, 2) as counts:
            builds.publish_with("hangs-in-round")
            hung = pool.submit(swapping.reload, server)
            eventually(lambda: "a quirk hangs" in server.log)
            before = min(counts)
            eventually(lambda: min(counts) > before + 1)
            reply = begin(pool, server, builds)  # so that the worker is never idle
            builds.publish_with()
            assert swapping.reload(server)["swaps"][0]["way"] == "in_place"
            assert "it hung" in hung.result()["error"]
            assert server.worker_pid() == pid
            builds.hurry()
            reply.result()
        eventually(lambda: worker(server)["restarts"] == 1)


def test_a_trial_that_another_plugin_cuts_short_is_made_again_after_it(serve, build_dir):
    with serve("--watch", "--trial-seconds", 600) as (server, builds):
        good = build_id(server)
        builds.publish_with("hangs-in-round")
        eventually(lambda: "a quirk hangs" in server.log)
        swapping.Builds(build_dir / "examples/minimal.so", builds.path.parent, "other").publish()
        eventually(lambda: server.log.count("a quirk hangs") == 2)
        assert "plugin other is added" in server.log
        builds.publish_with()
        eventually(lambda: build_id(server) != good)


def test_a_rollback_on_request(serve):
    with serve() as (server, builds):
        status, reply = server.request("POST", ROLLBACK)
        assert (status, "no plugin has an earlier build" in reply["error"]["message"]) == (400, True)
        ids, expected = [build_id(server)], tokens(server, SHORT)
        for quirks in ("", "other-bits"):
            builds.publish_with(quirks)
            swapping.swap(server)
            ids.append(build_id(server))
        for fields in ({}, {"plugin": "nemotron_bolt"}):
            (change,) = server.post(ROLLBACK, **fields)["changes"]
            assert (change["status"], change["old_build_id"], build_id(server)) == ("swapped", ids.pop(), ids[-1])
        with restart(server):
            signal_worker(server)
        assert (build_id(server), tokens(server, SHORT)) == (ids[0], expected)
        for fields, words in [({"plugin": "absent"}, "no plugin named"), ({"path": "x"}, "takes no fields but")]:
            status, reply = server.request("POST", ROLLBACK, fields)
            assert (status, words in reply["error"]["message"]) == (400, True)
        assert server.request("POST", ROLLBACK, {}, {"X-Forwarded-For": "192.0.2.1"})[0] == 403
        assert not swapping.swap(server)["probe"]["equal_bits"], "a reload takes the file again"
