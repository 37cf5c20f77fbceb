"""The routes that generate nothing, and what the server makes of a prompt."""

import hashlib
from pathlib import Path

import pytest

from reference import vocabulary
from reference.geometry import TOY
from reference.server import Server

SPELLINGS = "".join(vocabulary.NAMED_TOKENS.values())


def control_tokens(server, **request):
    return [token for token in server.post("/tokenize", **request)["tokens"] if token < vocabulary.FIRST_BYTE]


def rendered(server, **request):
    return server.post("/detokenize", tokens=server.post("/tokenize", **request)["tokens"])["prompt"]


@pytest.mark.parametrize("prefix", ["", "/v1"])
def test_tokenize_and_back(server, prefix):
    text = "naïve 😀\0\n"
    reply = server.post(f"{prefix}/tokenize", prompt=text)
    assert (reply["count"], reply["max_model_len"]) == (len(reply["tokens"]), TOY.context)
    assert server.post(f"{prefix}/detokenize", tokens=reply["tokens"]) == {"prompt": text}


def test_a_raw_prompt_may_spell_control_tokens(server):
    assert server.post("/tokenize", prompt=SPELLINGS)["tokens"] == list(vocabulary.NAMED_TOKENS)


def test_no_text_of_a_chat_becomes_a_control_token(server):
    def chat(text):
        call = {"id": "1", "function": {"name": text, "arguments": {text: text}}}
        return {
            "messages": [
                {"role": "system", "content": text},
                {"role": "user", "content": [{"type": "text", "text": text}] * 2},
                {"role": "assistant", "content": text, "reasoning_content": text, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "1", "content": text},
            ],
            "tools": [{"type": "function", "function": {"name": text, "description": text}}],
        }

    assert control_tokens(server, **chat(SPELLINGS)) == control_tokens(server, **chat("plain"))
    assert rendered(server, **chat(SPELLINGS)) == rendered(server, **chat("plain")).replace("plain", SPELLINGS)


def test_history_reaches_the_template_as_it_expects(server):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": "<think>\nLook it up.</think>", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "rain"},
    ]
    assert rendered(server, messages=messages, add_generation_prompt=False) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nWeather?<|im_end|>\n"
        "<|im_start|>assistant\n<think>\nLook it up.</think>"
        "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>\n<|im_end|>\n"
        "<|im_start|>user\n<tool_response>\nrain\n</tool_response>\n<|im_end|>\n"
    )


def test_models_plugins_and_health(server, target):
    (model,) = server.get("/v1/models")["data"]
    assert (model["id"], model["max_model_len"], model["context_length"]) == ("toy", TOY.context, TOY.context)
    assert server.get("/v1/models/toy") == server.get("/v1/models/%74oy") == model
    status, reply = server.request("GET", "/v1/models/an/other%ff")
    assert (status, reply["error"]["code"]) == (404, "model_not_found")

    plugin = next(plugin for plugin in server.get("/v1/plugins")["data"] if plugin["name"] == model["plugin"])
    assert plugin["build_id"] == hashlib.sha256(Path(plugin["path"]).read_bytes()).hexdigest()
    assert "tf.generate/1" in plugin["capabilities"]

    server.post("/v1/completions", prompt="a", max_tokens=2)
    health = server.health()
    assert (health["id"], health["target"]) == ("toy", target)
    assert (health["lanes"], health["lanes_busy"], health["queued"]) == (4, 0, 0)
    assert health["device_bytes"] > 0
    assert any(value > 0 for value in health["counters"].values())


def test_two_models_are_told_apart_by_name(build_dir, toy):
    flags = ["--model", toy, "--name", "one", "--model", toy, "--name", "two", "--target", "cpu", "--context", 64]
    with Server(build_dir, *flags) as server:
        assert server.post("/v1/completions", model="two", prompt="a", max_tokens=1)["model"] == "two"
        assert [model["generated_tokens"] for model in server.get("/health")["models"]] == [0, 1]
        status, reply = server.request("POST", "/v1/completions", {"model": "three", "prompt": "a"})
        assert (status, reply["error"]["code"]) == (404, "model_not_found")
        assert "one, two" in reply["error"]["message"]


def test_a_chat_template_from_the_command_line(build_dir, toy, tmp_path):
    template = tmp_path / "terse.jinja"
    template.write_text("{{ raise_exception('one turn only') if messages[1:] }}<s>{{ messages[0].content }}{{ sign }}")
    turn = {"role": "user", "content": "hi"}
    with Server(build_dir, "--model", toy, "--target", "cpu", "--chat-template", template) as server:
        assert rendered(server, messages=[turn], chat_template_kwargs={"sign": "!"}) == "<s>hi!"
        messages = [turn, {"role": "assistant"}, turn]
        status, reply = server.request("POST", "/v1/chat/completions", {"messages": messages})
        assert status == 400
        assert "one turn only" in reply["error"]["message"]
