"""What is cached for one key, or one salt, tells another nothing."""

import pytest

from reference.media_parts import image, picture, user
from reference.operation import CHAT, question
from reference.server import Server

KEYS = ["--api-key", "alpha-key", "--api-key", "beta-key"]
ALPHA, BETA = {"Authorization": "Bearer alpha-key"}, {"x-api-key": "beta-key"}
SECRET = "The door's code is 4711. " * 8


def cached(server, headers=None, path=CHAT, **fields):
    body = {"input": SECRET, "max_output_tokens": 1} if path == "/v1/responses" else question(SECRET, max_tokens=1)
    status, reply = server.request("POST", path, body | fields, headers)
    assert status == 200, reply
    usage = reply["usage"]
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    return (details["cached_tokens"] if details else usage["cache_read_input_tokens"]) > 0


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages"])
def test_each_key_and_each_salt_has_its_own_cache(serve, path):
    with serve(*KEYS, cache_gib=0.1) as server:
        assert [cached(server, key, path) for key in (ALPHA, BETA, ALPHA, BETA)] == [False, False, True, True]
        salted = [(ALPHA, "x"), (ALPHA, "y"), (BETA, "x"), (ALPHA, "x")]
        assert [cached(server, key, path, cache_salt=salt) for key, salt in salted] == [False, False, False, True]


def test_the_scope_is_that_of_the_key_that_passed(serve):
    with serve(*KEYS, cache_gib=0.1) as server:
        placeholder = {"Authorization": "Bearer none"}
        assert not cached(server, placeholder | {"x-api-key": "alpha-key"})
        assert not cached(server, placeholder | BETA)
        assert cached(server, ALPHA)


def test_without_keys_only_a_salt_parts_clients(serve):
    with serve(cache_gib=0.1) as server:
        assert [cached(server, ALPHA), cached(server, BETA), cached(server, cache_salt="x")] == [False, True, False]
        status, reply = server.request("POST", CHAT, question(cache_salt=7))
        assert (status, "'cache_salt' must be a string" in reply["error"]["message"]) == (400, True)


def test_states_on_disk_keep_their_scope_and_hold_no_key(serve, tmp_path):
    disk = ["--prompt-cache-disk", tmp_path / "states"]
    with serve(*disk, cache_gib=0.1) as server:
        assert not cached(server)
    with serve(*disk, *KEYS, cache_gib=0.1) as server:
        assert not cached(server, ALPHA)
    with serve(*disk, *KEYS, cache_gib=0.1) as server:
        assert [cached(server, BETA), cached(server, ALPHA)] == [False, True]
    with serve(*disk, cache_gib=0.1) as server:
        assert cached(server)
    for file in (tmp_path / "states").iterdir():
        assert file.read_bytes().startswith(b"TFPROMPT\1\0\0\0")
        assert b"-key" not in file.read_bytes()


def test_a_pictures_rows_are_made_once_for_each_scope(build_dir):
    with Server(build_dir, "--target", "cpu", "--context", 1024, *KEYS) as server:
        runs, replies = [], set()
        for key, salt in [(ALPHA, None), (BETA, None), (ALPHA, None), (ALPHA, "x")]:
            body = question(messages=[user(image(picture(0)), "What is this?")], max_tokens=4, cache_salt=salt)
            replies.add(server.request("POST", CHAT, body, key)[1]["tensorfold"]["token_sha256"])
            runs.append(server.health()["counters"]["tower_runs"])
    assert (runs, len(replies)) == ([1, 2, 2, 3], 1)


def test_a_comment_may_follow_a_key(serve, tmp_path):
    (tmp_path / "keys").write_bytes(b"one # Ann's\r\ntwo\t#Bo's\n  # three\nfo#ur\n")
    with serve("--api-key-file", tmp_path / "keys") as server:
        tried = ["one", "two", "fo#ur", "one # Ann's", "three", "fo"]
        statuses = [server.request("GET", "/v1/models", None, {"x-api-key": key})[0] for key in tried]
    assert statuses == [200, 200, 200, 401, 401, 401]
