"""Two replicas behind HAProxy, with the shipped configuration."""

import http.client
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from reference.operation import CHAT, eventually, question
from reference.server import Client

CONFIG = Path(__file__).parents[3] / "packaging" / "haproxy.cfg"
HAPROXY = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")
pytestmark = pytest.mark.skipif(HAPROXY is None, reason="haproxy is not installed")
# More than HAProxy holds for a retry.
LARGE = {"padding": "x" * 3_000_000}


@pytest.fixture
def balanced(serve, tmp_path):
    """Gives a client of the proxy, and the replicas, whose replies name them "0" and "1"."""

    @contextmanager
    def start(first_status=0, cache_gib=0):
        with (
            serve("--name", 0, cache_gib=cache_gib, status=first_status) as first,
            serve("--name", 1, cache_gib=cache_gib) as second,
            socket.create_server(("127.0.0.1", 0)) as door,
        ):
            config = CONFIG.read_text().replace("bind 127.0.0.1:8080", f"bind fd@{door.fileno()}")
            for name, port, replica in [("one", 8081, first), ("two", 8082, second)]:
                config = config.replace(f"{name} 127.0.0.1:{port}", f"{name} {urlsplit(replica.url).netloc}")
            assert ":808" not in config.replace(urlsplit(first.url).netloc, "").replace(urlsplit(second.url).netloc, "")
            (tmp_path / "haproxy.cfg").write_text(config)
            with subprocess.Popen([HAPROXY, "-db", "-f", tmp_path / "haproxy.cfg"], pass_fds=[door.fileno()]) as proxy:
                try:
                    yield Client(f"http://127.0.0.1:{door.getsockname()[1]}"), first, second
                finally:
                    proxy.kill()

    return start


def sampled(number, **fields):
    return question(f"Tell me of {number}.", seed=number, temperature=1.5, ignore_eos=True, **fields)


def sha_of(reply):
    return reply["tensorfold"]["token_sha256"]


def user(text, style):
    content = text if style % 2 else [{"text": text, "type": "text"}]
    return {"role": "user", "content": content} if style % 4 < 2 else {"content": content, "role": "user"}


def test_a_conversation_stays_on_one_replica_and_hits_its_cache(balanced):
    with balanced(cache_gib=0.1) as (proxy, *_):
        homes = {style: set() for style in range(4)}
        for number, style in itertools.product(range(8), homes):
            messages = [{"role": "system", "content": "Be brief. " * 30}, user(f'"Hi" \\ {number}', style)]
            replies = []
            for turn in range(3):
                replies.append(proxy.post(CHAT, seed=turn, messages=messages, max_tokens=2))
                messages += [{"role": "assistant", "content": "Yes."}, user(f"And {turn}?", style)]
            assert len({reply["model"] for reply in replies}) == 1
            assert replies[-1]["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
            homes[style].add(replies[0]["model"])
        assert all(used == {"0", "1"} for used in homes.values())

        for header in ("X-Session-Id", "X-Claude-Code-Session-Id", "session-id", "session_id"):
            replies = [proxy.request("POST", CHAT, sampled(n, max_tokens=1), {header: "a"})[1] for n in range(8)]
            assert len({reply["model"] for reply in replies}) == 1
        assert proxy.request("POST", "/v1/plugins/reload")[0] == 403


def test_draining_a_replica_loses_no_request(balanced, thermostat):
    with balanced() as (proxy, first, second):
        expected = [sha_of(second.post(CHAT, **sampled(number))) for number in range(12)]
        finishing = threading.Event()

        def keep_asking(number):
            count = 0
            while not (finishing.is_set() and count >= 3):
                body = sampled(number, **(LARGE if number % 3 == 0 else {}))
                reply = list(proxy.stream(CHAT, **body))[-1] if number % 2 else proxy.post(CHAT, **body)
                assert sha_of(reply) == expected[number]
                count += 1

        thermostat.set(90)
        with ThreadPoolExecutor(12) as pool:
            try:
                clients = [pool.submit(keep_asking, number) for number in range(12)]
                eventually(lambda: first.health()["lanes_busy"] > 0)
                first.process.terminate()
                thermostat.set(40)
                assert first.process.wait(120) == 0
            finally:
                finishing.set()
            for client in clients:
                client.result()
        assert "draining" in first.log


def test_killing_a_replica_loses_only_its_open_streams_and_a_retry_gives_the_same_tokens(balanced, thermostat):
    with balanced(first_status=-signal.SIGKILL) as (proxy, first, second), ExitStack() as stack:
        calm = [proxy.post(CHAT, **sampled(number)) for number in range(12)]
        assert {reply["model"] for reply in calm} == {"0", "1"}
        thermostat.set(90)
        wholes = [stack.enter_context(closing(proxy.send("POST", CHAT, sampled(n)))) for n in range(12)]
        streams = [stack.enter_context(closing(proxy.send("POST", CHAT, sampled(n, stream=True)))) for n in range(12)]
        opened = [client.getresponse() for client in streams]
        eventually(lambda: sum(m["lanes_busy"] + m["queued"] for m in (first.health(), second.health())) == 24)
        first.process.kill()
        first.process.wait()
        thermostat.set(40)

        for number, (before, whole, stream) in enumerate(zip(calm, wholes, opened, strict=True)):
            retried = json.load(whole.getresponse())
            assert (retried["model"], sha_of(retried)) == ("1", sha_of(before))
            if before["model"] == "1":
                assert sha_of(before).encode() in stream.read()
            else:
                with pytest.raises((http.client.IncompleteRead, ConnectionError)):
                    stream.read()
                assert sha_of(list(proxy.stream(CHAT, **sampled(number, **LARGE)))[-1]) == sha_of(before)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_the_proxy_frees_its_lane(balanced, thermostat, stream):
    with balanced() as (proxy, *replicas):

        def busy():
            return sum(health["lanes_busy"] + health["queued"] for health in (one.health() for one in replicas))

        thermostat.set(90)
        with closing(proxy.send("POST", CHAT, sampled(1, stream=stream))):
            eventually(lambda: busy() == 1)
        eventually(lambda: busy() == 0)
