"""Builds of tests/host/swap/quirky_plugin.c, and faults that they have once, on request."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reference import swapping
from reference.operation import eventually
from reference.server import Json, Server


class QuirkyBuilds(swapping.Builds):
    """In the place of `plugin`, for a server that has `env`."""

    def __init__(self, build_dir: Path, folder: Path, plugin: str) -> None:
        super().__init__(build_dir / "tests/bin/quirky/quirky.so", folder / "plugins", plugin)
        self._faults = folder / "faults"
        self._faults.mkdir()
        self.env = os.environ | {
            "QUIRKY_PLUGIN": str(build_dir / "plugins" / f"{plugin}.so"),
            "QUIRKY_FAULTS": str(self._faults),
            "QUIRKY_ILLEGAL_ADDRESS": str(build_dir / "tests/bin/illegal_address.so"),
        }

    def publish_with(self, quirks: str = "") -> None:
        names = "".join(f"{name}." for name in quirks.split())
        self.publish((b"quirks:" + b"-" * len(names), b"quirks:" + names.encode()))

    def arm(self, place: str, fault: str) -> None:
        """The next call of that kind, into any build, has the fault."""
        draft = self._faults / "draft"
        draft.write_text(fault)
        draft.replace(self._faults / place)

    def dawdle(self) -> None:
        """Rounds that have a seed take 50 ms more, until `hurry`."""
        (self._faults / "dawdle").touch()

    def hurry(self) -> None:
        (self._faults / "dawdle").unlink()


def worker(server: Server) -> Json:
    return dict(server.request("GET", "/health")[1]["worker"])


@contextmanager
def restart(server: Server) -> Iterator[Json]:
    """The block must cost the server its worker. Waits for the next to serve, and fills in why the last went."""
    before = worker(server)["restarts"]
    last: Json = {}
    yield last
    eventually(lambda: (now := worker(server))["restarts"] > before and now["state"] == "serving", timeout=120)
    last |= worker(server)["last_restarts"][-1]


def signal_worker(server: Server, number: int = signal.SIGKILL) -> None:
    os.kill(server.worker_pid(), number)
