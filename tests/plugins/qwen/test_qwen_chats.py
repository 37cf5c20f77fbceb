"""Thinking and tools with the chat templates that Qwen's models are published with."""

import json
import os
import shutil
from pathlib import Path

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from reference import standin
from reference.server import Server

pytestmark = pytest.mark.slow

PLAIN = ["qwen2_5", "qwen3_coder", "qwen3_instruct_2507"]
THINKING = ["qwen3", "qwen3_thinking_2507", "qwen3_5_think", "qwen3_6", "qwen3_8"]
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Oslo", "Århus"]}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"name": "get_weather", "description": "Tomorrow's", "parameters": PARAMETERS}


def history(arguments):
    call = {"id": "1", "type": "function", "function": {"name": "get_weather", "arguments": arguments}}
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello", "reasoning_content": "A greeting"},
        {"role": "user", "content": "Will it rain?"},
        {"role": "assistant", "content": "", "reasoning_content": "I must ask", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Rain"},
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return standin.write("toy-qwen3", tmp_path_factory.mktemp("chats") / "model")


@pytest.mark.parametrize("name", PLAIN + THINKING)
def test_a_published_template_thinks_and_calls(build_dir, model, name):
    if "TF_TEMPLATE_DIR" not in os.environ:
        pytest.skip("TF_TEMPLATE_DIR names no folder of *.jinja templates")
    template = shutil.copy(Path(os.environ["TF_TEMPLATE_DIR"], f"{name}.jinja"), model / "chat_template.jinja")
    thinks = name in THINKING
    tools = [{"type": "function", "function": WEATHER}]
    with Server(build_dir, "--model", model, "--target", "cpu", "--context", 4096, "--parallel", 2) as server:
        for kwargs in ({"enable_thinking": True}, {"enable_thinking": False}):
            (expected,), _ = render_jinja_template(
                [history({"city": "Oslo"})], tools, None, template.read_text(), add_generation_prompt=True, **kwargs
            )
            chat = {"messages": history('{"city": "Oslo"}'), "tools": tools, "chat_template_kwargs": kwargs}
            assert server.post("/detokenize", tokens=server.post("/tokenize", **chat)["tokens"])["prompt"] == expected

        # The weights are random, so only the bias makes the model open its reasoning where the prompt has not.
        opener = server.post("/tokenize", prompt="<think>")["tokens"][0]
        message = server.post(
            "/v1/chat/completions",
            messages=history("")[:2],
            tools=[{"type": "function", "function": WEATHER | {"strict": True}}],
            tool_choice="required",
            parallel_tool_calls=False,
            max_tokens=200,
            seed=1,
            **{"thinking_budget": 4, "logit_bias": {opener: 100}} if thinks else {},
        )["choices"][0]["message"]
    assert bool(message.get("reasoning_content")) == thinks
    (call,) = message["tool_calls"]
    assert call["function"]["name"] == "get_weather"
    assert json.loads(call["function"]["arguments"]) in [{"city": "Oslo"}, {"city": "Århus"}]
