"""Runs clang-tidy on every C++ source of the given builds, except those found clean before.

A clean result is remembered in the user's cache folder under a hash of the source, the project headers it reaches,
its flags, the checks and clang-tidy's version. The checkout's path is left out, so that clones share results.
Run it from the root of the checkout.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tf-host" / "tidy"
QUOTED_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
# The compiler's own warnings are the build's business.
TIDY = ["clang-tidy", "--quiet", "--extra-arg=-w"]


@dataclass(frozen=True)
class Unit:
    source: Path
    build: Path
    command: str


def find_units(builds: list[Path]) -> list[Unit]:
    """Each source once, as the first build that has it compiles it."""
    units: dict[Path, Unit] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            source = Path(entry["file"]).resolve()
            if source.suffix == ".cpp" and not source.is_relative_to(build.resolve()):
                units.setdefault(source, Unit(source, build, entry["command"]))
    return list(units.values())


@functools.cache
def included_by(file: Path) -> list[Path]:
    candidates = (folder / name for name in QUOTED_INCLUDE.findall(file.read_text()) for folder in (file.parent, ROOT))
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def reachable_from(source: Path) -> list[Path]:
    files = [source]
    for file in files:
        files.extend(header for header in included_by(file) if header not in files)
    return files


@functools.cache
def tidy_version() -> str:
    banner = subprocess.check_output(["clang-tidy", "--version"], text=True)
    return "".join(line for line in banner.splitlines() if "version" in line)


def cache_entry(unit: Unit) -> Path:
    flags = unit.command.replace(str(ROOT), "").replace(" -Werror", "")
    contents = [file.read_text() for file in [ROOT / ".clang-tidy", *reachable_from(unit.source)]]
    return CACHE / hashlib.sha256(json.dumps([tidy_version(), TIDY, flags, contents]).encode()).hexdigest()


def check(unit: Unit, warnings_as_errors: bool) -> bool:
    entry = cache_entry(unit)
    result = subprocess.run([*TIDY, "-p", str(unit.build), str(unit.source)], capture_output=True, text=True)
    if result.returncode == 0 and not result.stdout.strip():
        entry.touch()
        return True
    print(result.stdout + (result.stderr if result.returncode else ""), end="", flush=True)
    return result.returncode == 0 and not warnings_as_errors


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path, help="configured build folders")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--warnings-as-errors", action="store_true")
    arguments = parser.parse_args()

    CACHE.mkdir(parents=True, exist_ok=True)
    units = find_units(arguments.builds)
    unchecked = [unit for unit in units if not cache_entry(unit).exists()]
    print(f"clang-tidy: {len(unchecked)} of {len(units)} sources to check", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda unit: check(unit, arguments.warnings_as_errors), unchecked))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
