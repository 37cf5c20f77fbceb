"""64 clients that ask, dawdle and vanish, and a few that are greedy, while the plugin is swapped under them. In the
first quarter the worker is also killed or made to crash; it then stays, so that a leak in it would show.

TF_SOAK_SECONDS sets for how long.
"""

import http.client
import json
import os
import random
import resource
import signal
import socket
import statistics
import struct
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from reference.faults import restart, signal_worker, worker
from reference.media_parts import image, picture, user
from reference.operation import CHAT, eventually, post_bytes, question, read_answer

pytestmark = pytest.mark.soak

CLIENTS = 64
LANES = 8
SECONDS = float(os.environ.get("TF_SOAK_SECONDS", "600"))
CALM_SECONDS = 6  # between two waves of greedy clients
CAP_MIB = 2 << 10  # counts what is reserved and never touched too
CROWD, GREEDY, NEIGHBOUR = "crowd", "greedy", "neighbour"  # the keys
STEERING = {
    1: {"response_format": {"type": "json_object"}},
    2: {"frequency_penalty": 0.5, "logprobs": True, "top_logprobs": 2},
    3: {"tools": [{"type": "function", "function": {"name": "get_weather"}}], "tool_choice": "required"},
}


@dataclass
class Case:
    path: str
    body: dict
    tokens: list  # of the request alone, with no drafts and no cache

    def request(self, key=CROWD, **fields):
        return keyed(key, self.path, self.body | fields)


def keyed(key, path, body):
    return post_bytes(path, body, f"x-api-key: {key}")


def bodies(dice):
    words = ["red", "seven", "What", "is", "12", "+", "naïve", "😀", "\n", "weather", "Oslo", "?"]
    for number in range(48):
        text = " ".join(dice.choices(words, k=dice.choice([3, 3, 20, 80])))
        system = {"role": "system", "content": f"You are helper {number % 3}. " * 20}
        body = {"seed": number, "temperature": dice.choice([0, 1, 1.5]), "max_tokens": dice.choice([1, 8, 24, 64])}
        body |= {"ignore_eos": number % 2 == 0, "return_token_ids": True}
        body |= STEERING.get(number % 12, {})
        if number % 4 == 0:
            yield "/v1/completions", body | {"prompt": text}
        else:
            pictures = [image(picture(number))] if number % 7 == 0 else []
            yield CHAT, body | {"messages": [system, user(*pictures, text)]}


def streamed_tokens(sock, pause=0.0):
    with http.client.HTTPResponse(sock) as response:
        response.begin()
        assert response.status == 200, response.read()
        for line in response:
            if line == b"data: [DONE]\n":
                return
            if line.startswith(b"data: "):
                yield from json.loads(line.removeprefix(b"data: "))["choices"][0].get("token_ids") or []
                time.sleep(pause)
    raise AssertionError("the stream ended without [DONE]")


def whole(sock, case, dice):
    for _ in range(dice.choice([1, 2])):
        sock.sendall(case.request())
        assert json.loads(read_answer(sock)[1])["choices"][0]["token_ids"] == case.tokens


def stream(sock, case, dice):
    sock.sendall(case.request(stream=True))
    assert list(streamed_tokens(sock)) == case.tokens


def read_slowly(sock, case, dice):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    sock.sendall(case.request(stream=True))
    time.sleep(dice.uniform(0, 5))
    assert list(streamed_tokens(sock, pause=0.05)) == case.tokens


def write_slowly(sock, case, dice):
    request = case.request(stream=True)
    step = len(request) // 20
    for at in range(0, len(request), step):
        sock.sendall(request[at : at + step])
        time.sleep(0.05)
    assert list(streamed_tokens(sock)) == case.tokens


def leave_in_the_request(sock, case, dice):
    request = case.request()
    sock.sendall(request[: dice.choice([0, 20, len(request) - 1])])


def leave_while_waiting(sock, case, dice):
    """While it is prepared, in the queue, or in its prompt."""
    sock.sendall(case.request(stream=dice.random() < 0.5, max_tokens=4000, ignore_eos=True))
    time.sleep(dice.choice([0, 0.002, 0.02, 0.2]))
    if dice.random() < 0.3:
        sock.shutdown(socket.SHUT_WR)


def leave_in_the_reply(sock, case, dice):
    sock.sendall(case.request(stream=True, max_tokens=4000))
    wanted = case.tokens[: dice.randint(1, len(case.tokens))]
    assert [token for _, token in zip(wanted, streamed_tokens(sock), strict=False)] == wanted


def ask_in_another_dialect(sock, case, dice):
    path, field, limit, end = dice.choice(
        [
            ("/v1/messages", "messages", "max_tokens", b"message_stop"),
            ("/v1/responses", "input", "max_output_tokens", b"completed"),
        ]
    )
    body = {field: [{"role": "user", "content": "What is 17 + 25?"}], "temperature": 0, limit: 200}
    stream = dice.random() < 0.5
    sock.sendall(keyed(CROWD, path, body | {"stream": stream}))
    if dice.random() < 0.5:
        sock.recv(1)
    else:
        assert (end if stream else b"17 + 25 = 42.") in read_answer(sock)[1]


def send_junk(sock, case, dice):
    sock.sendall(dice.choice([keyed(CROWD, case.path, b'{"messages": ['), b"\x16\x03\x01 junk\r\n\r\n"]))
    assert read_answer(sock)[0].status == 400


WAYS = [
    whole,
    stream,
    read_slowly,
    write_slowly,
    leave_in_the_request,
    leave_while_waiting,
    leave_in_the_reply,
    ask_in_another_dialect,
    send_junk,
]


def ask_for_too_much(sock, dice):
    sock.sendall(keyed(GREEDY, CHAT, question(n=128, logprobs=True, top_logprobs=20, max_tokens=8000)))
    assert b"reply_too_large" in read_answer(sock)[1]


def take_every_lane(sock, dice):
    stops = [f"{number:04}" * 1024 for number in range(64)]
    sock.sendall(keyed(GREEDY, CHAT, question(n=128, max_tokens=8000, ignore_eos=True, stop=stops)))
    time.sleep(dice.uniform(1, 4))


def leave_a_long_history(sock, dice):
    turns = [{"role": "user", "content": "What is 17 + 25? " * 44}] * 10_000
    sock.sendall(keyed(GREEDY, CHAT, {"messages": [*turns, user(*[image(picture(0))] * dice.randint(0, 1))]}))


def send_too_long_a_prompt(sock, dice):
    sock.sendall(keyed(GREEDY, CHAT, question("seven " * 500_000)))
    assert b"context_length_exceeded" in read_answer(sock)[1]


def pass_text_as_a_picture(sock, dice):
    sock.sendall(keyed(GREEDY, CHAT, question("data:" + "a" * (32 << 20))))
    assert read_answer(sock)[0].status == 413


GREEDY_WAYS = [ask_for_too_much, take_every_lane, take_every_lane, send_too_long_a_prompt, pass_text_as_a_picture]
GREEDY_WAYS += [leave_a_long_history] * 12


def visit_greedily(server, way, dice):
    with server.connect() as sock:
        way(sock, dice)


def run_neighbour(server, case, ending):
    """For each of its requests, how many others got a lane while it waited."""
    passed_by = []
    try:
        while not ending.wait(0.2):
            with server.connect() as sock:
                sock.sendall(case.request(NEIGHBOUR))
                reply = json.loads(read_answer(sock)[1])
            assert reply["choices"][0]["token_ids"] == case.tokens
            passed_by.append(reply["tensorfold"]["admitted_ahead"])
    finally:
        ending.set()
    return passed_by


def run_client(server, cases, number, ending):
    dice, done = random.Random(number), Counter()
    try:
        while not ending.wait(dice.uniform(0, 1)):
            way = dice.choice(WAYS)
            with server.connect() as sock:
                way(sock, dice.choice(cases), dice)
                if dice.random() < 0.5:  # a reset in place of a goodbye
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            done[way.__name__] += 1
    finally:
        ending.set()
    return done


def test_soak(serve, build_dir, bundled_model, tmp_path):
    alone = serve("--no-drafts", "--prompt-cache-gib", 0, "--parallel", 1)
    cases = [Case(p, body, alone.post(p, **body)["choices"][0]["token_ids"]) for p, body in bodies(random.Random(0))]

    plugin, build = tmp_path / "nemotron_bolt.so", (build_dir / "plugins" / "nemotron_bolt.so").read_bytes()
    plugin.write_bytes(build)
    # The cache is small, so that it is soon full and evicting.
    flags = ["--plugin", tmp_path, "--parallel", LANES, "--prompt-cache-gib", 0.02, "--trial-seconds", 200]
    flags += [f"--api-key={key}" for key in (CROWD, GREEDY, NEIGHBOUR)]
    server = serve(*flags, "--drafter", bundled_model.with_name("demo-drafter"))
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (CAP_MIB << 20,) * 2)
    server.health()  # libuv keeps a spare descriptor from its first connection on
    descriptors = server.descriptors()
    ending, memory, moved_lanes = threading.Event(), [], []
    with ThreadPoolExecutor(CLIENTS + 1 + len(GREEDY_WAYS)) as pool:
        clients = [pool.submit(run_client, server, cases, number, ending) for number in range(CLIENTS)]
        neighbour = pool.submit(run_neighbour, server, min(cases, key=lambda case: len(case.tokens)), ending)
        dice = random.Random(0)
        ends_at = time.monotonic() + SECONDS
        try:
            while time.monotonic() < ends_at and not ending.wait(CALM_SECONDS):
                memory.append(server.mib("RssAnon") + server.mib("RssAnon", server.worker_pid()))
                wave = [pool.submit(visit_greedily, server, way, random.Random(dice.random())) for way in GREEDY_WAYS]
                plugin.write_bytes(build + b"%d" % len(memory))
                (change,) = server.request("POST", "/v1/plugins/reload", {}, {"x-api-key": CROWD})[1]["changes"]
                assert change["unmapped"], change
                moved_lanes.append(change["swaps"][0]["lanes"])
                if time.monotonic() < ends_at - 0.75 * SECONDS:
                    with restart(server):
                        signal_worker(server, (signal.SIGKILL, signal.SIGABRT)[len(memory) % 2])
                for visit in wave:
                    visit.result()
        finally:
            ending.set()
        done = sum((client.result() for client in clients), Counter())
        passed_by = neighbour.result()

    server.wait_until(lambda model: model["lanes_busy"] == model["queued"] == 0)
    eventually(lambda: server.descriptors() <= descriptors)
    health = server.health()
    quarter = max(1, len(memory) // 4)
    early, late = statistics.median(memory[quarter : 2 * quarter]), statistics.median(memory[-quarter:])
    print(f"\n{done.total()} visits: {dict(done)}\n{health['generated_tokens']} tokens; {health['counters']}")
    print(f"{len(moved_lanes)} swaps moved {sum(moved_lanes)} lanes; MiB: {' '.join(f'{mib:.0f}' for mib in memory)}")
    print(f"second quarter {early:.1f} MiB, last quarter {late:.1f} MiB, at most {server.mib('VmHWM'):.0f} MiB")
    print(f"{worker(server)['restarts']} workers were lost")
    print(f"the neighbour's requests, by how many went ahead: {dict(Counter(passed_by))}")
    assert max(passed_by) <= 2  # one turn for each other key
    assert len(done) == len(WAYS)
    assert sum(moved_lanes) > 0
    assert worker(server)["restarts"] > 0
    assert " error: " not in server.log
    assert late < 1.05 * early
