"""What the clients of vLLM, llama.cpp and Ollama send."""

import gzip
import json
import re
import subprocess
import zlib

import pytest

from host.api.scripted import ScriptedServer, call
from host.api.talks import WEATHER, Chat, Messages, Responses

COMPLETIONS = "/v1/completions"
ASKED = [{"role": "user", "content": "What is 17 + 25?"}]


def zstd(data):
    return subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout


def chat(server, **fields):
    reply = server.post(Chat.PATH, **{"messages": ASKED, "return_token_ids": True, "enable_thinking": False} | fields)
    return reply["choices"][0]


def test_a_limit_is_a_cap_until_little_room_is_left(build_dir, tmp_path):
    with ScriptedServer(build_dir, tmp_path, "--context", 1100) as server:
        server.say("7" * 1200)

        def ask(left, limit, **fields):
            status, reply = server.request(
                "POST", COMPLETIONS, {"prompt": [5] * (1100 - left), "max_tokens": limit} | fields
            )
            return reply["usage"]["completion_tokens"] if status == 200 else reply["error"]["code"]

        assert [ask(1024, limit) for limit in (1023, 1025, 2**53, 1e30)] == [1023, 1024, 1024, 1024]
        assert [ask(1023, limit) for limit in (1023, 1024, 2**53)] == [1023, *2 * ["context_length_exceeded"]]
        server.say("Hi")
        for dialect in (Chat, Responses, Messages):
            assert dialect(server).user("Go").ask(False, **{dialect.LIMIT: 8192}).end == dialect.DONE


def test_a_stop_token_ends_the_reply_as_the_models_own_would(scripted):
    scripted.say("One 7 two")
    (seven,) = scripted.tokens("7")
    choice = chat(scripted, stop_token_ids=[3, seven, 2])
    assert (choice["message"]["content"], choice["finish_reason"], choice["token_ids"][-1]) == ("One ", "stop", seven)
    scripted.say(call("get_weather", city="Oslo") + "7 two")
    choice = chat(scripted, stop_token_ids=[seven], tools=[{"type": "function", "function": WEATHER}])
    assert (choice["message"]["content"], choice["finish_reason"]) == (None, "tool_calls")


def test_nothing_ends_a_reply_before_min_tokens(demo):
    plain = chat(demo)["token_ids"]
    assert chat(demo, min_tokens=len(plain) - 1)["token_ids"] == plain
    longer = chat(demo, min_tokens=len(plain), max_tokens=len(plain))["token_ids"]
    assert longer[:-1] == plain[:-1]
    assert longer[-1] != plain[-1]
    assert plain[2] not in chat(demo, min_tokens=9, max_tokens=9, stop_token_ids=[plain[2]])["token_ids"]
    assert chat(demo, min_tokens=30, guided_choice=["yes"])["message"]["content"] == "yes"


def test_a_stop_string_waits_for_min_tokens(scripted):
    scripted.say("1112131415")
    contents = [chat(scripted, stop=["11", "14"], min_tokens=least)["message"]["content"] for least in (1, 2, 3)]
    assert contents == ["", "1", "111213"]


@pytest.mark.parametrize("regex", [r"\d{3}-[a-c]{2,4}x{,2}", r'"\\é[😀-😂]\n\t<x>', "a|b$|^cc", r"(?=.*7)[0-9]{4}"])
@pytest.mark.parametrize("thinks", [False, True])
def test_an_answer_matches_its_regex_whether_drafted_or_not(demo, regex, thinks):
    fields = {"temperature": 1.5, "seed": 3, "enable_thinking": thinks, "thinking_budget": 20}
    choice = chat(demo, guided_regex=regex, **fields)
    assert re.fullmatch(regex, choice["message"]["content"])
    assert choice["finish_reason"] == "stop"
    assert chat(demo, structured_outputs={"regex": regex}, draft=False, **fields) == choice


def test_an_answer_is_one_of_its_choices(demo):
    assert chat(demo, guided_choice=["17", "17 + 25 = 41.", "17 + 25 = 42."])["message"]["content"] == "17 + 25 = 42."
    choices = ["a.b*", "naïve", '"quoted"', *(f"label {number}" for number in range(500))]
    fields = {"prompt": "Pick:", "structured_outputs": {"choice": choices}, "temperature": 50, "seed": 1, "n": 8}
    texts = {choice["text"] for choice in demo.post(COMPLETIONS, **fields)["choices"]}
    assert len(texts) > 1
    assert texts <= set(choices)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"guided_regex": "a)|(b"}, "regex cannot be enforced: a ) closes no group"),
        ({"guided_regex": "a$b"}, "no text matches it"),
        ({"guided_choice": []}, "'guided_choice' must not be empty"),
        ({"guided_choice": ["a"], "guided_regex": "a"}, "a second format"),
        ({"guided_choice": ["a"], "response_format": {"type": "json_object"}}, "a second format"),
        ({"stop_token_ids": [4096]}, "4096 in stop_token_ids is out of range"),
        ({"min_tokens": 3, "max_tokens": 2}, "'min_tokens' is more than the limit"),
    ],
)
def test_refusals(scripted, fields, cause):
    status, reply = scripted.request("POST", Chat.PATH, {"messages": ASKED} | fields)
    assert (status, cause in reply["error"]["message"]) == (400, True)


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("ZSTD", zstd)])
def test_a_body_may_be_compressed(scripted, coding, pack):
    def send(body):
        return scripted.request("POST", "/tokenize", body, {"Content-Encoding": coding})

    expected = (200, scripted.post("/tokenize", prompt="Hello"))
    for padding in (0, 128 << 10, 3 << 20):
        body = b'{"prompt": "Hello"}'.ljust(padding)
        assert send(pack(body)) == send(pack(body[:9]) + pack(body[9:])) == expected
    for damaged in (pack(body)[:-1], pack(body) + b"more than it", body[:99]):
        status, reply = send(damaged)
        assert (status, "cannot be unpacked" in reply["error"]["message"]) == (400, True)


def test_the_limits_hold_for_what_a_body_unpacks_to(scripted):
    frame = zstd(b" " * (16 << 20))
    for frames, limit in [(3, "32 MiB"), (10_000, "512 MiB")]:
        status, reply = scripted.request("POST", "/tokenize", frame * frames, {"Content-Encoding": "zstd"})
        assert (status, limit in reply["error"]["message"]) == (413, True)


@pytest.mark.parametrize("form", ["{}", "//v1{}", "/v1/{}", "/v1/v1{}", "/v1{}/?beta=true"])
def test_a_route_is_found_however_it_was_joined(scripted, form):
    scripted.say("Hi")
    for route in ("/chat/completions", "/messages", "/tokenize"):
        assert scripted.post(form.format(route), messages=ASKED)
    assert scripted.get(form.format("/models")) == scripted.get("/v1/models")
    assert scripted.request("POST", form.format("/messages"), {})[1]["type"] == "error"
    assert scripted.request("POST", form.format("/plugins/reload"))[0] == 404


def test_tokenizer_info_is_the_checkpoints(scripted, bundled_model):
    info, config = scripted.get("/tokenizer_info"), json.loads((bundled_model / "tokenizer_config.json").read_text())
    assert (info["eos_token"], info["bos_token"]) == (config["eos_token"], config["bos_token"])
    assert info["chat_template"] == (bundled_model / "chat_template.jinja").read_text()
