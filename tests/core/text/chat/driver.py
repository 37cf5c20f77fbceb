"""Our chat templates, reached through the tf-render program."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

Json = dict[str, Any]


class InputError(Exception):
    pass


class Renderer:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process

    def ask(
        self,
        template: str | None,
        messages: Sequence[object] = (),
        tools: Sequence[Json] = (),
        kwargs: Json | None = None,
        add_generation_prompt: bool = False,
        files: dict[str, str] | None = None,
        threads: int = 1,
    ) -> Json:
        request = {
            "template": template,
            "messages": messages,
            "tools": tools,
            "kwargs": kwargs or {},
            "add_generation_prompt": add_generation_prompt,
            "files": files or {},
            "threads": threads,
        }
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        reply: Json = json.loads(self._process.stdout.readline().decode())
        if "error" in reply:
            raise InputError(reply["error"])
        return reply

    def render(self, template: str | None, **request: Any) -> str:
        return str(self.ask(template, **request)["texts"][0])

    def render_marked(self, template: str | None, **request: Any) -> str:
        """The text, with « and » around each span of the user's."""
        reply = self.ask(template, **request)
        text = reply["texts"][0].encode()
        marked, copied = "", 0
        for begin, end in reply["user_spans"]:
            assert copied <= begin < end <= len(text)
            marked += f"{text[copied:begin].decode()}«{text[begin:end].decode()}»"
            copied = end
        return str(marked + text[copied:].decode())


@pytest.fixture(scope="module")
def ours(build_dir: Path) -> Iterator[Renderer]:
    program = build_dir / "tests" / "bin" / "tf-render"
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Renderer(process)
    assert process.returncode == 0
