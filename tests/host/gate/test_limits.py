"""The limits that are quick to reach. The large ones are in tests/soak."""

import json
import select
from contextlib import ExitStack, closing

import pytest

from reference.operation import CHAT, eventually, fetch, post_bytes, question, read_answer, read_to_end
from reference.server import TIMEOUT

ENDLESS = {"prompt": "a", "ignore_eos": True, "stream": True, "return_token_ids": True}
# Every event of a stream repeats it, so a few tokens make a large backlog.
LONG_NAME = "m" * 100_000


def test_a_full_queue_answers_429_until_there_is_room(serve, thermostat):
    thermostat.set(90)
    with serve("--parallel", 1, "--max-queue", 2) as server, ExitStack() as stack:
        held = [stack.enter_context(closing(server.send("POST", CHAT, question()))) for _ in range(3)]
        server.wait_until(lambda model: model["queued"] == 2)
        for path, kind in [(CHAT, ("code", "rate_limit_exceeded")), ("/v1/messages", ("type", "rate_limit_error"))]:
            with server.connect() as sock:
                sock.sendall(post_bytes(path, question(stream=True)))
                response, body = read_answer(sock)
            assert (response.status, response.headers["Retry-After"]) == (429, "1")
            assert kind in json.loads(body)["error"].items()
        assert server.post("/tokenize", prompt="a")["count"] == 1

        held.pop().close()
        eventually(lambda: " 499 " in server.log)
        held.append(stack.enter_context(closing(server.send("POST", CHAT, question()))))
        server.wait_until(lambda model: model["queued"] == 2)
        thermostat.set(40)
        assert [client.getresponse().status for client in held] == [200] * 3


@pytest.mark.parametrize(("queue", "share"), [(4, 2), (0, 1)])
def test_a_key_that_fills_the_queue_leaves_another_its_share(serve, thermostat, queue, share):
    thermostat.set(90)
    keys = ["--api-key", "a", "--api-key", "b", "--api-key", "a"]
    with serve("--parallel", 1, "--max-queue", queue, *keys) as server, ExitStack() as stack:
        held = []
        for key, room in [("a", 1 + queue), ("b", share)]:
            request = ("POST", CHAT, question(max_tokens=1), {"x-api-key": key})
            sent = [stack.enter_context(closing(server.send(*request))) for _ in range(room + 1)]
            # The heat holds back every answer but the refusal.
            answered = select.select([client.sock for client in sent], [], [], TIMEOUT)[0]
            assert [client.getresponse().status for client in sent if client.sock in answered] == [429]
            held += [client for client in sent if client.sock and client.sock not in answered]
        thermostat.set(40)
        assert [client.getresponse().status for client in held] == [200] * (1 + queue + share)


def test_with_no_queue_one_request_after_another_is_never_refused(serve):
    with serve("--parallel", 1, "--max-queue", 0) as server:
        assert {server.request("POST", CHAT, question(max_tokens=1))[0] for _ in range(20)} == {200}


def test_a_connection_over_the_limit_is_told_so(serve):
    with serve("--max-connections", 2) as server:
        with server.connect(), server.connect() as second, server.connect() as silent:
            response = fetch(server, "POST", CHAT)
            assert (response.status, response.headers["Retry-After"]) == (503, "1")
            assert b"--max-connections" in response.body
            second.sendall(post_bytes(CHAT, question()))
            assert read_answer(second)[0].status == 200
            assert read_to_end(silent) == b""
        eventually(lambda: fetch(server, "GET", "/health").status == 200)


def test_a_client_that_keeps_the_server_waiting_is_dropped(serve):
    with serve("--idle-seconds", 0.3) as server:
        for sent in [b"", post_bytes(CHAT, question())[:-1]]:
            with server.connect() as sock:
                sock.sendall(sent)
                assert read_to_end(sock) == b""
        with server.connect() as sock:
            sock.sendall(b"GET /health HTTP/1.1\r\nX: ")
            for _ in range(1000):
                if select.select([sock], [], [], 0.02)[0]:
                    return
                sock.sendall(b"x")
            pytest.fail("a trickling head was never cut off")


def test_a_stream_is_kept_alive_through_a_long_prompt(serve, thermostat):
    thermostat.set(90)
    with serve("--idle-seconds", 1) as server, closing(server.send("POST", CHAT, question(stream=True))) as client:
        lines = client.getresponse()
        for _ in range(5):  # longer than the idle time
            assert b": keep-alive\n" in lines
        thermostat.set(40)
        assert lines.read().endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize("flags", [["--name", LONG_NAME], ["--name", "m" * 2000, "--idle-seconds", 0.5]])
def test_a_reader_that_falls_behind_or_stalls_is_dropped(serve, tmp_path, flags):
    with serve("--socket", tmp_path / "s", *flags) as server, server.connect() as sock:
        sock.sendall(post_bytes("/v1/completions", ENDLESS | {"max_tokens": 400}))
        hung_up = select.poll()
        hung_up.register(sock, select.POLLRDHUP)
        assert hung_up.poll(TIMEOUT * 1000)
        assert b"[DONE]" not in read_to_end(sock)
        server.wait_until(lambda model: model["lanes_busy"] == 0)


def test_a_quick_reader_may_take_more_than_the_backlog(serve):
    with serve("--name", LONG_NAME) as server:
        events = list(server.stream("/v1/completions", **ENDLESS, max_tokens=400, draft=False))
        assert len(events) * len(LONG_NAME) > 32 << 20
