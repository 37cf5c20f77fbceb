"""Published chat templates that refuse some histories take what agents send."""

import os
from pathlib import Path

import pytest

from reference.server import Server

pytestmark = pytest.mark.slow


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


CALLS = [{"id": f"call_{name}", "function": {"name": name, "arguments": "{}"}} for name in ("look", "listen")]
HISTORY = [
    say("system", "Be brief."),
    say("assistant", "Welcome."),
    say("user", "First"),
    say("user", "Second"),
    say("assistant", "", tool_calls=CALLS),
    say("tool", "Seen", tool_call_id="call_look"),
    say("tool", "Heard", tool_call_id="call_listen"),
    say("user", "Third"),
    say("system", "Hurry."),
]


@pytest.mark.parametrize("name", ["mistral_v2", "mistral_medium_3_5", "llama3_1", "phi4", "qwen3_8"])
def test_nothing_is_refused_or_lost(build_dir, name):
    if "TF_TEMPLATE_DIR" not in os.environ:
        pytest.skip("TF_TEMPLATE_DIR names no folder of *.jinja templates")
    template = Path(os.environ["TF_TEMPLATE_DIR"], f"{name}.jinja")
    with Server(build_dir, "--target", "cpu", "--chat-template", template) as server:
        for effort in ("minimal", "high", "max"):
            tokens = server.post("/tokenize", messages=HISTORY, reasoning_effort=effort)["tokens"]
            text = server.post("/detokenize", tokens=tokens)["prompt"]
            assert [message["content"] for message in HISTORY if message["content"] not in text] == []
