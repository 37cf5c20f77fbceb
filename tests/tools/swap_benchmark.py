"""Measures the longest gap between two tokens of live streams while the plugin's build is swapped, in each way.

Fails if the gap of a swap in place reaches 500 ms, or if a swap on a GPU loads any weight again.
"""

from __future__ import annotations

import argparse
import contextlib
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

from reference import swapping
from reference.server import Json, Server

LIMIT_MS = 500


def read_stream(server: Server, seed: int, prompt_tokens: int, times: list[float], stopping: threading.Event) -> None:
    prompt = random.Random(seed).choices(range(100, 1000), k=prompt_tokens)
    fields = {"prompt": prompt, "ignore_eos": True, "return_token_ids": True, "temperature": 1, "seed": seed}
    for event in server.stream("/v1/completions", **fields):
        times += [time.monotonic()] * len(event["choices"][0]["token_ids"])
        if stopping.is_set():
            return


def wait_for_tokens(streams: list[list[float]], count: int) -> None:
    wanted = [len(times) + count for times in streams]
    deadline = time.monotonic() + 60
    while any(len(times) < length for times, length in zip(streams, wanted, strict=True)):
        assert time.monotonic() < deadline, "a stream has ended or stands still"
        time.sleep(0.01)


def disk_bytes_read(server: Server) -> int:
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{server.process.pid}/io").read_text().split("read_bytes:")[1].split()[0])
    return 0


def measure_swap(server: Server, streams: list[list[float]]) -> Json:
    log_start, disk_start, start = len(server.log), disk_bytes_read(server), time.monotonic()
    outcome = swapping.swap(server)
    replied = time.monotonic()
    wait_for_tokens(streams, 20)
    gap = max(swapping.longest_gap(times, start, time.monotonic()) for times in streams)
    return outcome | {
        "gap_ms": gap * 1e3,
        "reload_s": replied - start,
        "disk_bytes": disk_bytes_read(server) - disk_start,
        "loaded_weights": "loading weights" in server.log[log_start:],
    }


def measure(server: Server, builds: swapping.Builds, options: argparse.Namespace) -> list[Json]:
    streams: list[list[float]] = [[] for _ in range(options.streams)]
    stopping = threading.Event()
    for seed, times in enumerate(streams):
        arguments = (server, seed, options.prompt_tokens, times, stopping)
        threading.Thread(target=read_stream, args=arguments, daemon=True).start()
    wait_for_tokens(streams, 1)
    start = time.monotonic()
    wait_for_tokens(streams, 100)
    usual = max(swapping.longest_gap(times[1:], start, time.monotonic()) for times in streams)
    print(f"longest gap with no swap: {usual * 1e3:.1f} ms")
    print("way       lanes  longest gap ms  pause ms  reload s  weights reused GiB  read from disk MiB", flush=True)
    rows = []
    for edits in [[]] * options.swaps + [swapping.EDITS_FOR_WAY["snapshot"], swapping.EDITS_FOR_WAY["replay"]]:
        builds.publish(*edits)
        rows.append(row := measure_swap(server, streams))
        print(
            f"{row['way']:9} {row['lanes']:5} {row['gap_ms']:15.1f} {row['pause_ms']:9.2f} {row['reload_s']:9.2f}"
            f" {row['reused_bytes'] / 2**30:19.2f} {row['disk_bytes'] / 2**20:19.1f}",
            flush=True,
        )
    stopping.set()
    server.wait_until(lambda health: health["lanes_busy"] == 0)
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to tf-host.")
    parser.add_argument("--build", type=Path, required=True, help="the build folder")
    parser.add_argument("--plugin-name", default="nemotron_bolt")
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--prompt-tokens", type=int, default=1024)
    parser.add_argument("--swaps", type=int, default=5, help="how many in place")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        builds = swapping.Builds(options.build / "plugins" / f"{options.plugin_name}.so", Path(folder))
        builds.publish()
        with Server(options.build, "--plugin", folder, "--parallel", options.streams, *flags) as server:
            on_gpu = server.health()["target"] == "cuda"
            rows = measure(server, builds, options)
    worst = max(row["gap_ms"] for row in rows if row["way"] == "in_place")
    reloaded = on_gpu and any(row["loaded_weights"] or row["reused_bytes"] == 0 for row in rows)
    print(f"longest gap in place: {worst:.1f} ms, of {LIMIT_MS} allowed; weights loaded again: {reloaded}")
    return int(worst >= LIMIT_MS or reloaded or any(row["lanes"] != options.streams for row in rows))


if __name__ == "__main__":
    sys.exit(main())
