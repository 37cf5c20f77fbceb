"""Measures sight through a server: the first token for a large image, a chat of many, and a stream beside a long clip.

PYTHONPATH=tests python tests/tools/sight_benchmark.py BUILD_DIR MODEL
"""

import argparse
import itertools
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from reference.media_parts import Json, frames, image, picture, user
from reference.server import Server

CHAT = "/v1/chat/completions"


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


def first_token(server: Server, shrink: int) -> None:
    size = 2048 // shrink, 1664 // shrink
    runs = [ask(server, [user(image(picture(seed, *size, "JPEG")), "What is this?")]) for seed in range(4)]
    seconds = [elapsed for _, elapsed in runs]
    reading = statistics.median(reply["tensorfold"]["prefill_seconds"] for reply, _ in runs[1:])
    print(
        f"one {size[0]}x{size[1]} image, {runs[0][0]['usage']['prompt_tokens']} tokens: first token after "
        f"{statistics.median(seconds[1:]):.3f} s, of which the language model {reading:.3f} s "
        f"(median of 3; {seconds[0]:.3f} s for the server's first request)"
    )


def many_images(server: Server, shrink: int, count: int) -> None:
    size = 2560 // shrink, 1920 // shrink
    with ThreadPoolExecutor() as threads:
        files = list(threads.map(lambda seed: picture(100 + seed, *size, "JPEG"), range(count)))
    messages = [user(*map(image, files), "Compare these.")]
    for turn in ("first", "next"):
        before = tower_runs(server)
        reply, seconds = ask(server, messages, 16)
        usage = reply["usage"]
        print(
            f"{count} images of {size[0]}x{size[1]} ({sum(map(len, files)) / 1e6:.0f} MB), {turn} turn: "
            f"{usage['prompt_tokens']} tokens, {usage['prompt_tokens_details']['cached_tokens']} cached, "
            f"{tower_runs(server) - before} tower runs, first token after "
            f"{reply['tensorfold']['time_to_first_token']:.2f} s, done after {seconds:.2f} s"
        )
        messages += [{"role": "assistant", "content": "They differ."}, user("How?")]


def stream_beside_clip(server: Server, shrink: int, count: int) -> None:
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
    phases = [("alone", 0, started), (f"{count} frames are encoded", started, encoded), ("read", encoded, answered)]
    for name, begin, end in phases:
        if gaps := [1000 * (b - a) for a, b in itertools.pairwise(times) if begin < b <= end]:
            print(
                f"another stream, {name}: {len(gaps)} tokens in {sum(gaps) / 1000:.2f} s, "
                f"median gap {statistics.median(gaps):.1f} ms, longest {max(gaps):.1f} ms"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures images and video through tf-host.")
    parser.add_argument("build_dir", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--context", type=int, default=180_000)
    parser.add_argument("--images", type=int, default=50, help="in one chat; 0 leaves it out")
    parser.add_argument("--frames", type=int, default=256, help="of the clip; 0 leaves it out")
    parser.add_argument("--shrink", type=int, default=1, help="divide every side by this, for a toy model")
    arguments = parser.parse_args()

    flags = ["--model", arguments.model, "--target", arguments.target, "--context", arguments.context, "--parallel", 2]
    with Server(arguments.build_dir, *flags) as server:
        first_token(server, arguments.shrink)
        if arguments.frames:
            stream_beside_clip(server, arguments.shrink, arguments.frames)
        if arguments.images:
            many_images(server, arguments.shrink, arguments.images)


if __name__ == "__main__":
    main()
