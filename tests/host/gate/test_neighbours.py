"""No client takes the memory, the lanes or the threads that the others need."""

import json
import re
import resource
import signal
from contextlib import ExitStack, closing

import pytest

from reference.media_parts import image, picture, user
from reference.operation import CHAT, eventually, metrics, post_bytes, question, read_answer

MIB = 1 << 20
COMPLETIONS = "/v1/completions"


@pytest.fixture
def plain_heap(build_dir):
    if "-fsanitize" in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("a sanitizer has an allocator of its own")


def history(turns, *last):
    return [{"role": "user", "content": "a"}] * turns + list(last)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, question(n=128, logprobs=True, top_logprobs=20, max_tokens=1600)),
        (COMPLETIONS, {"prompt": [[5] * 1600] * 128, "echo": True, "logprobs": 20, "max_tokens": 0, "stream": True}),
    ],
)
def test_a_request_that_could_hold_too_much_is_refused_at_once(serve, thermostat, path, body):
    thermostat.set(90)
    with serve() as server, server.connect() as sock:
        sock.settimeout(60)
        sock.sendall(post_bytes(path, body))
        response, text = read_answer(sock)
        assert (response.status, json.loads(text)["error"]["code"]) == (400, "reply_too_large")
        assert b"may hold 4194304" in text
        assert server.health()["lanes_busy"] == 0


@pytest.mark.parametrize("fields", [{"max_tokens": 1560}, {"max_tokens": None}, {"max_tokens": 1600, "stream": True}])
def test_one_within_the_bound_or_without_a_limit_or_streamed_is_taken(serve, thermostat, fields):
    thermostat.set(90)
    body = question(n=128, logprobs=True, top_logprobs=20) | fields
    with serve("--parallel", 1) as server, closing(server.send("POST", CHAT, body)):
        server.wait_until(lambda model: model["queued"] == 127)


@pytest.mark.parametrize(
    ("path", "body"),
    [(CHAT, question(n=128)), (COMPLETIONS, {"prompt": ["a b"] * 128})],
    ids=["choices", "prompts"],
)
def test_choices_share_their_stop_strings_and_biases(serve, thermostat, plain_heap, path, body):
    stops = [f"{number:04}" * 1024 for number in range(64)]
    thermostat.set(90)
    with serve("--parallel", 1) as server:
        before = server.mib()
        with closing(server.send("POST", path, body | {"stop": stops, "logit_bias": dict.fromkeys(range(2000), 1)})):
            server.wait_until(lambda model: model["queued"] == 127)
            assert server.mib() < before + 16  # the strings are a quarter of a MiB


def test_a_neighbour_does_not_wait_for_anothers_choices(serve):
    with serve("--parallel", 2) as server:
        expected = server.post(CHAT, **question())["tensorfold"]["token_sha256"]
        with closing(server.send("POST", CHAT, question(n=8, max_tokens=2000, ignore_eos=True))):
            server.wait_until(lambda model: model["queued"] == 6)
            assert server.post(CHAT, **question())["tensorfold"]["token_sha256"] == expected
            assert server.health()["queued"] >= 6


def test_a_key_does_not_wait_for_anothers_backlog(serve, thermostat):
    thermostat.set(90)
    with serve("--parallel", 1, "--api-key", "busy", "--api-key", "quiet") as server, ExitStack() as stack:
        clients = []
        for seed, key in enumerate(["busy"] * 5 + ["quiet"]):
            body = question(seed=seed, max_tokens=8)
            clients.append(stack.enter_context(closing(server.send("POST", CHAT, body, {"x-api-key": key}))))
            server.wait_until(lambda model: model["lanes_busy"] + model["queued"] == len(clients))
        thermostat.set(40)
        eventually(lambda: server.log.count("seed=") == 6)
        assert re.findall(r"seed=(\d)", server.log) == list("051234")


@pytest.mark.parametrize("path", [CHAT, "/tokenize"])
def test_work_stops_for_a_client_that_has_gone(serve, path):
    with serve() as server:
        request = post_bytes(path, {"messages": history(30_000)})
        for _ in range(6):
            with server.connect() as sock:
                sock.sendall(request)
        eventually(lambda: server.log.count(f"POST {path} ") == 6)
        assert metrics(server).get(("tf_host_http_requests_total", "499")) == 6


@pytest.mark.parametrize("text", ["7 " * 100_000, "7q" * 100_000, "q" * 200_000], ids=["words", "mixed", "one word"])
def test_an_overlong_prompt_is_not_counted_to_its_end(serve, text):
    with serve() as server:
        for path, body in [(COMPLETIONS, {"prompt": text}), (CHAT, question(text)), ("/v1/messages", question(text))]:
            status, reply = server.request("POST", path, body)
            found = re.search(r"(?:has at least|too long:) (\d+) tokens", reply["error"]["message"])
            # A long word is counted 1,024 bytes at a time.
            assert (status, 2 * 2048 < int(found[1]) <= 2 * 2048 + 1024) == (400, True)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (COMPLETIONS, lambda text: {"prompt": "data:" + text}),
        (CHAT, lambda text: question(messages=[user(image(picture(0)), "data:" + text)])),
        (CHAT, lambda text: question(chat_template_kwargs={"data": text})),
    ],
    ids=["a prompt", "beside a picture", "under that key"],
)
def test_text_that_looks_like_a_data_url_counts_as_text(serve, path, body):
    with serve() as server:
        status, reply = server.request("POST", path, body("a" * 32 * MIB))
        assert (status, "32 MiB" in reply["error"]["message"]) == (413, True)


def test_a_failed_allocation_fails_only_its_request(serve, plain_heap):
    with serve() as server:
        expected = server.post(CHAT, **question())["tensorfold"]["token_sha256"]
        server.post("/tokenize", prompt="a " * 200_000)
        cap = int(server.mib("VmData") + 96) * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        too_large_to_read = b'{"prompt": "data:%s"}' % (b"a" * 128 * MIB)
        too_large_to_parse = b'{"messages": [%s[]]}' % (b"[]," * 5 * MIB)
        for body in (too_large_to_read, too_large_to_parse):
            with server.connect() as sock:
                sock.sendall(post_bytes(CHAT, body))
                response, text = read_answer(sock)
            assert (response.status, b"out of memory" in text) == (503, True)
            assert server.post(CHAT, **question())["tensorfold"]["token_sha256"] == expected


def test_freed_memory_goes_back_to_the_system(serve, plain_heap):
    with serve() as server, ExitStack() as stack:
        server.post(CHAT, **question())
        before = server.mib()
        clients = [stack.enter_context(closing(server.send("POST", CHAT, {"messages": history(30_000)}))) for _ in "ab"]
        assert [client.getresponse().status for client in clients] == [400, 400]
        assert server.mib("VmHWM") > before + 48
        eventually(lambda: server.mib() < before + 16, timeout=30)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_the_exit_leaves_its_status(serve, number):
    with serve() as server:
        server.process.send_signal(signal.SIGINT)
        while server.process.poll() is None:
            server.process.send_signal(number)
        assert server.process.returncode == 0
