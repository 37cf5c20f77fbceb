"""Times the VAE on the first GPU, beside diffusers on the same weights."""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.numpy import load_file

from benchmark.results import Section
from reference import vae_standin
from reference.vae_cli import VaeCli
from reference.vae_gate import distance
from reference.vae_oracle import Oracle
from reference.vae_pictures import scene

GIB = 2**30
WARM_RUNS = 2


class Peer(NamedTuple):
    title: str
    dtype: torch.dtype
    tuned: bool = False  # cuDNN times its algorithms and keeps the best
    compiled: bool = False


PEERS = {"fp32": Peer("PyTorch, fp32", torch.float32), "split": Peer("PyTorch, bf16", torch.bfloat16)}
# Tuning and compiling take long, so only this job gets them.
HEADLINE = ("encode", 1024)


class Timing(NamedTuple):
    milliseconds: float  # the median
    peak_gib: float

    def __str__(self) -> str:
        return f"{self.milliseconds:.1f} ms, {self.peak_gib:.1f} GiB"


def time_ours(cli: VaeCli, arguments: list[object], runs: int) -> Timing:
    """From the input in host memory to the result there. The peak is the whole process's, its CUDA context too."""
    command = [cli.build_dir / "bin" / "tf-host", *arguments, "--target", "cuda", "--repeat", WARM_RUNS + runs]
    torch.cuda.empty_cache()
    free = least = torch.cuda.mem_get_info()[0]
    with subprocess.Popen(list(map(str, command)), cwd=cli.folder, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            least = min(least, torch.cuda.mem_get_info()[0])
            time.sleep(0.03)
        log = process.communicate()[1]
    if process.returncode != 0:
        raise SystemExit(log)
    times = [float(ms) for ms in re.findall(r"run \d+: ([\d.]+) ms", log)]
    return Timing(statistics.median(times[WARM_RUNS:]), (free - least) / GIB)


@torch.no_grad()
def time_peer(folder: Path, peer: Peer, direction: str, side: int, runs: int) -> Timing:
    """The network alone, its input already on the card. The peak is what tensors take."""
    torch.backends.cudnn.benchmark = peer.tuned
    model = Oracle(folder, peer.dtype, "cuda").model
    shape = (3, side, side) if direction == "encode" else (model.config.latent_channels, side // 8, side // 8)
    values = 2 * torch.rand(1, *shape, device="cuda", dtype=peer.dtype) - 1

    def eager(values: torch.Tensor) -> Any:
        return model.encode(values).latent_dist.mean if direction == "encode" else model.decode(values).sample

    call = torch.compile(eager, dynamic=False) if peer.compiled else eager
    if peer.compiled:
        model.to(memory_format=torch.channels_last)
        values = values.to(memory_format=torch.channels_last)
    times = []
    for run in range(WARM_RUNS + runs):
        if run == WARM_RUNS:
            torch.cuda.reset_peak_memory_stats()
        torch.cuda.synchronize()
        started = time.perf_counter()
        call(values)
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - started))
    return Timing(statistics.median(times[WARM_RUNS:]), torch.cuda.max_memory_allocated() / GIB)


def column_of(direction: str, side: int) -> str:
    return f"{direction.title()} {side}x{side}"


def measure_peer(section: Section, flags: argparse.Namespace, peer: Peer, direction: str, side: int) -> Timing:
    with ThreadPoolExecutor(1) as fresh:  # a thread remembers cuDNN's choices
        timing = fresh.submit(time_peer, flags.model, peer, direction, side, flags.runs).result()
    section.cell("vae", peer.title, column_of(direction, side), str(timing))
    return timing


def measure(section: Section, cli: VaeCli, flags: argparse.Namespace, direction: str, side: int) -> None:
    pixels = scene(side, side)
    oracle = Oracle(flags.model, torch.float32, "cuda")
    rows = oracle.encode(pixels)
    if direction == "encode":
        job: list[object] = [cli.save_picture(pixels)]
    else:
        job = [cli.save_tensor("rows", rows), "--width", side, "--height", side]
        pixels = oracle.decode(rows, side, side)
    del oracle
    job += ["--model", flags.model, "--max-pixels", side * side, "-o", "result"]

    for precision, peer in PEERS.items():
        ours = time_ours(cli, [direction, *job, "--precision", precision], flags.runs)
        section.cell("vae", f"tf-host, {precision}", column_of(direction, side), str(ours))
        if direction == "encode":
            error = f"{distance(load_file(cli.folder / 'result')['rows'], rows).worst_row:.1e} in the worst row"
        else:
            error = f"at most {np.abs(cli.load_picture('result').astype(int) - pixels).max()} of 255"
        print(f"    from PyTorch's fp32 result: {error}")
        peers = [peer]
        if (direction, side) == HEADLINE:
            peers.append(Peer(f"{peer.title}, cuDNN autotuned", peer.dtype, tuned=True))
            if not flags.eager:
                peers.append(Peer(f"{peer.title}, compiled, channels last", peer.dtype, compiled=True))
        best, title = min((measure_peer(section, flags, each, direction, side), each.title) for each in peers)
        if (direction, side) == HEADLINE:
            section.compare(f"VAE encode, {precision}", ours.milliseconds, best.milliseconds, "ms", title)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a CUDA build's folder")
    parser.add_argument("model", type=Path, nargs="?", help="a VAE in diffusers' layout; by default a stand-in")
    parser.add_argument("--sides", type=int, nargs="+", default=[1024, 2048])
    parser.add_argument("--directions", nargs="+", choices=["encode", "decode"], default=["encode", "decode"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--eager", action="store_true", help="leave out the compiled PyTorch")
    flags = parser.parse_args()

    section = Section("vae", flags.build)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    with tempfile.TemporaryDirectory() as folder:
        flags.model = (flags.model or Path(folder) / "vae").resolve()
        if not flags.model.exists():
            vae_standin.write(vae_standin.FLUX2, vae_standin.draw(vae_standin.FLUX2, dtype="BF16"), flags.model)
        for side in flags.sides:
            for direction in flags.directions:
                measure(section, VaeCli(flags.build.resolve(), Path(folder)), flags, direction, side)


if __name__ == "__main__":
    main()
