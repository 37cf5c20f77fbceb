"""Checks that includes respect the walls: host -> core -> abi <- sdk <- plugins.

Usage, from the root of the checkout: walls.py FILE...
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

MAY_INCLUDE = {
    "abi": {"abi"},
    "core": {"abi", "core"},
    "host": {"abi", "core", "host"},
    "sdk": {"abi", "sdk"},
    "plugins": {"abi", "sdk"},
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def breaches(source: Path) -> Iterator[str]:
    allowed = MAY_INCLUDE.get(source.parts[0])
    if allowed is None:
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        name = match[1]
        header = Path(os.path.normpath(source.parent / name if name.startswith(".") else name))
        in_project = header.parts[0] in {*MAY_INCLUDE, "tests"}
        in_same_folder = header.parts[:2] == source.parts[:2]
        if in_project and not in_same_folder and header.parts[0] not in allowed:
            yield f"{source}:{number}: {source.parts[0]}/ may not include {header}"


def main() -> int:
    found = [breach for name in sys.argv[1:] for breach in breaches(Path(name))]
    for breach in found:
        print(breach)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
