"""A bad request gets one message that names the cause, and the server carries on."""

import json
import shutil
import struct

import pytest

from reference.geometry import TOY
from reference.server import Server

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
TOO_LONG, UNSUPPORTED = "context_length_exceeded", "unsupported_parameter"
PICTURE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}

CASES = {
    "malformed JSON": (CHAT, b'{"messages": [', "not valid JSON", None),
    "empty body": (CHAT, b"", "not valid JSON", None),
    "invalid UTF-8": (COMPLETIONS, b'{"prompt": "\xff"}', "UTF-8", None),
    "deep JSON": (CHAT, b"[" * 100_000, "too deep", None),
    "no object": (CHAT, [], "must be an object", None),
    "null": ("/v1/responses", b"null", "is required", None),
    "wrong type": (COMPLETIONS, {"prompt": "a", "top_p": "high"}, "'top_p' must be a number", None),
    "temperature": (COMPLETIONS, {"prompt": "a", "temperature": -1}, "temperature", None),
    "top_p": (COMPLETIONS, {"prompt": "a", "top_p": 1.5}, "top_p", None),
    "role": (CHAT, {"messages": [{"role": "king", "content": "a"}]}, "'messages[0].role'", None),
    "empty prompt": (COMPLETIONS, {"prompt": ""}, "empty", None),
    "large id": (COMPLETIONS, {"prompt": [5, TOY.vocab], "stream": True}, f"token id {TOY.vocab}", None),
    "negative id": (COMPLETIONS, {"prompt": [-1]}, "token id -1", None),
    "detokenize": ("/detokenize", {"tokens": [TOY.vocab]}, str(TOY.vocab), None),
    "long prompt": (COMPLETIONS, {"prompt": [5] * (TOY.context + 1), "stream": True}, str(TOY.context + 1), TOO_LONG),
    "long chat": (CHAT, {"messages": [{"role": "user", "content": "7" * 20_000}]}, str(TOY.context), TOO_LONG),
    "long reply": (COMPLETIONS, {"prompt": [5] * (TOY.context - 9), "max_tokens": 10}, str(TOY.context), TOO_LONG),
    "suffix": (COMPLETIONS, {"prompt": "a", "suffix": "z"}, "'suffix'", UNSUPPORTED),
    "picture": (CHAT, {"messages": [PICTURE]}, "the data URL is empty", None),
}


@pytest.mark.parametrize(("path", "body", "cause", "code"), CASES.values(), ids=CASES)
def test_a_bad_request(server, path, body, cause, code):
    status, reply = server.request("POST", path, body)
    assert status == 400
    assert cause in reply["error"].pop("message")
    assert reply == {"error": {"type": "invalid_request_error", "param": None, "code": code}}
    assert server.post(COMPLETIONS, prompt="a", max_tokens=1)["usage"]["completion_tokens"] == 1


def spoil_embedding(folder, token):
    name = "language_model.backbone.embeddings.weight"
    shard = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"][name]
    with (folder / shard).open("r+b") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        start = json.loads(file.read(size))[name]["data_offsets"][0]
        file.seek(8 + size + start + 2 * TOY.hidden * token)
        file.write(b"\xc0\x7f" * TOY.hidden)  # bfloat16 NaN


def test_a_failure_in_the_model_ends_that_reply_alone(build_dir, toy, target, tmp_path):
    folder = shutil.copytree(toy, tmp_path / "spoilt")
    spoil_embedding(folder, 7)
    healthy = {"prompt": "a", "max_tokens": 4, "temperature": 0}
    with Server(build_dir, "--model", folder, "--target", target, "--parallel", 1) as server:
        before = server.post(COMPLETIONS, **healthy)["tensorfold"]["token_sha"]
        status, reply = server.request("POST", COMPLETIONS, {"prompt": [1300, 7]})
        assert (status, reply["error"]["type"]) == (500, "server_error")
        assert "finite" in reply["error"]["message"]
        assert list(server.stream(COMPLETIONS, prompt=[1300, 7])) == [reply]
        assert server.post(COMPLETIONS, **healthy)["tensorfold"]["token_sha"] == before


def test_a_checkpoint_without_a_template_still_completes(build_dir, toy, tmp_path):
    folder = shutil.copytree(toy, tmp_path / "base", ignore=shutil.ignore_patterns("chat_template.jinja"))
    with Server(build_dir, "--model", folder, "--target", "cpu") as server:
        status, reply = server.request("POST", CHAT, {"messages": [{"role": "user", "content": "a"}]})
        assert status == 400
        assert "chat template" in reply["error"]["message"]
        assert server.post(COMPLETIONS, prompt="a", max_tokens=1)["usage"]["completion_tokens"] == 1
