"""The worker crashes, hangs or is killed, and no client loses a token."""

import functools
import itertools
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from reference import media_parts, radio_standin, swapping, vae_standin
from reference.faults import restart, signal_worker, worker
from reference.operation import CHAT, Thermostat, eventually, metrics, question
from reference.server import Server

COMPLETIONS = "/v1/completions"
POISON_SEED = 666
DIGITS = {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 9}, "minItems": 20}
TOOL = {"name": "note", "strict": True, "parameters": {"type": "object", "properties": {"digits": DIGITS}}}
TOOL["parameters"] |= {"required": ["digits"], "additionalProperties": False}
KINDS = [
    (COMPLETIONS, {"prompt": "Once upon a time", "ignore_eos": True, "temperature": 2, "draft": False}),
    (COMPLETIONS, {"prompt": "one two three " * 30, "ignore_eos": True, "temperature": 0.5}),
    (COMPLETIONS, {"prompt": "Hello", "ignore_eos": True, "frequency_penalty": 1, "logprobs": 2, "n": 2}),
    (COMPLETIONS, {"prompt": list(range(40, 100)), "echo": True, "logprobs": 1, "ignore_eos": True}),
    (CHAT, question("What is 17 + 25?", temperature=0, stop=["25 = 4"])),
    (CHAT, question("Count.", response_format={"type": "json_schema", "json_schema": {"name": "d", "schema": DIGITS}})),
    (CHAT, question("Note.", tools=[{"type": "function", "function": TOOL}], tool_choice="required")),
    (CHAT, question(messages=[media_parts.user(media_parts.image(media_parts.picture(1)), "What?")], ignore_eos=True)),
]
KIND_OF_FAULT = {"abort": "crash", "segv": "crash", "exit": "crash", "kill": "kill", "hang": "hang", "stop": "hang"}
KIND_OF_FAULT |= {"lost": "device", "illegal": "device"}
PLACES = ["round", "prompt", "snapshot", "swap"]


def streamed(server, path, fields):
    """All that each choice's events say, but for the calls' random ids."""
    choices = {}
    for event in server.stream(path, **fields, return_token_ids=True):
        assert "error" not in event, event
        for choice in event["choices"]:
            for call in choice.get("delta", {}).get("tool_calls") or []:
                call.pop("id", None)
            choices.setdefault(choice["index"], []).append(choice)
    return choices


def cause_fault(server, builds, place, fault):
    with restart(server) as last:
        builds.arm(place, fault)
        if place == "swap":
            builds.publish_with()
            # A GPU may report its fault only at the first round after the swap.
            assert swapping.reload(server)["status"] == "failed" or fault == "illegal"
    assert last["kind"] == KIND_OF_FAULT[fault], last
    return last["cause"]


def faults_of_all_kinds(count):
    dice = random.Random(0)
    pairs = list(itertools.product(PLACES, ["abort", "segv", "exit", "kill", "hang", "stop", "lost"]))
    return [pair for _ in range(count // len(pairs) + 1) for pair in dice.sample(pairs, len(pairs))][:count]


FEW = [("round", "segv"), ("prompt", "kill"), ("snapshot", "abort"), ("swap", "lost"), ("round", "hang")]
ON_A_GPU = [*FEW, *((place, "illegal") for place in PLACES), ("round", "kill")]


@pytest.mark.parametrize(
    ("on", "lanes", "faults"),
    [
        ("cpu", 8, FEW),
        pytest.param("cpu", 32, faults_of_all_kinds(100), marks=pytest.mark.slow),
        pytest.param("cuda", 32, ON_A_GPU, marks=pytest.mark.gpu),
    ],
    ids=["few", "hundred", "gpu"],
)
def test_faults_change_no_reply(quirky, bundled_model, on, lanes, faults):
    flags = ["--model", bundled_model, "--target", on, "--context", 1024, "--parallel", lanes + 4, "--draft-depth", 2]
    limit = 5 if on == "cuda" else 2  # there `create` records graphs
    flags += ["--watchdog-seconds", limit, "--trial-seconds", limit, "--prompt-cache-gib", 0.02]
    with quirky("nemotron_bolt", *flags) as (server, builds):
        requests = [
            functools.partial(streamed, server, path, fields | {"seed": seed, "max_tokens": 64})
            for seed, (path, fields) in zip(range(lanes), itertools.cycle(KINDS))
        ]
        expected = [request() for request in requests]
        assert "".join(choice["delta"].get("content") or "" for choice in expected[4][0]) == "17 + "

        def usage_after(some):
            with swapping.traffic(requests, expected):
                for place, fault in some:
                    tokens = server.health()["generated_tokens"]
                    server.wait_until(lambda health, least=tokens + 2 * lanes: health["generated_tokens"] > least)
                    cause = cause_fault(server, builds, place, fault)
                    assert fault != "illegal" or "illegal" in cause
            # A new worker, and time for sockets to close and for freed memory to go back.
            with restart(server):
                signal_worker(server)
            time.sleep(2.5 if len(faults) > 10 else 0.3)
            return swapping.usage(server)

        before, after = usage_after(faults[: len(faults) // 4]), usage_after(faults[len(faults) // 4 :])
        print(before, after)
        assert worker(server)["restarts"] >= len(faults) + 2
        assert " error: " not in server.log
    assert after["builds_mapped"] == before["builds_mapped"]
    if on == "cuda":  # whose driver has threads and descriptors of its own
        return
    assert after["threads"] <= before["threads"] + len(requests) // len(KINDS)  # one may start for each picture at once
    assert abs(after["descriptors"] - before["descriptors"]) <= 1  # the socket of the last look at /health
    if len(faults) > 10:  # half of what one leaked copy of the model's tokenizer a fault would come to
        assert (
            after["resident_kib"] - before["resident_kib"]
            <= 75 * (bundled_model / "tokenizer.json").stat().st_size >> 11
        )


@pytest.fixture
def served(quirky, toy):
    flags = ["--model", toy, "--target", "cpu", "--context", 512, "--parallel", 4]
    return functools.partial(quirky, "nemotron_bolt", *flags)


def test_a_restart_shows_in_health_metrics_and_the_log(served, streams):
    with served() as (server, builds):
        with streams(server, 2):
            cause = cause_fault(server, builds, "round", "segv")
        assert "crashed (Segmentation fault) in submit" in cause
        assert cause.endswith("of plugin nemotron_bolt")
        assert cause in server.log
        counts = metrics(server)
        assert [counts["tf_host_worker_restarts_total", kind] for kind in ("crash", "kill")] == [1, 0]
        assert counts["tf_host_worker_up",] == 1
        assert server.health()["generated_tokens"] >= 4 * 70, "the totals began again"


def test_only_the_worker_holds_plugins_and_it_ends_with_its_server(build_dir):
    with Server(build_dir, "--target", "cpu", status=-signal.SIGKILL) as server:
        pid = server.worker_pid()
        assert "nemotron_bolt" in Path(f"/proc/{pid}/maps").read_text()
        assert "nemotron_bolt" not in Path(f"/proc/{server.process.pid}/maps").read_text()
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):  # as a terminal sends to the whole group
            os.kill(pid, number)
        assert server.post(CHAT, **question())["choices"]
        assert server.worker_pid() == pid
        os.kill(pid, signal.SIGSTOP)
        server.process.kill()
        stat = Path(f"/proc/{pid}/stat")
        eventually(lambda: not stat.exists() or ") Z " in stat.read_text())


@pytest.mark.parametrize("fields", [{"seed": POISON_SEED}, {"prompt": [POISON_SEED] * 9}], ids=["round", "prompt"])
def test_a_request_that_brings_the_worker_down_again_fails_alone(served, streams, fields):
    with served(quirks="allergic") as (server, _), streams(server, 6, max_tokens=200):
        status, reply = server.request("POST", COMPLETIONS, {"prompt": "Hello", "max_tokens": 4} | fields)
        assert status == 500
        assert "this request brings the engine down" in reply["error"]["message"]
        assert "crashed (Aborted)" in reply["error"]["message"]


def test_a_waiting_stream_is_kept_alive_and_may_be_cancelled_with_no_worker(build_dir, tmp_path):
    thermostat = Thermostat(tmp_path)
    flags = ["--target", "cpu", "--idle-seconds", 1, "--watchdog-seconds", 0, "--prompt-cache-gib", 0]
    with Server(build_dir, *flags, env=thermostat.env) as server:
        expected = server.post(CHAT, **question())["tensorfold"]["token_sha256"]
        thermostat.set(90)
        with closing(server.send("POST", CHAT, question(stream=True))) as client:
            with closing(server.send("POST", CHAT, question(stream=True))):
                server.wait_until(lambda model: model["lanes_busy"] == 2)
                signal_worker(server, signal.SIGSTOP)
            response = client.getresponse()
            assert any(line.startswith(b":") for line in response)
            signal_worker(server)
            thermostat.set(40)
            assert expected.encode() in response.read()
        server.wait_until(lambda model: model["lanes_busy"] == model["queued"] == 0)


def test_a_begun_reply_gets_its_lane_back_before_the_queue(quirky, bundled_model):
    flags = ["--model", bundled_model, "--target", "cpu", "--context", 1024, "--parallel", 1, "--no-drafts"]
    with quirky("nemotron_bolt", *flags) as (server, builds), ThreadPoolExecutor() as pool:
        builds.dawdle()
        path, fields = KINDS[5]  # its schema takes a new worker some time
        begun = pool.submit(server.post, path, **fields | {"max_tokens": 30})
        server.wait_until(lambda health: health["generated_tokens"] > 0)
        queued = pool.submit(server.post, COMPLETIONS, prompt="Hello", ignore_eos=True, max_tokens=100, seed=1)
        server.wait_until(lambda health: health["queued"] == 1)
        with restart(server):
            signal_worker(server)
        assert begun.result()["speculative"]["tokens_per_round"] == 1
        assert not queued.done()
        builds.hurry()


def embed(server, picture):
    return server.post("/v1/embeddings", input=picture)["data"]


def round_trip(server, picture):
    rows = server.post("/v1/images/encode", image=picture)
    return rows, server.post("/v1/images/decode", **rows)["data"]


@pytest.mark.parametrize(
    ("plugin", "write", "call"),
    [
        ("radio", lambda folder: radio_standin.write("toy-radio", folder), embed),
        (
            "idol",
            lambda folder: vae_standin.write(vae_standin.SPECK, vae_standin.draw(vae_standin.SPECK), folder),
            round_trip,
        ),
    ],
    ids=["tower", "VAE"],
)
def test_a_job_is_run_again(quirky, tmp_path, plugin, write, call):
    picture = media_parts.data_url(media_parts.picture(0, 64, 64))
    with quirky(plugin, "--model", write(tmp_path / "model"), "--target", "cpu") as (server, builds):
        expected = call(server, picture)
        for fault in ("abort", "lost"):
            with restart(server):
                builds.arm("step", fault)
                assert call(server, picture) == expected


def test_chat_recovers_too(build_dir, quirky_builds, bundled_model):
    builds = quirky_builds("nemotron_bolt")
    command = [build_dir / "bin/tf-host", "chat", "--model", bundled_model, "--target", "cpu", "--temperature", "0"]
    command += ["--plugin", builds.path.parent, "What is 17 + 25?"]
    builds.arm("round", "kill")
    done = subprocess.run(command, env=builds.env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    assert "17 + 25 = 42." in done.stdout
    assert "the worker was killed" in done.stderr


def test_a_crash_at_the_start_names_the_plugin_and_the_call(served):
    with pytest.raises(RuntimeError, match=r"(?s)status 1.*crashed \(Aborted\) in create of plugin nemotron_bolt"):
        served(quirks="dies-creating").__enter__()


def test_a_crash_as_a_build_is_loaded_leaves_no_copy_of_it(build_dir, quirky_builds, toy, tmp_path):
    builds = quirky_builds("nemotron_bolt")
    flags = ["--plugin", builds.path.parent, "--model", toy, "--target", "cpu", "--context", 512]
    with Server(build_dir, *flags, env=builds.env | {"TMPDIR": str(tmp_path)}) as server:
        builds.publish_with("crash")
        assert "in loading" in swapping.reload(server)["error"]
        assert list(tmp_path.iterdir()) == []


def test_a_worker_under_a_wrapper(build_dir, tmp_path):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text('#!/bin/sh\necho "wrapped with $1"\nshift\n"$@"\necho "its status is $?"\n')
    wrapper.chmod(0o700)
    with Server(build_dir, "--target", "cpu", env=os.environ | {"TF_WORKER_WRAPPER": f"{wrapper} -x"}) as server:
        assert server.post(CHAT, **question())["choices"]
    assert "wrapped with -x" in server.log
    assert "its status is 0" in server.log


def test_a_new_worker_keeps_the_budget_that_a_context_may_have_been_cut_to(build_dir):
    with Server(build_dir, "--target", "cpu", "--parallel", 1) as server:
        taken = b"x" * (256 << 20)  # so that less is free
        with restart(server):
            signal_worker(server)
        del taken
        planned = server.health()["device_bytes"] / 2**30
    first, second = map(float, re.findall(r"KV pool .* of ([\d.]+) GiB", server.log))
    assert first <= second <= first + planned + 0.01  # a tower may take less than it plans, and the log rounds


def test_a_new_worker_keeps_the_context_though_its_build_could_give_more(quirky, toy):
    flags = ["--model", toy, "--target", "cpu", "--parallel", 1, "--no-drafts"]
    with quirky("nemotron_bolt", *flags, quirks="shorter") as (server, builds):
        before = server.get("/v1/models")
        builds.publish_with()
        swapping.swap(server)
        with restart(server) as last:
            signal_worker(server)
        assert (last["kind"], server.get("/v1/models")) == ("kill", before)


def test_a_new_worker_goes_by_the_small_files_that_the_server_read(build_dir, bundled_model, tmp_path):
    model = shutil.copytree(bundled_model, tmp_path / "demo")
    with Server(build_dir, "--model", model, "--target", "cpu") as server:
        path, fields = KINDS[5]
        expected = streamed(server, path, fields)
        (model / "tokenizer.json").write_text("{")
        with restart(server):
            signal_worker(server)
        assert streamed(server, path, fields) == expected


@pytest.mark.parametrize("words", ["device fault", pytest.param("has changed on disk", marks=pytest.mark.slow)])
def test_a_server_that_cannot_recover_says_so_and_exits(quirky, bundled_model, tmp_path, words):
    model = shutil.copytree(bundled_model, tmp_path / "demo")
    quirks = "loses-device" if words == "device fault" else ""
    with (
        quirky("nemotron_bolt", "--model", model, "--target", "cpu", quirks=quirks, status=1) as (server, _),
        ThreadPoolExecutor() as pool,
    ):
        if not quirks:
            weights = next(model.glob("*.safetensors"))
            Path(shutil.copy(weights, tmp_path)).replace(weights)
            signal_worker(server)
        asked = pool.submit(server.request, "POST", CHAT, question())
        eventually(lambda: server.request("GET", "/health")[0] == 503)
        assert words in json.dumps(server.request("GET", "/health")[1]["models"])
        assert asked.result()[0] == 500
        assert words in asked.result()[1]["error"]["message"]
        assert server.process.wait(60) == 1
