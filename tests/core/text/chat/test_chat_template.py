"""What reaches a template, and where a checkpoint's template and special tokens are found."""

import json

import pytest

from core.text.chat.conversations import WEATHER, turn
from core.text.chat.driver import InputError


def config(**members):
    return {"tokenizer_config.json": json.dumps(members)}


def test_only_a_standard_role_of_a_message_is_not_the_users(ours):
    messages = [turn("user", "user"), turn("tool", {"role": "system"}), turn("end", "")]
    source = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}{{ role }}"
    text = ours.render_marked(source, messages=messages, kwargs={"role": "user"})
    assert text == "<|user|>«user»<|tool|>{'«role»': '«system»'}<|«end»|>«user»"


def test_special_tokens_are_the_templates_unless_a_request_replaces_them(ours):
    files = config(
        bos_token="<s>",
        eos_token={"__type": "AddedToken", "content": "</s>"},
        pad_token=None,
        unk_token="<unk>",
        add_bos_token=True,
        extra_special_tokens={"image_token": "<image>"},
    )
    source = "{{ bos_token }}{{ eos_token }}{{ pad_token }}{{ add_bos_token }}{{ image_token }}{{ unk_token }}"
    assert ours.render_marked(source, files=files, kwargs={"unk_token": "<x>"}) == "<s></s><image>«<x>»"


@pytest.mark.parametrize(("more", "expected"), [({}, "map pad"), ({"added_tokens_decoder": {}}, "config pad")])
def test_the_special_tokens_map_wins_only_over_an_old_config(ours, more, expected):
    files = config(bos_token="config", **more)
    files["special_tokens_map.json"] = json.dumps({"bos_token": {"content": "map"}, "pad_token": "pad"})
    assert ours.render("{{ bos_token }} {{ pad_token }}", files=files) == expected


@pytest.mark.parametrize("name", ["messages", "tools", "add_generation_prompt"])
def test_kwargs_cannot_replace_the_conversation(ours, name):
    with pytest.raises(InputError, match=f"'{name}' cannot be a chat template argument"):
        ours.render("", kwargs={name: []})


def test_order_of_precedence(ours):
    files = {
        "chat_template.jinja": "jinja",
        "chat_template.json": '{"chat_template": "json"}',
        **config(chat_template="config"),
    }
    assert ours.render("override", files=files) == "override"
    for name, expected in zip(list(files), ["jinja", "json", "config"], strict=True):
        assert ours.render(None, files=files) == expected
        del files[name]


@pytest.mark.parametrize("files", [{}, config(), config(chat_template=None)])
def test_a_checkpoint_may_have_no_template(ours, files):
    assert ours.ask(None, files=files) == {}


@pytest.mark.parametrize(
    "files",
    [
        config(chat_template=[{"name": name, "template": name} for name in ("rag", "tool_use", "default")]),
        {"chat_template.jinja": "default", "additional_chat_templates/tool_use.jinja": "tool_use"},
    ],
)
def test_tools_choose_the_tool_use_template(ours, files):
    assert ours.render(None, files=files) == "default"
    assert ours.render(None, files=files, tools=[WEATHER]) == "tool_use"
    assert ours.render("override", files=files, tools=[WEATHER]) == "override"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tokenizer_config.json": "{"}, "tokenizer_config.json is not valid JSON"),
        ({"chat_template.json": "[]"}, "chat_template.json is not a JSON object"),
        (config(chat_template=1), "tokenizer_config.json: chat_template is neither"),
        (config(chat_template=[{"name": "default"}]), "needs a name and a template"),
        ({"chat_template.jinja": "\n{% if %}"}, "chat_template.jinja: .* line 2: expected an expression"),
    ],
)
def test_a_malformed_file_is_named(ours, files, message):
    with pytest.raises(InputError, match=message):
        ours.render(None, files=files)
