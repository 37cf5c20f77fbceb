"""The large limits, at their default sizes, each tried past its edge under a cap on memory and CPU time."""

import json
import resource
from contextlib import ExitStack, closing

import pytest

from host.api.scripted import ScriptedServer
from reference.media_parts import image, picture, user
from reference.operation import CHAT, Thermostat, eventually, post_bytes, question, read_answer

pytestmark = pytest.mark.soak

MIB = 1 << 20
CAP_MIB = 6 << 10  # counts what is reserved and never touched too


@pytest.fixture
def thermostat(tmp_path, monkeypatch):
    thermostat = Thermostat(tmp_path)
    for name, value in thermostat.env.items():
        monkeypatch.setenv(name, value)
    return thermostat


@pytest.fixture
def server(serve, thermostat):
    """It must still answer afterwards."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    server = serve("--parallel", 4, "--context", 2048)
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (CAP_MIB * MIB,) * 2)
    resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (60, 60))
    expected = server.post(CHAT, **question())["tensorfold"]["token_sha256"]
    descriptors = server.descriptors()
    yield server
    thermostat.set(40)
    eventually(lambda: server.descriptors() <= descriptors)
    assert server.post(CHAT, **question())["tensorfold"]["token_sha256"] == expected
    print(f"at most {server.mib('VmHWM'):.0f} MiB", end=" ")


def answer_to(server, *pieces):
    with server.connect() as sock:
        for piece in pieces:
            sock.sendall(piece)
        response, body = read_answer(sock)
    return response.status, json.loads(body).get("error", {}).get("message", "")


def test_a_body_at_the_limit_and_past_it(server):
    padded = image(picture(0) + bytes(47 * MIB))
    body = json.dumps(question(messages=[user(*[padded] * 8)])).encode().ljust(512 * MIB)
    assert answer_to(server, post_bytes(CHAT, body))[0] == 200
    assert answer_to(server, post_bytes(CHAT, body + b" ")) == (413, "the request's body is larger than 512 MiB")
    chunk = b"%x\r\n%s\r\n" % (MIB, b" " * MIB)
    assert (
        answer_to(server, f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode(), *[chunk] * 600)[0]
        == 413
    )


@pytest.mark.parametrize(
    "field",
    [
        lambda size: b'"messages": [{"role": "user", "content": "%s"}]' % (b"a" * size),
        lambda size: (
            b'"messages": [%s{"role": "user", "content": ""}]' % (b'{"role":"user","content":"a"},' * (size // 30))
        ),
        lambda size: b'"messages": [%s[]]' % (b"[]," * (size // 3)),
    ],
    ids=["one word", "many turns", "many values"],
)
def test_text_at_the_limit_and_past_it(server, field):
    assert answer_to(server, post_bytes(CHAT, b"{%s}" % field(32 * MIB - 100)))[0] == 400
    assert answer_to(server, post_bytes(CHAT, b"{%s}" % field(32 * MIB + 100)))[0] == 413


def test_a_picture_does_not_lift_the_bound_on_large_requests(server):
    turns = [{"role": "user", "content": "a"}] * 100_000
    request = post_bytes(CHAT, {"messages": [*turns, user(image(picture(0)))]})
    before = server.mib("VmRSS")  # the peak so far is that of the start
    assert answer_to(server, request)[0] == 400
    one = server.mib("VmHWM") - before
    with ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(16)]
        for sock in clients:
            sock.sendall(request)
        assert {read_answer(sock)[0].status for sock in clients} == {400}
    # Two are rendered at a time. The others wait as parsed JSON, which is under a quarter of that.
    assert server.mib("VmHWM") - before < (2 + 14 / 4) * one


def test_the_largest_reply_and_a_limit_that_is_cut_to_it(build_dir, tmp_path):
    with ScriptedServer(build_dir, tmp_path) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (CAP_MIB * MIB,) * 2)
        server.say("7" * 2000)
        with server.connect() as sock:
            body = question(n=128, logprobs=True, top_logprobs=20, max_tokens=None, enable_thinking=False)
            sock.sendall(post_bytes(CHAT, body))
            response, text = read_answer(sock)
        assert (response.status, text.count(b'"finish_reason":"length"')) == (200, 128)
        assert text.count(b'"logprob":') == 2**22 // (128 * 21) * 128 * 21
        print(f"at most {server.mib('VmHWM'):.0f} MiB", end=" ")
        assert server.mib("VmHWM") < 1280  # a logprob counts as 256 bytes


def test_depth_and_headers(server):
    def nested(depth):
        return post_bytes(
            CHAT, json.dumps(question())[:-1].encode() + b', "unused": ' + b"[" * depth + b"]" * depth + b"}"
        )

    assert [answer_to(server, nested(depth))[0] for depth in (127, 128, 10_000_000)] == [200, 400, 400]
    heads = [post_bytes(CHAT, question(), "X: " + "x" * size) for size in (65_000, 66_000, 100 * MIB)]
    assert [answer_to(server, head)[0] for head in heads] == [200, 431, 431]


def test_bodies_together(server):
    with ExitStack() as stack:
        uploads = [stack.enter_context(server.connect()) for _ in range(6)]
        for sock in uploads:
            sock.sendall(f"POST {CHAT} HTTP/1.1\r\nContent-Length: {512 * MIB}\r\n\r\n".encode())
            for _ in range(500):
                sock.sendall(b" " * MIB)
        assert [read_answer(sock)[0].status for sock in uploads[4:]] == [503, 503]
        assert answer_to(server, post_bytes(CHAT, question()))[0] == 200
    assert server.mib("VmHWM") < 3 << 10


def test_queued_choices_count_among_what_is_held(serve, thermostat):
    thermostat.set(90)
    server = serve("--parallel", 1)
    request = post_bytes("/v1/completions", {"prompt": [5] * 8000, "n": 128, "max_tokens": 1, "stream": True})
    with ExitStack() as stack:
        for _ in range(140):  # at 16 bytes a token, 132 make 2 GiB
            sock = stack.enter_context(server.connect())
            sock.sendall(request)
            status = sock.recv(12)
        assert status == b"HTTP/1.1 503"
        with closing(server.send("POST", CHAT, question(stream=True))) as small:
            assert small.getresponse().status == 200


def test_connections(server):
    with ExitStack() as stack:
        for _ in range(1024):
            sock = stack.enter_context(server.connect())
            sock.sendall(f"POST {CHAT} HTTP/1.1\r\nContent-Length: {512 * MIB}\r\n\r\n{{".encode())
        surplus = [stack.enter_context(server.connect()) for _ in range(300)]
        for sock in surplus:
            sock.sendall(post_bytes(CHAT, question()))
        assert {read_answer(sock)[0].status for sock in surplus} == {503}


def test_the_queue(server, thermostat):
    thermostat.set(90)
    with ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(4 + 512)]
        for sock in clients:
            sock.sendall(post_bytes(CHAT, question("Hi", max_tokens=1)))
        server.wait_until(lambda model: model["queued"] == 512)
        assert answer_to(server, post_bytes(CHAT, question()))[0] == 429
        thermostat.set(40)
        assert {read_answer(sock)[0].status for sock in clients} == {200}


def test_a_client_that_sends_and_never_reads(server):
    before = server.mib("RssAnon")
    with server.connect() as sock:
        sock.settimeout(5)
        with pytest.raises(TimeoutError):
            sock.sendall(b"GET / HTTP/1.1\r\n\r\n" * (10 * MIB))
        assert server.mib("RssAnon") < before + 16
