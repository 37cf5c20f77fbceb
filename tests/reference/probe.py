"""Writes scripts for tf-probe, which drives a plugin through the ABI, and sorts its output by stream."""

import json
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

GREEDY = {"temperature": 0.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "seed": 0}


@dataclass(frozen=True)
class Trace:
    """One stream's kept rows."""

    tokens: list[int]
    outputs: dict[int, np.ndarray]  # by block: [rows, hidden], the residual after it
    experts: dict[int, np.ndarray]  # by MoE block: [rows, top_k]
    logits: np.ndarray  # [the last rows, vocab]; pieces yield none


@dataclass
class Stream:
    lane: int
    tokens: list[int] = field(default_factory=list)  # those kept
    spans: list[tuple[int, slice]] = field(default_factory=list)  # a step, and the stream's kept rows in its output


@dataclass(frozen=True)
class Window:
    stream: Stream
    kept: Sequence[int]
    rejected: Sequence[int] = ()
    sampling: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Outputs:
    tensors: dict[str, np.ndarray]

    def kept(self, stream: Stream, name: str) -> np.ndarray:
        """The stream's kept rows, from the steps that yield `name`."""
        keys = ((f"{step}.{name}", rows) for step, rows in stream.spans)
        return np.concatenate([self.tensors[key][rows] for key, rows in keys if key in self.tensors])

    def trace(self, stream: Stream) -> Trace:
        def by_block(suffix: str) -> dict[int, np.ndarray]:
            blocks = {int(key.split(".")[2]) for key in self.tensors if key.endswith(suffix)}
            return {block: self.kept(stream, f"block.{block}.{suffix}") for block in blocks}

        return Trace(stream.tokens, by_block("output"), by_block("experts"), self.kept(stream, "logits"))


class Script:
    def __init__(self, lanes: int, context: int) -> None:
        self._limits = {"lanes": lanes, "context": context}
        self._steps: list[dict[str, Any]] = []

    def open(self, lane: int) -> Stream:
        self._steps.append({"open": lane})
        return Stream(lane)

    def close(self, stream: Stream) -> None:
        self._steps.append({"close": stream.lane})

    def prompt(self, stream: Stream, tokens: Sequence[int], piece_rows: Iterable[int]) -> None:
        """Reads `tokens` in pieces of these sizes, of which the last one needed is cut short."""
        sizes = iter(piece_rows)
        while tokens:
            size = next(sizes)
            piece, tokens = list(tokens[:size]), tokens[size:]
            self._record(stream, piece, 0)
            self._steps.append({"prompt": {"lane": stream.lane, "tokens": piece}})

    def round(self, *windows: Window) -> None:
        entries = []
        first_row = 0
        for window in windows:
            tokens = [*window.kept, *window.rejected]
            sampling = GREEDY | window.sampling
            entries.append(
                {"lane": window.stream.lane, "tokens": tokens, "keep": len(window.kept), "sampling": sampling}
            )
            self._record(window.stream, window.kept, first_row)
            first_row += len(tokens)
        self._steps.append({"round": entries})

    def run(
        self,
        build_dir: Path,
        model: Path,
        target: str,
        trace: bool = False,
        plugins: str = "plugins",
        drafter: Path | None = None,
    ) -> Outputs:
        with tempfile.TemporaryDirectory() as folder:
            script, out = Path(folder, "script.json"), Path(folder, "out.safetensors")
            script.write_text(json.dumps({**self._limits, "trace": trace, "steps": self._steps}))
            flags = {"plugin": build_dir / plugins, "model": model, "target": target, "script": script, "out": out}
            if drafter:
                flags["drafter"] = drafter
            command = [str(build_dir / "tests/bin/tf-probe"), *(f"--{flag}={value}" for flag, value in flags.items())]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            assert done.returncode == 0, f"tf-probe ended with status {done.returncode}:\n{done.stdout}{done.stderr}"
            return Outputs(load_file(out))

    def _record(self, stream: Stream, kept: Sequence[int], first_row: int) -> None:
        stream.tokens += kept
        stream.spans.append((len(self._steps), slice(first_row, first_row + len(kept))))


def random_tokens(rng: np.random.Generator, vocab: int, count: int) -> list[int]:
    return [int(token) for token in rng.integers(0, vocab, count)]


def mixed_script(vocab: int) -> tuple[Script, Stream]:
    """A prompt of several pieces, then plain steps and windows, some partly kept, beside another stream."""
    rng = np.random.default_rng(1)
    script = Script(lanes=2, context=512)
    neighbour, stream = script.open(0), script.open(1)
    script.prompt(neighbour, random_tokens(rng, vocab, 5), [5])
    script.prompt(stream, random_tokens(rng, vocab, 301), [128, 1, 37, 135])
    for kept, rejected in [(1, 0), (1, 0), (3, 5), (1, 7), (32, 0), (1, 0), (17, 15), (8, 0), (2, 1), (1, 0)]:
        windows = [Window(stream, random_tokens(rng, vocab, kept), random_tokens(rng, vocab, rejected))]
        if rejected:
            windows.insert(0, Window(neighbour, random_tokens(rng, vocab, 2)))
        script.round(*windows)
    return script, stream
