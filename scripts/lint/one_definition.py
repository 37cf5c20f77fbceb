"""Checks that no two files define a type of the same qualified name.

The linker keeps one of the two types' inline members without a word, so one is then destroyed as if it were the other.

Usage: one_definition.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# clang-format puts these, and no nested type, at the start of a line.
OPENING = re.compile(r"namespace ?([\w:]*) \{$")
CLOSING = "}  // namespace"
DEFINITION = re.compile(r"(?:struct|class|union|enum|enum class) (?:alignas\(\w+\) )?(\w+)(?: final)?(?: : .*)? \{")


def named_types(source: Path) -> Iterator[tuple[str, int]]:
    """Those in a namespace that other files can reach, with their lines."""
    namespaces: list[str] = []
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if opening := OPENING.match(line):
            namespaces.append(opening[1])
        elif line.startswith(CLOSING):
            namespaces.pop()
        elif namespaces and all(namespaces) and (definition := DEFINITION.match(line)):
            yield "::".join([*namespaces, definition[1]]), number


def main() -> int:
    homes: dict[str, str] = {}
    status = 0
    for source in sys.argv[1:]:
        for name, number in named_types(Path(source)):
            if homes.setdefault(name, source) != source:
                print(f"{source}:{number}: {name} is also defined in {homes[name]}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
