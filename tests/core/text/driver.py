"""Our tokenizer, reached through the tf-tokenize program."""

import json
import subprocess
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Spans = list[tuple[int, int]]


class InputError(Exception):
    pass


def encode_request(text: str | bytes, spans: Spans | None = None, framed: bool = False) -> Json:
    data = text if isinstance(text, bytes) else text.encode()
    return {"op": "encode", "text": data.hex(), "spans": spans, "framed": framed}


class OurTokenizer:
    def __init__(self, build_dir: Path, path: Path) -> None:
        self.path = path
        command = [build_dir / "tests" / "bin" / "tf-tokenize", path]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self) -> "OurTokenizer":
        try:
            self.loaded = self._read()
        except InputError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        assert self._process.returncode == 0

    def _read(self) -> Json:
        assert self._process.stdout is not None
        reply: Json = json.loads(self._process.stdout.readline().decode())  # strict: only valid UTF-8 gets through
        if "error" in reply:
            raise InputError(reply["error"])
        return reply

    def ask(self, **request: object) -> Json:
        assert self._process.stdin is not None
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        return self._read()

    def encode(self, text: str | bytes, spans: Spans | None = None, framed: bool = False) -> list[int]:
        return list(self.ask(**encode_request(text, spans, framed))["ids"])

    def encode_chat(self, *parts: str) -> list[int]:
        """The parts are a template's and a user's in turn."""
        text, spans = b"", []
        for index, part in enumerate(map(str.encode, parts)):
            if index % 2:
                spans.append((len(text), len(text) + len(part)))
            text += part
        return self.encode(text, spans)

    def decode(self, ids: list[int], skip_special: bool = False) -> str:
        reply = self.ask(op="decode", ids=ids, skip=skip_special)
        assert "".join(reply["pieces"]) == reply["text"]
        return str(reply["text"])

    def find(self, data: bytes) -> Json:
        return self.ask(op="find", bytes=data.hex())
