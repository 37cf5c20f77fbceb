"""What the sections of the language models share: their sizes, stand-ins, flags and servers."""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark.results import Section
from benchmark.traffic import Client
from reference import lilicorr_standin, standin
from reference.server import Server

STREAMS = 16


@dataclass(frozen=True)
class Sizes:
    """In tokens. The figures' titles give the full sizes."""

    target: str = "cuda"
    one_stream: int = 192  # timed in a reply, alone
    many_streams: int = 96  # and beside others
    drafted: int = 32
    k: int = 1024  # what a thousand is, in a prompt's length


TOY_SIZES = Sizes("cpu", one_stream=32, many_streams=16, drafted=8, k=4)


@dataclass(frozen=True)
class Family:
    name: str
    stand_in: str
    drafter: str | None  # a LiLiCorr stand-in; otherwise the checkpoint's MTP head, if it has one
    drafting_lanes: int  # as many as fit an 80 GB card
    load_table: str = "load"  # where the page has its figures under load


FAMILIES = {
    "bolt": Family("Bolt", "full", "bolt", drafting_lanes=16),
    "super": Family("Super", "full-super", None, drafting_lanes=4),
    "qwen3": Family("Qwen3-8B", "qwen3-8b", None, drafting_lanes=16, load_table="qwen"),
    "qwen3.5": Family("Qwen3.5-35B-A3B", "qwen3.5-35b-a3b", None, drafting_lanes=16, load_table="qwen"),
}
TOY_FAMILIES = {
    "bolt": replace(FAMILIES["bolt"], stand_in="toy", drafter="toy-sink"),
    "super": replace(FAMILIES["super"], stand_in="toy-super"),
    "qwen3": replace(FAMILIES["qwen3"], stand_in="toy-qwen3"),
    "qwen3.5": replace(FAMILIES["qwen3.5"], stand_in="toy-qwen3.5"),
}


def parser_for(section: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"scripts/benchmark {section}", description=description)
    parser.add_argument("build_dir", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path, nargs="?", help="the stand-in, which is written unless it is there")
    parser.add_argument("--toy", action="store_true", help="try the script out, with a toy model on the CPU target")
    return parser


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """In memory, unless TMPDIR says where."""
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/dev/shm")) as folder:
        yield Path(folder)


@contextmanager
def timed(what: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"  ({what}: {time.perf_counter() - started:.1f} s)", flush=True)


@contextmanager
def prepared(
    name: str, family: Family, target: str, arguments: argparse.Namespace, drafting: bool = True
) -> Iterator[tuple[Section, Path, list[object]]]:
    """The section with its ceilings, the stand-in, and the flags that load its drafter."""
    with scratch_folder() as scratch:
        model = arguments.folder or scratch / "model"
        drafter_flags: list[object] = []
        with timed("stand-ins and ceilings"), ThreadPoolExecutor() as threads:
            section = threads.submit(Section, name, arguments.build_dir, target)
            if not model.exists():
                standin.write(family.stand_in, model)
            if family.drafter and drafting:
                drafter_flags = ["--drafter", lilicorr_standin.write(family.drafter, scratch / "drafter")]
        yield section.result(), model, drafter_flags


@contextmanager
def serve(build_dir: Path, vocab: int, *flags: object, portable: bool = False) -> Iterator[Client]:
    environment = {name: value for name, value in os.environ.items() if name != "TF_PORTABLE_KERNELS"}
    if portable:
        environment["TF_PORTABLE_KERNELS"] = "1"
    with Server(build_dir, "--no-vision", *flags, env=environment) as server:
        yield Client(server, vocab)
