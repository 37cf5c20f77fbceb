"""What a history's texts become in the prompt, in each dialect."""

import pytest

from host.api.talks import Responses

MENTIONS = ["Cut it at the </think> tag, then trim.", "Use `<think>` and `</think>`.", "```\n</think>\n```\nends it."]


def prompt_tokens(server, dialect, *messages):
    """Only a chat's prompt can be seen, so the others are held to its length."""
    server.say("")
    talk = dialect(server)
    talk.history = list(messages)
    return talk.ask(False).tokens[0]


@pytest.mark.parametrize("answer", MENTIONS)
def test_a_past_answer_may_mention_the_reasoning_marks(scripted, dialect, answer):
    messages = [
        {"role": "user", "content": "How?"},
        {"role": "assistant", "content": answer},
        {"role": "user", "content": "ok"},
    ]
    tokens = scripted.post("/tokenize", messages=messages)["tokens"]
    assert f"<think></think>{answer}<|im_end|>" in scripted.prompt_of(messages=messages)
    assert tokens.count(*scripted.tokens("</think>")) == 1
    assert prompt_tokens(scripted, dialect, *messages) == len(tokens)


@pytest.mark.parametrize(
    ("parts", "joined"), [(["7", "8", "", "9"], "7\n8\n9"), (["7 ", "8", "\n9\u3000", "0"], "7 8\n9\u30000")]
)
def test_text_parts_are_kept_apart(scripted, dialect, parts, joined):
    def message(kind):
        return {"role": "user", "content": [{"type": kind, "text": part} for part in parts]}

    assert f"user\n{joined}<|im_end|>" in scripted.prompt_of(messages=[message("text")])
    expected = prompt_tokens(scripted, dialect, {"role": "user", "content": joined})
    assert prompt_tokens(scripted, dialect, message("input_text" if dialect is Responses else "text")) == expected
