"""Measures the longest gap between two tokens of live streams when the worker crashes, and while the plugin's build is
swapped in each way.

Fails if the gap of a crash reaches 8 s, if that of a swap in place reaches 100 ms, or if a swap on a GPU loads any
weight again.
"""

from __future__ import annotations

import argparse
import contextlib
import random
import resource
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from benchmark.results import Section
from reference import faults, lilicorr_standin, standin, swapping
from reference.server import Json, Server

LIMIT_MS = 100
CRASH_LIMIT_SECONDS = 8
WAYS = {"in_place": "In place", "snapshot": "By snapshot", "replay": "By replay"}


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
        return int(Path(f"/proc/{server.worker_pid()}/io").read_text().split("read_bytes:")[1].split()[0])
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


def measure_crash(server: Server, streams: list[list[float]]) -> float:
    start = time.monotonic()
    with faults.restart(server):
        faults.signal_worker(server, signal.SIGSEGV)
    serving = time.monotonic()
    wait_for_tokens(streams, 20)
    gap = max(swapping.longest_gap(times, start, time.monotonic()) for times in streams)
    print(f"longest gap after a crash: {gap:.2f} s; a new worker served after {serving - start:.2f} s", flush=True)
    return gap


def measure(server: Server, builds: swapping.Builds, options: argparse.Namespace) -> tuple[list[float], list[Json]]:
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
    crashes = [measure_crash(server, streams) for _ in range(options.crashes)]
    print("way       lanes  longest gap ms  pause ms  reload s  weights reused GiB  read from disk MiB", flush=True)
    rows = []
    # Each build differs from the one before: in neither id, in its layout id, and at last in both.
    steps: list[list[swapping.Edit]] = [[]] * options.swaps
    for edits in [*steps, [swapping.OTHER_LAYOUT], [swapping.OTHER_FORMAT]]:
        builds.publish(*edits)
        rows.append(row := measure_swap(server, streams))
        print(
            f"{row['way']:9} {row['lanes']:5} {row['gap_ms']:15.1f} {row['pause_ms']:9.2f} {row['reload_s']:9.2f}"
            f" {row['reused_bytes'] / 2**30:19.2f} {row['disk_bytes'] / 2**20:19.1f}",
            flush=True,
        )
    stopping.set()
    server.wait_until(lambda health: health["lanes_busy"] == 0)
    return crashes, rows


def record(section: Section, crashes: list[float], rows: list[Json]) -> None:
    for way, title in WAYS.items():
        if taken := [row for row in rows if row["way"] == way]:
            section.cell("swap", title, "Longest gap", f"{max(row['gap_ms'] for row in taken):.0f} ms")
            section.cell("swap", title, "Pause", f"{max(row['pause_ms'] for row in taken):.1f} ms")
            section.cell("swap", title, "Whole reload", f"{max(row['reload_s'] for row in taken):.1f} s")
    if crashes:
        section.cell("swap", "After a crash", "Longest gap", f"{max(crashes):.1f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to tf-host.")
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--model", type=Path, help="by default a full-size Bolt stand-in with a drafter is written")
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--plugin-name", default="nemotron_bolt")
    parser.add_argument("--context", type=int, default=32768)
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--prompt-tokens", type=int, default=1024)
    parser.add_argument("--swaps", type=int, default=5, help="how many in place")
    parser.add_argument("--crashes", type=int, default=2)
    options, flags = parser.parse_known_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        folder = Path(scratch)
        if options.model is None:
            options.model = standin.write("full", folder / "bolt")
            flags += ["--drafter", str(lilicorr_standin.write("bolt", folder / "drafter"))]
        builds = swapping.Builds(options.build / "plugins" / f"{options.plugin_name}.so", folder / "plugins")
        builds.publish()
        flags += ["--model", options.model, "--target", options.target, "--context", options.context]
        flags += ["--parallel", options.streams]
        with Server(options.build, "--plugin", builds.path.parent, *flags) as server:
            crashes, rows = measure(server, builds, options)
    worst = max(row["gap_ms"] for row in rows if row["way"] == "in_place")
    reloaded = options.target == "cuda" and any(row["loaded_weights"] or row["reused_bytes"] == 0 for row in rows)
    print(f"longest gap in place: {worst:.1f} ms, of {LIMIT_MS} allowed; weights loaded again: {reloaded}", flush=True)
    record(Section("swap", options.build, options.target), crashes, rows)
    is_slow = worst >= LIMIT_MS or max(crashes, default=0) >= CRASH_LIMIT_SECONDS
    return int(is_slow or reloaded or any(row["lanes"] != options.streams for row in rows))


if __name__ == "__main__":
    sys.exit(main())
