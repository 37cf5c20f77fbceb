import base64
import importlib.metadata
import json
import subprocess
from contextlib import contextmanager

import pytest

from reference import tekken


class Driver:
    """The schema compiler and its masks, through tf-grammar. Token 0 ends a reply."""

    def __init__(self, process, tokens):
        self.process = process
        self.ids = {token: index for index, token in enumerate(tokens)}

    def ask(self, schema, replies=(), samples=0, seed=0, most_tokens=600, check_masks=False):
        request = {"schema": schema, "replies": [self.cut(reply) for reply in replies], "samples": samples}
        request |= {"seed": seed, "most_tokens": most_tokens, "check_masks": check_masks}
        self.process.stdin.write(json.dumps(request) + "\n")
        self.process.stdin.flush()
        reply = json.loads(self.process.stdout.readline())
        assert "failure" not in reply, (reply, schema)
        reply["texts"] = [bytes.fromhex(text).decode() for text in reply.get("samples", []) if text is not None]
        return reply

    def cut(self, text):
        data, ids = text if isinstance(text, bytes) else text.encode(), []
        while data:
            size = next(size for size in range(min(len(data), 16), 0, -1) if data[:size] in self.ids)
            ids.append(self.ids[data[:size]])
            data = data[size:]
        return ids


@contextmanager
def drive(build_dir, folder, tokens):
    (folder / "tokens").write_text("".join(token.hex() + "\n" for token in tokens))
    command = [build_dir / "tests" / "bin" / "tf-grammar", folder / "tokens"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Driver(process, tokens)
    assert process.returncode == 0


@pytest.fixture(scope="session")
def grammar(build_dir, tmp_path_factory):
    """With every byte, and tokens that cross the edges of values and of characters."""
    words = ['{"', '":', '":"', '": ', '",', '","', '"}', '"]', '},{"', "[]", "{}", "]}", "\n  ", ",\n", '"ab', 'a"']
    words += ["ab", "abc", "red", "é", "éé", "😀", "\\n", '\\"', "\\u00", "\\ud83d", "12", "0.", ".5", "00", "true"]
    words += ["a" * 40]
    tokens = [b"", *(bytes([byte]) for byte in range(256)), *map(str.encode, words), b"a\xc3", b"\xa9b", b"\xf0\x9f"]
    with drive(build_dir, tmp_path_factory.mktemp("grammar"), tokens) as driver:
        yield driver


@pytest.fixture(scope="session")
def tekken_grammar(build_dir, tmp_path_factory):
    """With Nemotron's 131,072 ids, of which the first 1,000 are no text."""
    source = json.loads(importlib.metadata.distribution("mistral-common").locate_file(tekken.SOURCE).read_bytes())
    tokens = [b""] * 1000 + [base64.b64decode(entry["token_bytes"]) for entry in source["vocab"][:130072]]
    with drive(build_dir, tmp_path_factory.mktemp("tekken"), tokens) as driver:
        yield driver
