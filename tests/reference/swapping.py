"""New builds of a plugin without a compiler, and requests that keep running while they are swapped in."""

from __future__ import annotations

import itertools
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reference.server import Json, Server

Edit = tuple[bytes, bytes]
# Each changes an id in a plugin that was made with the SDK.
OTHER_LAYOUT: Edit = (b"tf-sdk-lanes/", b"tf-sdk-LANES/")
OTHER_FORMAT: Edit = (b"tf-sdk/{}/", b"tf-SDK/{}/")
EDITS_FOR_WAY: dict[str, list[Edit]] = {
    "in_place": [],
    "snapshot": [OTHER_LAYOUT],
    "replay": [OTHER_LAYOUT, OTHER_FORMAT],
}


class Builds:
    """Puts builds of one plugin in a folder, under `name` or that of the original."""

    def __init__(self, original: Path, folder: Path, name: str | None = None) -> None:
        folder.mkdir(exist_ok=True)
        self.path = folder / f"{name or original.stem}.so"
        self._original = original.read_bytes()
        self._count = 0

    def make(self, *edits: Edit) -> bytes:
        """The bytes of a build whose id no other has."""
        self._count += 1
        image = self._original
        for old, new in edits:
            assert old in image, old
            image = image.replace(old, new)
        return image + str(self._count).encode()

    def publish(self, *edits: Edit) -> None:
        draft = self.path.with_name(".draft")
        draft.write_bytes(self.make(*edits))
        draft.replace(self.path)


def reload(server: Server) -> Json:
    """Reloads, and returns the only change."""
    reply = server.post("/v1/plugins/reload")
    (change,) = reply["changes"]
    assert reply["ok"] == (change["status"] != "failed"), reply
    return dict(change)


def swap(server: Server) -> Json:
    """Reloads, which must swap one model and leave nothing of the old build, and returns how that went."""
    change = reload(server)
    assert change["status"] == "swapped", change
    assert change["unmapped"], change
    (outcome,) = change["swaps"]
    return dict(outcome)


def completion(server: Server, **fields: object) -> Json:
    """Streams one, and returns its last event, with all its `tokens` and the `times` at which they came."""
    tokens: list[int] = []
    times: list[float] = []
    for event in server.stream("/v1/completions", return_token_ids=True, ignore_eos=True, **fields):
        assert "error" not in event, event
        tokens += (ids := event["choices"][0]["token_ids"])
        times += [time.monotonic()] * len(ids)
    return {**event, "tokens": tokens, "times": times}


@contextmanager
def traffic(requests: Sequence[Callable[[], object]], expected: Sequence[object]) -> Iterator[list[int]]:
    """Repeats each request on a thread of its own while the block runs, and fails if any reply is not as expected.

    Yields how many replies each has had.
    """
    stopping = threading.Event()
    counts = [0] * len(requests)
    faults: list[BaseException] = []

    def repeat(index: int) -> None:
        try:
            while not stopping.is_set():
                reply = requests[index]()
                assert reply == expected[index], f"request {index} got {reply}, not {expected[index]}"
                counts[index] += 1
        except Exception as fault:
            faults.append(fault)

    threads = [threading.Thread(target=repeat, args=(index,)) for index in range(len(requests))]
    for thread in threads:
        thread.start()
    try:
        yield counts
    finally:
        stopping.set()
        for thread in threads:
            thread.join()
        # Also in place of the block's own failure, which a request's end may have caused.
        if faults:
            raise faults[0]


def longest_gap(times: Sequence[float], start: float, end: float) -> float:
    """Between two tokens, of the gaps that overlap that time."""
    return max((b - a for a, b in itertools.pairwise(times) if b >= start and a <= end), default=0.0)


def usage(server: Server) -> dict[str, int]:
    """Of the server and its worker together."""
    pids = server.process.pid, server.worker_pid()
    processes = [Path(f"/proc/{pid}") for pid in pids]
    maps = "".join((process / "maps").read_text() for process in processes)
    return {
        "resident_kib": sum(round(server.mib("VmRSS", pid) * 1024) for pid in pids),
        "threads": sum(len(list((process / "task").iterdir())) for process in processes),
        "descriptors": sum(len(list((process / "fd").iterdir())) for process in processes),
        "builds_mapped": len(set(re.findall(r"/tf-host-copy-\d+-\w{6}/\S+", maps))),
    }
