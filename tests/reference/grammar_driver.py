"""The schema compiler and its masks, through the tf-grammar program. Run as a module, it measures them."""

import base64
import importlib.metadata
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reference import tekken, vocabulary


class Driver:
    """Token 0 ends a reply."""

    def __init__(self, process: "subprocess.Popen[str]", tokens: list[bytes]) -> None:
        self._process = process
        self._ids = {token: index for index, token in enumerate(tokens)}

    def ask(self, schema: object, replies: Sequence[str | bytes] = (), **options: object) -> dict[str, Any]:
        """Says which `replies` are `allowed`, and gives the `texts` of those random `samples` that came to an end."""
        request = {"samples": 0, "seed": 0, "most_tokens": 600, "check_masks": False, **options}
        request |= {"schema": schema, "replies": [self._cut(reply) for reply in replies]}
        assert self._process.stdout is not None
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply: dict[str, Any] = json.loads(self._process.stdout.readline())
        assert "failure" not in reply, (reply, schema)
        reply["texts"] = [bytes.fromhex(text).decode() for text in reply.get("samples", []) if text is not None]
        return reply

    def _cut(self, text: str | bytes) -> list[int]:
        data, ids = text if isinstance(text, bytes) else text.encode(), []
        while data:
            size = next(size for size in range(min(len(data), 16), 0, -1) if data[:size] in self._ids)
            ids.append(self._ids[data[:size]])
            data = data[size:]
        return ids


@contextmanager
def drive(build_dir: Path, tokens: list[bytes]) -> Iterator[Driver]:
    with tempfile.NamedTemporaryFile("w") as file:
        print(*(token.hex() for token in tokens), sep="\n", file=file, flush=True)
        command = [str(build_dir / "tests" / "bin" / "tf-grammar"), file.name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            yield Driver(process, tokens)
    assert process.returncode == 0


def tekken_tokens() -> list[bytes]:
    """Nemotron's 131,072 ids, of which the first 1,000 are no text."""
    path = Path(str(importlib.metadata.distribution("mistral-common").locate_file(tekken.SOURCE)))
    words = [base64.b64decode(entry["token_bytes"]) for entry in json.loads(path.read_bytes())["vocab"]]
    return ([b""] * vocabulary.FIRST_BYTE + words)[:131072]


def measure(driver: Driver) -> None:
    prose = "The quick brown fox jumps over the lazy dog, and then it runs back home to write a report. " * 2
    fields = {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 0}, "bio": {"maxLength": 200}}
    people = [{"name": f"Person {index}", "age": 20 + index, "bio": prose} for index in range(5)]
    for title, schema, reply in [
        ("json_object", {"type": "object"}, {"people": people}),
        ("records", {"items": {"properties": fields, "required": list(fields)}}, people),
        ("a pattern", {"pattern": "^.{1,200}$"}, prose),
        ("16 patterns", {"anyOf": [{"pattern": f"^.{{1,{184 + index}}}$"} for index in range(16)]}, prose),
        ("4,096 alike strings", {"enum": [f"{prose}{index}" for index in range(4096)]}, f"{prose}1"),
    ]:
        answer = driver.ask(schema, [json.dumps(reply, indent=2)])
        assert answer["allowed"] == [True]
        masks = [seconds * 1e3 for seconds in answer["mask_seconds"]]
        print(f"{title}: compiling {answer['compile_seconds'] * 1e3:.1f} ms,", end=" ")
        print(f"a mask {statistics.mean(masks):.3f} ms on average and {max(masks):.1f} at most")


if __name__ == "__main__":
    with drive(Path(sys.argv[1]), tekken_tokens()) as running:
        measure(running)
