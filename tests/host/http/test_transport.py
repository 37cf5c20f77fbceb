"""HTTP itself, over raw sockets."""

import http.client
import json
import signal
import socket
import stat

import pytest

from reference.operation import read_to_end
from reference.server import Server

BODY = json.dumps({"prompt": "ab", "max_tokens": 3, "ignore_eos": True}).encode()
POST = b"POST /v1/completions HTTP/1.1\r\nHost: test\r\n"


def read_response(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return response.status, json.loads(response.read())


def test_one_connection_serves_plain_chunked_and_refused_requests(server):
    with server.connect() as sock:
        sock.sendall(POST + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY))
        assert read_response(sock)[1]["usage"]["completion_tokens"] == 3
        sock.sendall(POST + b"Content-Length: 1\r\n\r\n{")
        assert read_response(sock)[0] == 400
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (BODY[:7], BODY[7:], b""))
        sock.sendall(POST + b"Transfer-Encoding: chunked\r\n\r\n" + chunks)
        assert read_response(sock)[1]["usage"]["completion_tokens"] == 3


def test_pipelined_requests_are_answered_in_order(server):
    with server.connect() as sock:
        last = b"GET /v1/models HTTP/1.1\r\nConnection: close\r\n\r\n"
        sock.sendall(POST + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY) + last)
        answers = read_to_end(sock)
    assert answers.index(b"text_completion") < answers.index(b"max_model_len")


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "Application/JSON; charset=UTF-8"])
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("expect", [False, True])
def test_every_way_to_send_a_body_gives_the_same_reply(server, content_type, chunked, expect):
    fields = {"prompt": "é😀", "seed": 1, "max_tokens": 3}
    body = json.dumps(fields, ensure_ascii=False).encode()
    head = POST + (b"transfer-encoding: Chunked\r\n" if chunked else b"content-length:%d \r\n" % len(body))
    head += b"Content-Type: %s\r\n" % content_type.encode() if content_type else b""
    head += b"Expect: 100-Continue\r\n" if expect else b""
    if chunked:
        body = b"".join(b"1;a=b\r\n%c\r\n" % byte for byte in body) + b"0\r\nA-Trailer: c\r\n\r\n"
    expected = server.post("/v1/completions", **fields)["tensorfold"]["token_sha256"]
    with server.connect() as sock:
        for _ in range(2):
            sock.sendall(head + b"\r\n")
            if expect:
                assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
            sock.sendall(body + b"\r\n")  # as some clients end a body
            assert read_response(sock)[1]["tensorfold"]["token_sha256"] == expected


def test_a_client_that_ends_its_output_still_gets_a_quick_answer(server):
    with server.connect() as sock:
        sock.sendall(b'POST /tokenize HTTP/1.1\r\nContent-Length: 14\r\n\r\n{"prompt":"a"}')
        sock.shutdown(socket.SHUT_WR)
        assert read_to_end(sock).endswith(b'"tokens":[1097]}')


def test_http_1_0_gets_a_stream_without_chunks(server):
    body = BODY.replace(b"{", b'{"stream": true, ')
    with server.connect() as sock:
        sock.sendall(b"POST /v1/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        events = read_to_end(sock).partition(b"\r\n\r\n")[2]
    assert events.startswith(b"data: {")
    assert events.endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        (b"not http\r\n\r\n", 400, "malformed HTTP"),
        (POST + b"X: " + b"x" * 70_000 + b"\r\n\r\n", 431, "headers are larger"),
        (POST + b"Content-Length: 600000000\r\n\r\n" + b" " * 4_000_000, 413, "body is larger"),
        (POST + b"Content-Encoding: br\r\nContent-Length: 1\r\n\r\nx", 415, "gzip or zstd, not br"),
        (POST + b"Content-Length: 200\r\n\r\n" + b"[" * 200, 400, "too deep"),
        (b"GET /nowhere HTTP/1.1\r\n\r\n", 404, "/nowhere"),
        (b"GET /v1/completions HTTP/1.1\r\n\r\n", 405, "takes POST"),
    ],
    ids=["junk", "headers", "body", "brotli", "depth", "route", "method"],
)
def test_a_refusal_has_openais_shape(server, sent, status, cause):
    with server.connect() as sock:
        sock.sendall(sent)
        got, reply = read_response(sock)
    assert got == status
    assert cause in reply["error"]["message"]
    assert server.get("/health")["status"] == "ok"


def test_unix_socket_replaces_a_stale_file_and_is_its_owners_alone(build_dir, toy, tf_host, tmp_path):
    path = tmp_path / "s"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    with Server(build_dir, "--model", toy, "--target", "cpu", "--socket", path) as server:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        second = tf_host("--model", toy, "--socket", path)
        assert second.returncode == 1
        assert "another program is listening" in second.stderr
        events = list(server.stream("/v1/completions", prompt="a", max_tokens=2, ignore_eos=True))
        assert events[-1]["choices"][0]["finish_reason"] == "length"
    assert "http://" not in server.log
    assert not path.exists()


def test_unix_socket_never_replaces_another_file(toy, tf_host, tmp_path):
    path = tmp_path / "notes"
    path.write_text("keep me")
    result = tf_host("--model", toy, "--socket", path)
    assert result.returncode == 1
    assert "not a socket" in result.stderr
    assert path.read_text() == "keep me"


def test_a_taken_port_is_named(server, toy, tf_host):
    port = server.url.rpartition(":")[2]
    result = tf_host("--model", toy, "--port", port)
    assert result.returncode == 1
    assert f"port {port}: Address already in use" in result.stderr


def test_ipv6(build_dir, toy):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with Server(build_dir, "--model", toy, "--target", "cpu", "--host", "::1") as server:
        assert server.url.startswith("http://[::1]:")
        assert server.health()["id"] == "toy"


def test_an_interrupt_ends_a_busy_server_cleanly(build_dir, toy, target):
    with Server(build_dir, "--model", toy, "--target", target, "--parallel", 1) as server:
        endless = {"prompt": "a", "ignore_eos": True}
        clients = [server.send("POST", "/v1/completions", {**endless, "stream": stream}) for stream in (True, False)]
        server.wait_until(lambda model: model["queued"] == 1)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        for client in clients:
            client.close()
