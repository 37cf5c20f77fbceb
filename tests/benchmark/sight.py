"""Sight through a server: the first token for a large image, a chat of many, and a stream beside a long clip."""

import argparse
import itertools
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmark.results import Section
from reference import standin
from reference.media_parts import Json, frames, image, picture, user
from reference.server import Server

CHAT = "/v1/chat/completions"


def report(section: Section, what: str, text: str) -> None:
    section.cell("sight", what, "Measured", text)


def ask(server: Server, messages: list[Json], max_tokens: int = 1) -> tuple[Json, float]:
    """The reply, and the seconds from starting to send the request."""
    body = json.dumps({"messages": messages, "max_tokens": max_tokens, "ignore_eos": True}).encode()
    started = time.perf_counter()
    status, reply = server.request("POST", CHAT, body)
    if status != 200:
        raise SystemExit(f"the server answered {status}: {reply}")
    return reply, time.perf_counter() - started


def tower_runs(server: Server) -> int:
    return int(server.health()["counters"]["tower_runs"])


def first_token(section: Section, server: Server, shrink: int) -> None:
    size = 2048 // shrink, 1664 // shrink
    runs = [ask(server, [user(image(picture(seed, *size, "JPEG")), "What is this?")]) for seed in range(4)]
    seconds = [elapsed for _, elapsed in runs]
    reading = statistics.median(reply["tensorfold"]["prefill_seconds"] for reply, _ in runs[1:])
    what = f"First token for one {size[0]}x{size[1]} JPEG, {runs[0][0]['usage']['prompt_tokens']:,} tokens"
    report(section, what, f"{statistics.median(seconds[1:]):.2f} s")
    report(section, "of which the language model", f"{reading:.2f} s")
    report(section, "as the server's first request", f"{seconds[0]:.2f} s")


def many_images(section: Section, server: Server, shrink: int, count: int) -> None:
    size = 2560 // shrink, 1920 // shrink
    with ThreadPoolExecutor() as threads:
        files = list(threads.map(lambda seed: picture(100 + seed, *size, "JPEG"), range(count)))
    messages = [user(*map(image, files), "Compare these.")]
    before = tower_runs(server)
    reply, seconds = ask(server, messages, 16)
    what = f"A reply of 16 tokens to {count} JPEGs of {size[0]}x{size[1]}, {reply['usage']['prompt_tokens']:,} tokens"
    report(section, what, f"{seconds:.1f} s")
    reply, seconds = ask(server, [*messages, {"role": "assistant", "content": "They differ."}, user("How?")], 16)
    report(section, f"its next turn ({tower_runs(server) - before} tower runs in all)", f"{seconds:.2f} s")


def stream_beside_clip(section: Section, server: Server, shrink: int, count: int) -> None:
    clip = frames(7, count, 1280 // shrink, 720 // shrink)
    body = json.dumps({"messages": [user(clip, "What happens?")], "max_tokens": 1}).encode()
    fields = {"prompt": [1, 100, 200], "ignore_eos": True, "draft": False, "return_token_ids": True}
    before = tower_runs(server)

    def watch() -> tuple[float, float, float]:
        started = time.perf_counter()
        with closing(server.send("POST", CHAT, body)) as connection:
            while tower_runs(server) == before and time.perf_counter() < started + 120:
                time.sleep(0.01)
            encoded = time.perf_counter()
            if (response := connection.getresponse()).status != 200:
                raise SystemExit(f"the server answered {response.status}: {response.read()!r}")
        return started, encoded, time.perf_counter()

    times, watcher = [], None
    with ThreadPoolExecutor(1) as thread:
        for _ in server.stream("/v1/completions", **fields):
            times.append(time.perf_counter())
            if len(times) == 50:
                watcher = thread.submit(watch)
            if watcher and watcher.done():
                break
        assert watcher
        started, encoded, answered = watcher.result()
    if times[-1] < answered:
        print("the stream reached the end of its context before the clip was answered")
    phases = {
        "Median / longest gap between a stream's tokens": (0, started),
        f"while {count} frames of 1280x720 are decoded and encoded ({encoded - started:.1f} s)": (started, encoded),
        f"while their rows are read ({answered - encoded:.1f} s)": (encoded, answered),
    }
    for what, (begin, end) in phases.items():
        if gaps := [1000 * (b - a) for a, b in itertools.pairwise(times) if begin < b <= end]:
            report(section, what, f"{statistics.median(gaps):.1f} / {max(gaps):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark sight", description=__doc__)
    parser.add_argument("build_dir", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("model", type=Path, nargs="?", help="Bolt's stand-in, which is written unless it is there")
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--context", type=int, default=180_000)
    parser.add_argument("--images", type=int, default=50, help="in one chat; 0 leaves it out")
    parser.add_argument("--frames", type=int, default=256, help="of the clip; 0 leaves it out")
    parser.add_argument("--shrink", type=int, default=1, help="divide every side by this, for a toy model")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        model = arguments.model or Path(scratch) / "bolt"
        if not model.exists():
            standin.write("full", model)
        section = Section("sight", arguments.build_dir, arguments.target)
        flags = ["--model", model, "--target", arguments.target, "--context", arguments.context, "--parallel", 2]
        with Server(arguments.build_dir, *flags) as server:
            first_token(section, server, arguments.shrink)
            if arguments.frames:
                stream_beside_clip(section, server, arguments.shrink, arguments.frames)
            if arguments.images:
                many_images(section, server, arguments.shrink, arguments.images)


if __name__ == "__main__":
    main()
