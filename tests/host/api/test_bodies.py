"""Bodies, configs and templates as people produce them give what the clean ones do."""

import base64
import codecs
import json
import shutil
from contextlib import closing

import pytest

from host.api.talks import CITY, Chat, Messages, Responses
from reference.media_parts import picture
from reference.server import Server

QUESTION = "What is the weather in Zürich?"
TURNS = [{"role": "user", "content": QUESTION}]
SAMPLING = {"temperature": 3, "top_k": 40, "top_p": 1, "seed": 7}
BODIES = {
    "/v1/completions": {"prompt": QUESTION, "max_tokens": 24},
    Chat.PATH: {
        "messages": TURNS,
        "max_tokens": 24,
        "tools": [{"type": "function", "function": {"name": "f", "parameters": CITY}}],
    },
    Responses.PATH: {
        "input": TURNS,
        "max_output_tokens": 24,
        "tools": [{"type": "function", "name": "f", "parameters": CITY}],
    },
    Messages.PATH: {"messages": TURNS, "max_tokens": 24, "tools": [{"name": "f", "input_schema": CITY}]},
}
OPTIONAL = """
    best_of chat_template_kwargs description echo frequency_penalty include instructions logit_bias logprobs
    max_completion_tokens metadata model n name output_config parallel_tool_calls presence_penalty previous_response_id
    reasoning reasoning_effort response_format stop stop_sequences stream stream_options strict suffix system text
    thinking tool_calls tool_choice top_logprobs user
"""


def with_nulls(value):
    if isinstance(value, list):
        return [with_nulls(entry) for entry in value]
    if not isinstance(value, dict) or value is CITY:
        return value
    return dict.fromkeys(OPTIONAL.split()) | {key: with_nulls(member) for key, member in value.items()}


def notepad(text):
    return codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()


def pretty(body):
    return json.dumps(body, indent=2, ensure_ascii=False) + "\n"


def receipt(reply):
    usage = reply["usage"]
    cached = usage.get("cache_read_input_tokens", 0)
    return usage.get("prompt_tokens") or usage["input_tokens"] + cached, reply["tensorfold"]["token_sha"]


@pytest.mark.parametrize("path", BODIES)
def test_a_body_in_any_form_gives_the_clean_bodys_reply(demo, path):
    body = BODIES[path] | SAMPLING
    clean = json.dumps(body).encode()
    forms = {
        "byte-order mark and CRLF": (notepad(pretty(body)), {}),
        "UTF-16": (pretty(body).encode("utf-16"), {}),
        "UTF-16, big end first": (codecs.BOM_UTF16_BE + pretty(body).encode("utf-16-be"), {}),
        "1.0 for 1": (
            json.dumps({key: float(value) if isinstance(value, int) else value for key, value in body.items()}),
            {},
        ),
        "nulls": (json.dumps(with_nulls(body)), {}),
        "a front end's idle settings": (json.dumps(body | {"mirostat": 0, "top_a": 0.0, "n_predict": 24}), {}),
        "unknown fields": (json.dumps(body | {"trace": {"id": 1}}), {}),
        "curl's content type": (clean, {"Content-Type": "application/x-www-form-urlencoded"}),
        "a charset": (clean, {"Content-Type": "application/json; charset=UTF-8"}),
        "chunked": (iter([b"\xef", b"\xbb\xbf", clean[:9], clean[9:]]), {}),
        "Expect": (clean, {"Expect": "100-continue"}),
    }
    expected = receipt(demo.post(path, **body))
    for name, (payload, headers) in forms.items():  # with no content type, unless one is given
        with closing(demo.send("GET", "/health")) as connection:
            connection.getresponse().read()
            connection.request("POST", path, payload, headers)
            reply = json.loads(connection.getresponse().read())
        assert "usage" in reply, (name, reply)
        assert receipt(reply) == expected, name


def test_a_tools_unset_keywords_stay_out_of_the_prompt(scripted):
    def prompt(unset):
        city = {"anyOf": [{"type": "string"} | unset, {"const": None}], "default": None} | unset
        schema = {"type": "object", "properties": {"default": city}} | unset
        return scripted.prompt_of(messages=TURNS, tools=[{"function": {"name": "f", "parameters": schema}}])

    assert prompt(dict.fromkeys(["description", "enum", "required"])) == prompt({})
    assert '{"const": null}]</anyOf>\n<default>None' in prompt({})


def test_a_limit_of_minus_one_is_none(scripted):
    scripted.say("</think>All of it")
    assert scripted.post(Chat.PATH, messages=TURNS, max_tokens=-1)["choices"][0]["message"]["content"] == "All of it"


def test_the_data_of_anthropics_images_is_not_counted_as_text_and_that_of_its_documents_is(demo):
    data = base64.b64encode(picture(0) + bytes(25 << 20)).decode()
    statuses = []
    for kind, source in [("image", "base64"), ("document", "text")]:
        content = [{"type": kind, "source": {"type": source, "data": data}}]
        body = {"messages": [{"role": "user", "content": content}], "max_tokens": 1}
        statuses.append(demo.request("POST", Messages.PATH, body)[0])
    assert statuses == [200, 413]


def test_half_an_emoji_becomes_a_replacement_character(demo):
    body = rb'{"prompt": "\ud83d\ude00 \ud83d \ude00\\ud83d\ud83d"}'
    assert demo.request("POST", "/tokenize", body)[1] == demo.post("/tokenize", prompt="😀 � �\\ud83d�")
    body = '{"prompt": "😀 \ud83d \ude00"}'.encode("utf-16", "surrogatepass")
    assert demo.request("POST", "/tokenize", body)[1] == demo.post("/tokenize", prompt="😀 � �")
    assert demo.request("POST", "/tokenize", body + b" ")[0] == 400


@pytest.mark.parametrize("template_flag", [False, True])
def test_a_checkpoint_saved_on_windows_gives_the_same_reply(
    demo, build_dir, bundled_model, target, tmp_path, template_flag
):
    folder = shutil.copytree(bundled_model, tmp_path / "saved")
    for file in folder.glob("*.json"):
        file.write_bytes(notepad(pretty(json.loads(file.read_bytes()))))
    template = folder / "chat_template.jinja"
    template.write_bytes(notepad(template.read_text(encoding="utf-8")))
    flags = ["--chat-template", template.rename(tmp_path / "mine.jinja")] if template_flag else []
    body = BODIES[Chat.PATH] | {"temperature": 3, "seed": 7}
    with Server(build_dir, "--model", folder, "--target", target, *flags) as server:
        assert receipt(server.post(Chat.PATH, **body)) == receipt(demo.post(Chat.PATH, **body))
