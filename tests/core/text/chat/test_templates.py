"""Whole chat templates: the bundled model's, and published ones."""

import os
import re
from pathlib import Path

import pytest

from core.text.chat.conversations import ASK, CANARY, PLAN, TWO_CALLS, WEATHER, call, requests, result, turn
from core.text.chat.oracle import FAILS, assert_same_outcome

OUTSIDE_FOLDER = os.environ.get("TF_TEMPLATE_DIR")
NO_FOLDER = pytest.param(None, marks=pytest.mark.skip(reason="TF_TEMPLATE_DIR names no folder of *.jinja templates"))
OUTSIDE_TEMPLATES = sorted(Path(OUTSIDE_FOLDER).glob("*.jinja")) if OUTSIDE_FOLDER else []


@pytest.fixture(scope="module")
def demo(bundled_model):
    return (bundled_model / "chat_template.jinja").read_text()


def check_all_conversations(ours, source):
    """Returns the requests that the template accepts."""
    accepted = [request for request in requests() if assert_same_outcome(ours, source, **request) is not FAILS]
    for request in accepted:
        own_text = re.sub("«[^»]*»", "", ours.render_marked(source, **request))
        assert CANARY not in own_text.lower()
    return accepted


def test_demo_equals_jinja2(ours, demo):
    assert check_all_conversations(ours, demo) == list(requests())


@pytest.mark.slow
@pytest.mark.parametrize("path", OUTSIDE_TEMPLATES or [NO_FOLDER], ids=lambda path: path and path.stem)
def test_outside_template_equals_jinja2(ours, path):
    assert check_all_conversations(ours, path.read_bytes().decode())


@pytest.mark.hub
def test_smollm2_equals_transformers(ours):
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = AutoTokenizer.from_pretrained(model)
    files = {"tokenizer_config.json": Path(hf_hub_download(model, "tokenizer_config.json")).read_text()}
    for messages in ([ASK], TWO_CALLS):
        expected = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        assert ours.render(None, files=files, messages=messages, add_generation_prompt=True) == expected
    assert ours.render("{{ bos_token }} {{ eos_token }}", files=files) == f"{tokenizer.bos_token} {tokenizer.eos_token}"
    assert check_all_conversations(ours, tokenizer.chat_template)


@pytest.mark.parametrize(("kwargs", "ending"), [({}, "<think>\n"), ({"enable_thinking": False}, "<think></think>")])
def test_demo_opens_the_reply(ours, demo, kwargs, ending):
    text = ours.render_marked(demo, messages=[turn("user", "<think>")], kwargs=kwargs, add_generation_prompt=True)
    assert (
        text
        == f"<|im_start|>system\n<|im_end|>\n<|im_start|>user\n«<think>»<|im_end|>\n<|im_start|>assistant\n{ending}"
    )


@pytest.mark.parametrize(("truncate", "old"), [(True, ""), (False, "\nold")])
def test_demo_forgets_reasoning_before_the_last_question(ours, demo, truncate, old):
    messages = [ASK, turn("assistant", "A", reasoning_content="old"), ASK, turn("assistant", "<think>\nnew</think>B")]
    text = ours.render(demo, messages=messages, kwargs={"truncate_history_thinking": truncate})
    replies = re.findall(r"assistant\n(.*?)<\|im_end\|>", text, re.DOTALL)
    assert replies == [f"<think>{old}</think>A", "<think>\nnew</think>B"]


def test_demo_writes_tools_calls_and_results(ours, demo):
    tool = {"function": {"name": "f", "parameters": {"properties": {"a": {"type": "array"}}, "required": ["a"]}}}
    reply = turn("assistant", None, tool_calls=[call(1, "f", a=[True], b=True)])
    assert ours.render_marked(demo, messages=[reply, result(1, "f", "x"), result(2, "f", "y")], tools=[tool]) == (
        "<|im_start|>system\n# Tools\n\n<tools>\n<function>\n<name>«f»</name>\n<parameters>\n"
        "<parameter>\n<name>«a»</name>\n<«type»>«array»</«type»>\n</parameter>\n"
        '<«required»>["«a»"]</«required»>\n</parameters>\n</function>\n</tools><|im_end|>\n'
        "<|im_start|>assistant\n<think></think><tool_call>\n<function=«f»>\n"
        "<parameter=«a»>\n[«true»]\n</parameter>\n<parameter=«b»>\n«True»\n</parameter>\n"
        "</function>\n</tool_call>\n<|im_end|>\n"
        "<|im_start|>user\n<tool_response>\n«x»\n</tool_response>\n<tool_response>\n«y»\n</tool_response>\n<|im_end|>\n"
    )


def test_threads_share_a_template_over_a_long_history(ours, demo):
    request = {"messages": TWO_CALLS * 400, "tools": [WEATHER, PLAN]}
    expected = assert_same_outcome(ours, demo, **request)
    assert ours.ask(demo, threads=8, **request)["texts"] == [expected] * 8
