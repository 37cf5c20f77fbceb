"""One section's figures, kept as JSON until `scripts/benchmark report` merges them into docs/benchmarks.md."""

import json
import os
import platform
import re
from pathlib import Path
from typing import Any

from benchmark import ceilings

VERSION = 1


def results_folder(build_dir: Path) -> Path:
    return Path(os.environ.get("TF_RESULTS", build_dir / "benchmarks"))


def _processor() -> str:
    names = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


class Section:
    """On CUDA it starts by measuring the card's ceilings. Each figure is printed and saved as it comes.

    A resumed section measures no ceilings, and adds to the figures that its last run saved.
    """

    def __init__(self, name: str, build_dir: Path, target: str = "cuda", resumed: bool = False) -> None:
        self._path = results_folder(build_dir) / f"{name}.json"
        saved = json.loads(self._path.read_text()) if resumed else {}
        self.ceilings: dict[str, Any] = saved.get("ceilings") or (
            ceilings.measure(build_dir) if target == "cuda" else {"device": _processor()}
        )
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._cells: list[dict[str, str]] = saved.get("cells", [])
        self._comparisons: list[dict[str, Any]] = saved.get("comparisons", [])
        self._save(f"{name}: {self.ceilings}")

    def column(self, table: str, column: str) -> dict[str, str]:
        """Its cells so far, by row."""
        return {cell["row"]: cell["text"] for cell in self._cells if (cell["table"], cell["column"]) == (table, column)}

    def cell(self, table: str, row: str, column: str, text: str) -> None:
        """For the page's `<!-- table TABLE -->`, which sections may share. Rows and columns keep their order."""
        self._cells.append({"table": table, "row": row, "column": column, "text": text})
        self._save(f"{row} [{column}]: {text}")

    def compare(self, label: str, ours: float, theirs: float, unit: str, peer: str) -> None:
        """A row of the table `peers` and a bar of the chart. A unit that ends in `/s` is a rate, any other a time."""
        speed = ours / theirs if unit.endswith("/s") else theirs / ours
        self._comparisons.append(
            {"label": label, "ours": ours, "theirs": theirs, "unit": unit, "peer": peer, "speed": speed}
        )
        self._save(f"{label}: {ours:.2f} {unit} against {theirs:.2f} for {peer}, {speed:.2f}x its speed")

    def _save(self, line: str) -> None:
        print(line, flush=True)
        saved = {"version": VERSION, "ceilings": self.ceilings, "cells": self._cells, "comparisons": self._comparisons}
        self._path.write_text(json.dumps(saved, indent=1) + "\n")
