"""Finds GPU kernels whose machine code lives under more than one name in the plugins of one build.

Exit status: 0 if the duplicates are exactly the accepted ones and every control does as planted, else 1.
"""

import argparse
import re
import sys
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scripts.sass.listing import Function, SassError, cuobjdump, digest, disassemble, run

HERE = Path(__file__).resolve().parent
ACCEPTED = HERE / "accepted_duplicates.toml"


@dataclass(frozen=True, order=True)
class Kernel:
    name: str  # demangled, without parameters
    symbol: str
    images: tuple[str, ...]


@dataclass(frozen=True)
class Group:
    kernels: tuple[Kernel, ...]
    instructions: Mapping[str, int]  # by each SM on which the kernels are the same code

    def names(self) -> set[str]:
        return {kernel.name for kernel in self.kernels}


@dataclass(frozen=True)
class Accepted:
    names: frozenset[str]
    reason: str


def read_accepted(path: Path) -> list[Accepted]:
    try:
        entries = tomllib.loads(path.read_text()).get("accepted", [])
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SassError(f"cannot read {path}: {error}") from error
    if not all(entry.get("reason") and entry.get("groups") for entry in entries):
        raise SassError(f"{path}: each entry needs `groups` and a `reason`")
    return [Accepted(frozenset(names), entry["reason"]) for entry in entries for names in entry["groups"]]


def read_images(paths: Iterable[Path]) -> dict[str, list[Function]]:
    """Plugins share most of their cubins, so each is disassembled once."""
    cubins: dict[bytes, list[Function]] = {}
    images: dict[str, list[Function]] = {}
    for path in paths:
        images[str(path)] = []
        if ".nv_fatbin" not in run(["readelf", "--wide", "--sections", path]):
            continue
        with tempfile.TemporaryDirectory(prefix="tf-sass-") as scratch:
            cuobjdump("-xelf", "all", path.resolve(), folder=Path(scratch))
            for cubin in Path(scratch).iterdir():
                if (content := cubin.read_bytes()) not in cubins:
                    cubins[content] = disassemble(cubin)
                images[str(path)] += cubins[content]
    return images


def plain_name(symbol: str) -> str:
    name = run(["c++filt", "--no-params", symbol]).strip()
    return re.sub(r"\(anonymous namespace\)::|tf::sdk::(cuda::)?", "", name)


def find_groups(images: Mapping[str, Sequence[Function]]) -> list[Group]:
    """A symbol is one kernel, however many plugins link it.

    Symbols keep the hash of their file's path, which tells a copy in another file from the same file linked twice.
    """
    symbols_by_code = defaultdict[tuple[str, str, int], set[str]](set)
    homes = defaultdict[str, set[str]](set)
    for image, functions in images.items():
        for function in functions:
            if function.sm != "sm_90a" and re.search(r"\dhopper_", function.symbol):
                continue  # for other SMs every Hopper-only kernel is the same empty function
            symbols_by_code[function.sm, digest(function.encoding), len(function.encoding)].add(function.symbol)
            homes[function.symbol].add(image)
    instructions = defaultdict[frozenset[str], dict[str, int]](dict)
    for (sm, _, count), symbols in sorted(symbols_by_code.items()):
        if len(symbols) > 1:
            instructions[frozenset(symbols)][sm] = count
    groups = [
        Group(tuple(sorted(Kernel(plain_name(each), each, tuple(sorted(homes[each]))) for each in symbols)), counts)
        for symbols, counts in instructions.items()
    ]
    return sorted(groups, key=lambda group: group.kernels)


def judge(groups: Sequence[Group], accepted: Sequence[Accepted]) -> tuple[int, int]:
    """Prints each group, and returns how many are unlisted and how many listed ones have gone."""
    unlisted = gone = 0
    still_found: dict[Accepted, set[str]] = {entry: set() for entry in accepted}
    for group in groups:
        entry = next((entry for entry in accepted if group.names() <= entry.names), None)
        sizes = ", ".join(f"{count} on {sm}" for sm, count in group.instructions.items())
        print(f"ACCEPTED instructions: {sizes}. {entry.reason}" if entry else f"UNLISTED instructions: {sizes}")
        for kernel in group.kernels:
            print(f"    {kernel.name}  in {', '.join(kernel.images)}  as {kernel.symbol}")
        if entry:
            still_found[entry] |= group.names()
        else:
            unlisted += 1
    for entry, names in still_found.items():
        if names != entry.names:
            print(f"GONE listed, but a duplicate no more: {', '.join(sorted(entry.names - names))}")
            gone += 1
    return unlisted, gone


def run_controls(nvcc: str, sms: Iterable[str]) -> list[bool]:
    """Whether each planted kernel is, on every SM, grouped with the original or apart from it as it should be."""
    sms = set(sms)
    with tempfile.TemporaryDirectory(prefix="tf-sass-") as scratch:
        image = Path(scratch) / "controls.o"
        codes = [f"-gencode=arch={sm.replace('sm_', 'compute_')},code={sm}" for sm in sms]
        run([nvcc, *codes, "-c", HERE / "census_controls.cu", "-o", image])
        images = read_images([image])
    groups = find_groups(images)
    outcomes = []
    for name, is_copy in (("renamed_copy", True), ("other_constant", False), ("other_order", False)):
        built_on = {function.sm for function in images[str(image)] if function.symbol == name}
        found_on = {sm for group in groups if {name, "original"} <= group.names() for sm in group.instructions}
        outcomes.append(built_on == sms and found_on == (sms if is_copy else set()))
        print(f"{'AS PLANTED' if outcomes[-1] else 'MISSED'} {name}: a duplicate on {len(found_on)} of {len(sms)} SMs")
    return outcomes


def check(paths: Sequence[Path], accepted: Path, nvcc: str) -> int:
    entries = read_accepted(accepted)
    images = read_images(paths)
    functions = [function for of_image in images.values() for function in of_image]
    if not functions:
        raise SassError("these files hold no GPU code")
    groups = find_groups(images)
    unlisted, gone = judge(groups, entries)
    sms = sorted({function.sm for function in functions})
    controls = run_controls(nvcc, sms)
    print(
        f"SUMMARY {len({function.symbol for function in functions})} kernels in {len(images)} images on "
        f"{', '.join(sms)}: {len(groups) - unlisted} accepted groups, {unlisted} unlisted, {gone} gone; "
        f"{sum(controls)} of {len(controls)} controls as planted"
    )
    return 0 if unlisted == gone == 0 and all(controls) else 1


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.sass.census", description=__doc__)
    parser.add_argument("images", nargs="+", type=Path, metavar="PLUGIN.so")
    parser.add_argument("--accepted", type=Path, default=ACCEPTED, metavar="FILE.toml")
    parser.add_argument("--nvcc", default="nvcc")
    options = parser.parse_args(arguments)
    try:
        return check(options.images, options.accepted, options.nvcc)
    except SassError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
