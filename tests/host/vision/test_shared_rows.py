"""Large pictures and their rows go between the server and its worker in shared memory."""

import json
import socket
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from reference import standin
from reference.media_parts import image, picture, user
from reference.server import Server

# Its 768 rows take 384 KiB, which is too much to copy.
QUESTION = {"messages": [user(image(picture(1, 1024, 768)), "What is it?")], "max_tokens": 8, "seed": 5}


@pytest.fixture(scope="module")
def start(build_dir, target, tmp_path_factory):
    model = standin.write("toy", tmp_path_factory.mktemp("rows") / "model")
    return lambda *flags: Server(build_dir, "--target", target, "--model", model, "--context", 2048, *flags)


def answer(server):
    return server.post("/v1/chat/completions", **QUESTION)["tensorfold"]["token_sha256"]


def shared_buffers(pid):
    return Path(f"/proc/{pid}/maps").read_text().count("tf-host-bytes")


def settles_at(server, counts):
    """A thread may let go of a buffer a moment after the reply."""
    deadline = time.monotonic() + 30
    while (found := tuple(map(shared_buffers, (server.process.pid, server.worker_pid())))) != counts:
        assert time.monotonic() < deadline, found
        time.sleep(0.01)


@pytest.fixture(scope="module")
def expected(start):
    with start("--vision-cache-gib", 0, "--prompt-cache-gib", 0) as server:
        result = answer(server)
        settles_at(server, (0, 0))
        return result


def test_only_the_cache_keeps_rows(start, expected):
    with start("--prompt-cache-gib", 0) as server:
        assert [answer(server), answer(server)] == [expected] * 2
        assert server.health()["counters"]["tower_runs"] == 1
        settles_at(server, (1, 0))


def test_a_limit_on_file_sizes_changes_no_reply(start, expected, build_dir):
    largest_plugin = max(plugin.stat().st_size for plugin in (build_dir / "plugins").glob("*.so"))
    server = start()
    server.command[:0] = [
        "prlimit",
        f"--fsize={largest_plugin}",
    ]  # the worker copies each; all together are one message
    with server:
        assert answer(server) == expected


def test_idle_connections_leave_descriptors_for_a_picture(start, expected):
    server = start()
    server.command[:0] = ["prlimit", "--nofile=256"]
    with server, ExitStack() as stack:
        connection = server.send("GET", "/health")
        stack.callback(connection.close)
        connection.getresponse().read()
        address = urlsplit(server.url)
        for _ in range(300):
            stack.enter_context(socket.create_connection((address.hostname, address.port)))
        connection.request("POST", "/v1/chat/completions", json.dumps(QUESTION))
        assert json.load(connection.getresponse())["tensorfold"]["token_sha256"] == expected
    assert "too few for 1024 connections" in server.log
