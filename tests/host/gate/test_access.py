"""Keys, Host, Origin, and who may reload."""

import json

import pytest

from reference.operation import CHAT, fetch, post_bytes, question, read_answer
from reference.server import Server

RELOAD = "/v1/plugins/reload"


@pytest.fixture(scope="module")
def server(build_dir):
    flags = ["--cors", "https://Chat.example:3000/,app://editor", "--allow-host", "llm.example"]
    with Server(build_dir, "--target", "cpu", "--context", 512, *flags) as server:
        yield server


@pytest.fixture(scope="module")
def locked(build_dir, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys"
    keys.write_bytes(b"\xef\xbb\xbffirst\r\n# a comment\r\n\r\n second \r\n")
    flags = ["--api-key", "sesame", "--api-key-file", keys, "--cors", "*"]
    with Server(build_dir, "--target", "cpu", "--context", 512, *flags) as server:
        yield server


@pytest.mark.parametrize(
    "host", ["localhost:1", "LOCALHOST.", "127.0.0.1:80", "[::1]:80", "gpu-box", "a.localhost", "llm.example:443"]
)
def test_own_names_are_served(server, host):
    assert fetch(server, "GET", "/v1/models", {"Host": host}).status == 200


@pytest.mark.parametrize("host", ["evil.example", "127.0.0.1.evil.example", "localhost.evil.example", "a.llm.example."])
def test_a_name_that_a_foreign_page_could_own_is_refused(server, host):
    status, reply = server.request("POST", CHAT, question(), {"Host": host, "Origin": f"http://{host}"})
    assert (status, reply["error"]["code"]) == (403, "host_not_allowed")


@pytest.mark.parametrize("origin", ["https://evil.example", "null", "http://localhost:9", "https://chat.example", ""])
@pytest.mark.parametrize(("method", "path"), [("POST", RELOAD), ("OPTIONS", CHAT), ("GET", "/health")])
def test_a_foreign_page_is_refused(server, origin, method, path):
    response = fetch(server, method, path, {"Origin": origin, "Content-Type": "text/plain"})
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (403, None)


def test_a_star_stands_for_a_host_a_subdomain_or_a_port(build_dir):
    patterns = "chrome-extension://*,https://*.chat.example,http://localhost:*"
    allowed = ["chrome-extension://abc", "https://a.chat.example", "http://localhost:5173"]
    refused = [
        "moz-extension://abc",
        "https://evilchat.example",
        "https://a.chat.example.evil",
        "http://localhost.evil",
    ]
    with Server(build_dir, "--target", "cpu", "--context", 512, "--cors", patterns) as server:
        for origin in allowed + refused:
            response = fetch(server, "GET", "/v1/models", {"Origin": origin})
            expected = (200, origin) if origin in allowed else (403, None)
            assert (response.status, response.headers["Access-Control-Allow-Origin"]) == expected


@pytest.mark.parametrize("pattern", ["http://localhost*", "https://*chat.example", "*://a", "https://*.a:*"])
def test_any_other_star_is_refused_at_start(tf_host, pattern):
    result = tf_host("--port", 0, "--cors", pattern)
    assert (result.returncode, "takes a * only as in" in result.stderr) == (1, True)


def test_its_own_page_is_served(server):
    assert server.request("POST", CHAT, question(), {"Host": "localhost:80", "Origin": "http://localhost:80"})[0] == 200


def test_a_listed_page_may_read_streams_and_errors(server):
    origin = "https://chat.example:3000"
    asked = fetch(server, "OPTIONS", CHAT, {"Origin": origin, "Access-Control-Request-Headers": "authorization,x-a"})
    assert (asked.status, asked.headers["Access-Control-Allow-Headers"]) == (200, "authorization,x-a")
    assert asked.headers["Access-Control-Allow-Origin"] == origin
    for body, status in [(question(stream=True), 200), (b"{", 400)]:
        with server.connect() as sock:
            sock.sendall(post_bytes(CHAT, body, f"Origin: {origin}"))
            response = read_answer(sock)[0]
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (status, origin)


def test_a_preflight_needs_no_key_and_its_page_can_read_a_401(locked):
    assert fetch(locked, "OPTIONS", CHAT, {"Origin": "https://any.example"}).status == 200
    refused = fetch(locked, "GET", "/v1/models", {"Origin": "https://any.example"})
    assert (refused.status, refused.headers["Access-Control-Allow-Origin"]) == (401, "https://any.example")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer sesame"}, 200),
        ({"Authorization": "bearer  first"}, 200),
        ({"X-Api-Key": "second", "Authorization": "Bearer stale"}, 200),
        *[({"Authorization": wrong}, 401) for wrong in ["Bearer sesam", "Bearer sesame2", "sesame", "Bearer "]],
        ({"X-Api-Key": "# a comment"}, 401),
        ({}, 401),
    ],
)
def test_keys(locked, headers, status):
    assert locked.request("POST", CHAT, question(max_tokens=1), headers)[0] == status


def test_only_health_and_the_page_need_no_key(locked, serve):
    paths = ["/", "/health", "/metrics", "/v1/models", "/v1/plugins/kernels", "/nowhere"]
    assert [fetch(locked, "GET", path).status for path in paths] == [200, 200, 401, 401, 401, 401]
    with serve("--api-key", "sesame", "--metrics-open") as server:
        assert [fetch(server, "GET", path).status for path in paths] == [200, 200, 200, 401, 401, 401]


def test_a_strangers_body_is_not_waited_for(locked):
    with locked.connect() as sock:
        sock.sendall(f"POST {CHAT} HTTP/1.1\r\nContent-Length: 500000000\r\nExpect: 100-continue\r\n\r\n".encode())
        assert sock.recv(12) == b"HTTP/1.1 401"


def test_a_reload_needs_the_key_or_a_local_caller(server, locked):
    proxied = {"X-Forwarded-For": "192.0.2.1"}
    assert [server.request("POST", RELOAD, None, headers)[0] for headers in ({}, proxied)] == [200, 403]
    key = {"X-Api-Key": "sesame"}
    assert [locked.request("POST", RELOAD, None, headers)[0] for headers in (proxied, proxied | key)] == [401, 200]


def test_a_refusal_has_its_dialects_shape(locked):
    assert locked.request("POST", CHAT, question())[1]["error"]["code"] == "invalid_api_key"
    reply = json.loads(fetch(locked, "POST", "/v1/messages").body)
    assert (reply["type"], reply["error"]["type"]) == ("error", "authentication_error")


def test_a_wide_address_without_a_key_is_warned_of(server, tf_host, tmp_path):
    assert server.url.startswith("http://127.0.0.1:")
    assert "open to other machines" not in server.log
    # The absent model ends it before it serves.
    wide = ["--host", "0.0.0.0", "--port", 0, "--model", tmp_path / "absent"]
    assert "open to other machines" in tf_host(*wide).stderr
    assert "open to other machines" not in tf_host(*wide, "--api-key", "sesame").stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--cors", "chat.example"], "--cors takes an origin"),
        (["--cors", "https://chat.example/app"], "--cors takes an origin"),
        (["--api-key-file", "empty"], "holds no key"),
        (["--api-key-file", "absent"], "cannot read absent"),
    ],
)
def test_a_bad_setting_stops_the_start(tf_host, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").write_text("# none yet\n")
    done = tf_host("--port", 0, *flags)
    assert done.returncode == 1
    assert cause in done.stderr
