"""Proves that two revisions compile to the same GPU machine code.

Exit status: 0 if all is equal and both controls are red; 1 if not; 2 if all is equal but --quick left checks out.
"""

import argparse
import fnmatch
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from scripts.sass.listing import Function, SassError, digest, without_path
from scripts.sass.tree import ROOT, Tree

SERVED_SMS = "80,86,89,90a,120,121"
Build = Sequence[Function]


@dataclass(frozen=True)
class Control:
    """An edit that must change some function of `image`, a small file that it reaches."""

    name: str
    file: str
    before: str
    after: str
    image: str

    def fits(self, root: Path) -> bool:
        return (root / self.file).is_file() and (root / self.file).read_text().count(self.before) == 1

    def plant(self, root: Path) -> None:
        (root / self.file).write_text((root / self.file).read_text().replace(self.before, self.after))


BUTTERFLY = Control(
    "a reversed warp butterfly",
    "sdk/cuda/kernel.cuh",
    "int distance = 16; distance > 0; distance /= 2",
    "int distance = 1; distance < 32; distance *= 2",
    "tf_sdk:sdk/ops/rms_norm.cu",
)
FP4_BIT = Control(
    "one bit of an FP4 decode constant",
    "sdk/formats/cuda/floats.cuh",
    "moved & 0x81C081C0U",
    "moved & 0x81C08180U",
    "tf_sdk:sdk/ops/embed.cu",
)
CONTROLS = (BUTTERFLY, FP4_BIT)


@dataclass(frozen=True)
class Row:
    """A line of the receipt. The hashes are SHA-256, and empty on a side that lacks the function."""

    image: str
    sm: str
    function: str
    old_text: str
    old_encoding: str
    new_text: str
    new_encoding: str
    status: str


def select(old: Mapping[str, str], new: Mapping[str, str], only: str) -> list[str]:
    """The images whose fingerprints differ, added and removed ones included."""
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name) and fnmatch.fnmatchcase(name, only))


def hashes(build: Build) -> dict[tuple[str, str], tuple[str, str]]:
    found = {(f.sm, without_path(f.symbol)): (digest(f.text), digest(f.encoding)) for f in build}
    if len(found) != len(build):
        raise SassError("two functions of one image have the same name")
    return found


def compare(image: str, old_builds: Sequence[Build], new_builds: Sequence[Build]) -> list[Row]:
    olds, news = [hashes(build) for build in old_builds], [hashes(build) for build in new_builds]
    rows = []
    for key in sorted({key for build in olds + news for key in build}):
        old, new = olds[0].get(key), news[0].get(key)
        if any(build.get(key) != old for build in olds) or any(build.get(key) != new for build in news):
            status = "unstable"
        elif old and new:
            status = "equal" if old == new else "changed"
        else:
            status = "removed" if old else "added"
        rows.append(Row(image, *key, *(old or ("", "")), *(new or ("", "")), status))
    return rows


def exit_status(rows: Sequence[Row], controls_red: Sequence[bool], quick: bool) -> int:
    if not rows or any(row.status != "equal" for row in rows) or not all(controls_red):
        return 1
    return 2 if quick else 0


def compare_image(image: str, old: Tree, new: Tree, builds: int) -> list[Row]:
    if image not in old.units or image not in new.units:
        return [Row(image, "", "(the whole image)", "", "", "", "", "added" if image in new.units else "removed")]
    return compare(image, [old.build(image) for _ in range(builds)], [new.build(image) for _ in range(builds)])


def is_red(control: Control, trees: Sequence[Tree]) -> bool:
    """The edit goes the same way as a real one: it must be selected, and then be found to change something."""
    # The change under test may be to the very line that the control edits.
    tree = next((tree for tree in trees if control.fits(tree.root) and control.image in tree.units), None)
    if tree is None:
        raise SassError(
            f"cannot plant {control.name}: it needs `{control.before}` in {control.file}, and {control.image}"
        )
    fingerprints, clean = tree.fingerprints(), tree.build(control.image)
    original = (tree.root / control.file).read_text()
    control.plant(tree.root)
    selected = select(fingerprints, tree.fingerprints(), control.image)
    rows = [row for image in selected for row in compare(image, [clean], [tree.build(image)])]
    (tree.root / control.file).write_text(original)
    changed = sum(row.status == "changed" for row in rows)
    print(f"{'RED' if changed else 'MISSED'} {control.name}: changed {changed} of {len(rows)} functions")
    return changed > 0


def write_receipt(rows: Sequence[Row], path: Path) -> None:
    lines = [tuple(field.name for field in fields(Row)), *map(astuple, rows)]
    path.write_text("".join("\t".join(line) + "\n" for line in lines))


def check(options: argparse.Namespace, scratch: Path) -> int:
    sms = options.sms.split(",")
    old, new = (Tree(getattr(options, side), scratch / side, sms, options.nvcc) for side in ("old", "new"))
    images = select(old.fingerprints(), new.fingerprints(), options.only)
    if not images:
        raise SassError("no selected image differs in its flags or files, so there is nothing to prove")
    with ThreadPoolExecutor(options.jobs) as pool:
        compared = pool.map(lambda image: compare_image(image, old, new, 1 if options.quick else 2), images)
        rows = [row for of_image in compared for row in of_image]
    for row in rows:
        if row.status != "equal":
            print(row.status, row.image, row.sm, row.function)
    if options.receipt:
        write_receipt(rows, options.receipt)
    red = [] if options.quick else [is_red(control, (new, old)) for control in CONTROLS]
    counts = ", ".join(f"{count} {status}" for status, count in sorted(Counter(row.status for row in rows).items()))
    controls = "second builds and controls skipped" if options.quick else f"{sum(red)} of {len(red)} controls red"
    print(f"SUMMARY {len(images)} images on {', '.join(new.sms)}: {counts or 'no functions'}; {controls}")
    return exit_status(rows, red, options.quick)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.sass.identity", description=__doc__)
    parser.add_argument("old", help="a commit, or a checkout's folder")
    parser.add_argument("new", nargs="?", default=str(ROOT), help="the same; by default this checkout as it stands")
    parser.add_argument("--sms", default=SERVED_SMS, help="default: %(default)s")
    parser.add_argument("--only", default="*", metavar="GLOB", help="of image names, such as '*/attention/*'")
    parser.add_argument("--quick", action="store_true", help="build each side once, and plant no controls")
    parser.add_argument("--receipt", type=Path, metavar="FILE.tsv")
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args(arguments)
    try:
        with tempfile.TemporaryDirectory(prefix="tf-sass-") as scratch:
            return check(options, Path(scratch))
    except SassError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
