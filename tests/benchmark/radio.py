"""Times the RADIO plugin on the GPU, and transformers' RadioModel in bf16 on the same stand-in.

The plugin's time runs from a picture's bytes in host memory to the projector's rows in host memory. PyTorch's is that
of the tower alone, with the pixels already on the card. Each is a median.
"""

import argparse
import functools
import os
import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmark.results import Section
from reference import radio_standin
from reference.radio_layout import PATCH
from reference.radio_oracle import Oracle, pixels
from reference.vision_driver import Media, Vision, picture

SIZES = [(512, 512), (2048, 1664)]
PEERS = {
    "flash": "transformers, flash attention",
    "cudnn": "transformers, cuDNN attention",
    "graphed": "the same in a CUDA graph",
    "compiled": "the same compiled, in a CUDA graph",
}
WARM_UPS, REPEATS = 3, 9

Size = tuple[int, int]


def report(section: Section, size: Size, what: str, seconds: list[float]) -> float:
    milliseconds = 1000 * statistics.median(seconds[WARM_UPS:])
    section.cell("radio", what, f"{size[0]}x{size[1]}, ms", f"{milliseconds:.{1 if milliseconds > 10 else 2}f}")
    return milliseconds


def print_kernels(run: Callable[[], Any]) -> None:
    """A kernel may start early and wait, so its time counts from the end of the one before."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
    events = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    events.sort(key=lambda event: event.time_range.end)
    times, last_end = defaultdict(list), events[0].time_range.start
    for event in events:
        start = max(event.time_range.start, last_end)
        times["idle"].append(start - last_end)
        last_end = event.time_range.end
        times[re.sub(r"tf::radio::cuda::|\(anonymous namespace\)::", "", event.name)].append(last_end - start)
    for name, each in sorted(times.items(), key=lambda item: -sum(item[1])):
        print(f"    {sum(each) / 1000:8.3f} ms {len(each):4} x {statistics.mean(each):8.1f} us  {name[:80]}")


def time_plugin(vision: Vision, size: Size) -> list[float]:
    media = Media([picture(*size)])
    return [sum(vision.encode(media).step_seconds) for _ in range(WARM_UPS + REPEATS)]


def graphed(run: Callable[[], Any]) -> Callable[[], Any]:
    for _ in range(WARM_UPS):
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return graph.replay


def seconds_of(run: Callable[[], Any]) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    run()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def time_peer(model: Any, size: Size, peer: str) -> list[float]:
    values = pixels(picture(*size), (size[0] // PATCH, size[1] // PATCH), bicubic=True).to("cuda", torch.bfloat16)
    forward = torch.compile(model, dynamic=False) if peer == "compiled" else model
    with torch.no_grad(), sdpa_kernel(SDPBackend.FLASH_ATTENTION if peer == "flash" else SDPBackend.CUDNN_ATTENTION):
        run = (lambda: forward(values)) if peer in ("flash", "cudnn") else graphed(lambda: forward(values))
        return [seconds_of(run) for _ in range(WARM_UPS + REPEATS)]


def measure(build_dir: Path, folder: Path, peers: list[str]) -> None:
    section = Section("radio", build_dir)
    with Vision(build_dir, folder, "cuda") as vision:
        ours = {size: report(section, size, "tf-host", time_plugin(vision, size)) for size in SIZES}
    with mock.patch.dict(os.environ, TF_PORTABLE_KERNELS="1"), Vision(build_dir, folder, "cuda") as vision:
        for size in SIZES:
            report(section, size, "tf-host, `TF_PORTABLE_KERNELS=1`", time_plugin(vision, size))
    if not peers:
        return
    model = Oracle(folder, torch.bfloat16, "cuda").model
    for size in SIZES:
        best = min(report(section, size, PEERS[peer], time_peer(model, size, peer)) for peer in peers)
        section.compare(f"RADIO at {size[0]}x{size[1]}", ours[size], best, "ms", "PyTorch at its best")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark radio", description=__doc__)
    parser.add_argument("build_dir", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path, nargs="?", help="the stand-in, which is written unless it is there")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="`compiled` is slow to start")
    parser.add_argument("--profile", action="store_true", help="each kernel's time")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        folder = arguments.folder or Path(scratch) / "radio"
        if not folder.exists():
            radio_standin.write("super-tower", folder)
        measure(arguments.build_dir, folder, arguments.peers)
        # Last, since the profiler slows every launch after it.
        if arguments.profile:
            with Vision(arguments.build_dir, folder, "cuda") as vision:
                for size in SIZES:
                    time_plugin(vision, size)
                    print(f"Kernels at {size[0]}x{size[1]}:")
                    print_kernels(functools.partial(vision.encode, Media([picture(*size)])))


if __name__ == "__main__":
    main()
