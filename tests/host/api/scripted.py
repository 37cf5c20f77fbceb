"""A server whose model says what it is told to: see scripted.c."""

import array
import os

from reference.server import Server

FAILURE = -1


def call(tool, /, **arguments):
    """As Nemotron writes one."""
    elements = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={tool}>\n{elements}</function>\n</tool_call>\n"


class ScriptedServer(Server):
    def __init__(self, build_dir, folder, *flags, dialect="xml", marks=()):
        self._script = folder / "script"
        env = os.environ | {"TF_SCRIPT": str(self._script)} | ({"TF_SCRIPT_DIALECT": dialect} if dialect else {})
        env |= dict(zip(("TF_SCRIPT_OPEN", "TF_SCRIPT_CLOSE"), marks, strict=False))
        plugin = ("--plugin", build_dir / "tests" / "bin" / "scripted", "--engine", "scripted")
        super().__init__(build_dir, *plugin, "--target", "cpu", "--temperature", 0, *flags, env=env)

    def tokens(self, text):
        return self.post("/tokenize", prompt=text)["tokens"]

    def say(self, text, *more_tokens):
        """Every reply from now on."""
        self._script.write_bytes(array.array("i", [*self.tokens(text), *more_tokens]).tobytes())

    def prompt_of(self, **chat):
        return self.post("/detokenize", tokens=self.post("/tokenize", **chat)["tokens"])["prompt"]
