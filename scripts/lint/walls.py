"""Checks that includes respect the walls: host -> core -> abi <- sdk <- plugins, and the layers inside them.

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
# Lowest first. A folder may include only itself and the layers below its own; "." stands for the loose files. Every
# subfolder of a key must be listed, and folders deeper down count as part of it unless it is a key too.
LAYERS = {
    "core": "util < device media text < checkpoint < hub plugins < serving < models < worker",
    "core/text": ". < grammar jinja < chat",
    "core/plugins": ". < kernels",
    "core/serving": ". < cache < lanes < drafting",
    "core/models": ". < plan < latent vision < language < reload",
    "host": "generation http < page served_models verify < api worker < gate < bench check cli",
    "host/generation": "request tools < reply < guides prompt < .",
    "sdk": ". < base < records < cpu cuda < formats < checkpoint < program < contract < ops < lowering < blocks targets"
    " < model < drafters fused < engine < families < bench examples template",
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def ranks(path: Path) -> dict[str, tuple[str, int | None]]:
    """For each layered folder that holds the file: the file's part of it, and that part's layer if it is listed."""
    found = {}
    for folder, order in LAYERS.items():
        if path.is_relative_to(folder):
            part = (*path.parent.relative_to(folder).parts, ".")[0]
            layers = enumerate(order.split("<"))
            found[folder] = part, next((rank for rank, layer in layers if part in layer.split()), None)
    return found


def breaches(source: Path) -> Iterator[str]:
    allowed = MAY_INCLUDE.get(source.parts[0])
    if allowed is None:
        return
    own = ranks(source)
    for folder, (part, rank) in own.items():
        if rank is None:
            yield f"{source}:1: {folder}/{part} is in no layer: add it to LAYERS in scripts/lint/walls.py"
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        name = match[1]
        header = Path(os.path.normpath(source.parent / name if name.startswith(".") else name))
        in_project = header.parts[0] in {*MAY_INCLUDE, "tests"}
        in_same_folder = header.parts[:2] == source.parts[:2]
        if in_project and not in_same_folder and header.parts[0] not in allowed:
            yield f"{source}:{number}: {source.parts[0]}/ may not include {header}"
        for folder, (other, other_rank) in ranks(header).items():
            part, rank = own.get(folder, (other, None))
            if part != other and rank is not None and other_rank is not None and other_rank >= rank:
                yield f"{source}:{number}: {folder}/{part} may not include {header}: the layers are {LAYERS[folder]}"


def main() -> int:
    found = [breach for name in sys.argv[1:] for breach in breaches(Path(name))]
    for breach in found:
        print(breach)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
