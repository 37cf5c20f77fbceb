"""Times tf-host and llama-cpp-python on one GGUF stand-in of Bolt: one stream, 16 streams and an 8k prompt."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmark.language import STREAMS, TOY_SIZES, Sizes, parser_for, scratch_folder, serve, timed
from benchmark.results import Section
from benchmark.traffic import REPLY_ROOM
from reference import gguf_tiled
from reference.geometry import FULL, TOY
from reference.server import Json

LABELS = {"one": "Bolt, one stream", "many": f"Bolt, {STREAMS} streams", "prompt": "Bolt, 8k prompt"}


def our_rates(build_dir: Path, file: Path, vocab: int, sizes: Sizes) -> dict[str, float]:
    flags = f"--target {sizes.target} --context {8 * sizes.k + REPLY_ROOM} --parallel {STREAMS} --prompt-cache-gib 0"
    with serve(build_dir, vocab, "--model", file, "--no-drafts", *flags.split()) as client:
        return {
            "one": client.decode(1, sizes.one_stream).tokens_per_second,
            "many": client.decode(STREAMS, sizes.many_streams).tokens_per_second,
            "prompt": client.prompt_rate(8 * sizes.k, 3),
        }


def require_peer(parser: argparse.ArgumentParser) -> None:
    if not importlib.util.find_spec("llama_cpp"):
        parser.exit(1, "llama-cpp-python is not installed; docs/benchmarks.md has the command\n")


def peer_trials(file: Path, prompt: int, tokens: int, *flags: str) -> tuple[list[Json], bool]:
    """What it measured, and whether that was all. It has a process of its own, since it aborts on an error."""
    command = [sys.executable, "-m", "benchmark.llama_cpp_driver", str(file), str(prompt), str(tokens), *flags]
    environment = {"GGML_CUDA_GRAPH_OPT": "1", **os.environ}  # lets it run independent branches side by side
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="replace",
        env=environment,
        check=False,
    )
    print(done.stdout, end="")
    if done.returncode != 0:
        print(f"llama.cpp ended with status {done.returncode}:\n{done.stderr[-3000:]}", file=sys.stderr)
    else:  # more than two splits would mean that some op fell back to the CPU
        lines = done.stderr.splitlines()
        print(*dict.fromkeys(line for line in lines if "offloaded" in line or "splits" in line), sep="\n")
    return [json.loads(line) for line in done.stdout.splitlines()], done.returncode == 0


def compare_with_best(section: Section, label: str, ours: float, trials: list[Json], what: str) -> None:
    if best := max((each for each in trials if each["what"] == what), key=lambda each: each["rate"], default=None):
        section.compare(label, ours, best["rate"], "tokens/s", f"llama-cpp-python {best['version']}")


def main() -> None:
    parser = parser_for("llama", __doc__)
    arguments = parser.parse_args()
    require_peer(parser)
    geometry, sizes = (TOY, TOY_SIZES) if arguments.toy else (FULL, Sizes())
    with scratch_folder() as scratch:
        folder = arguments.folder or scratch
        with timed("stand-in and ceilings"), ThreadPoolExecutor() as threads:
            section = threads.submit(Section, "llama", arguments.build_dir, sizes.target)
            file = min(folder.glob("*.gguf"), default=None) or gguf_tiled.write(geometry, folder)
        with timed("llama.cpp"):
            trials, complete = peer_trials(file, 8 * sizes.k, sizes.many_streams, *["--cpu"] * (sizes.target == "cpu"))
        with timed("tf-host"):
            ours = our_rates(arguments.build_dir, file, geometry.vocab, sizes)
    for what, label in LABELS.items():
        compare_with_best(section.result(), label, ours[what], trials, what)
    sys.exit(0 if complete else 1)


if __name__ == "__main__":
    main()
