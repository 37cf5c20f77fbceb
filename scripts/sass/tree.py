"""One revision of the project, copied aside and configured, whose CUDA files can be compiled one by one."""

import json
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scripts.sass.listing import Function, SassError, digest, disassemble, run

ROOT = Path(__file__).resolve().parents[2]
QUOTED_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


def copy_revision(revision: str, to: Path) -> None:
    """`revision` is a checkout's folder, taken with its uncommitted changes, or a commit of this repository."""
    to.mkdir(parents=True)
    if (Path(revision) / "CMakeLists.txt").is_file():
        names = run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], Path(revision))
        for name in names.split("\0"):
            if (Path(revision) / name).is_file():
                (to / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(Path(revision) / name, to / name)
    else:
        archive = to / "revision.tar"
        run(["git", "archive", "--output", archive, "--end-of-options", revision], ROOT)
        run(["tar", "-xf", archive], to)
        archive.unlink()


def reached_files(source: Path, root: Path) -> set[Path]:
    """`source`, and whatever it reaches through quoted includes."""
    reached, waiting = set[Path](), [source]
    while waiting:
        file = waiting.pop().resolve()
        if file in reached:
            continue
        reached.add(file)
        for name in QUOTED_INCLUDE.findall(file.read_text()):
            waiting += [folder / name for folder in (file.parent, root) if (folder / name).is_file()][:1]
    return reached


@dataclass(frozen=True)
class Unit:
    """One compilation of a .cu file, which makes one image."""

    source: Path
    folder: Path
    command: tuple[str, ...]  # without its -o


class Tree:
    def __init__(self, revision: str, root: Path, sms: Sequence[str], nvcc: str) -> None:
        self.root = root.resolve()
        self.sms = [f"sm_{sm}" for sm in sms]
        copy_revision(revision, self.root)
        build = self.root / "build"
        cuda = ["-DTF_CUDA=ON", f"-DCMAKE_CUDA_COMPILER={nvcc}", f"-DTF_CUDA_ARCHITECTURES={';'.join(sms)}"]
        run(["cmake", "-S", self.root, "-B", build, "-G", "Ninja", *cuda])
        self.units: dict[str, Unit] = {}  # by "target:source"
        for entry in json.loads((build / "compile_commands.json").read_text()):
            source = Path(entry["file"])
            if source.suffix != ".cu":
                continue
            words = shlex.split(entry["command"])
            at = words.index("-o")
            target = next(part for part in Path(words[at + 1]).parts if part.endswith(".dir")).removesuffix(".dir")
            unit = Unit(source, Path(entry["directory"]), (*words[:at], *words[at + 2 :]))
            self.units[f"{target}:{source.relative_to(self.root)}"] = unit

    def fingerprints(self) -> dict[str, str]:
        """For each image, a hash of its flags and of the files that it reaches."""

        def fingerprint(unit: Unit) -> str:
            flags = [word.replace(str(self.root), "") for word in unit.command]
            return digest(flags + [file.read_text() for file in sorted(reached_files(unit.source, self.root))])

        return {name: fingerprint(unit) for name, unit in self.units.items()}

    def build(self, image: str) -> list[Function]:
        """Always runs the compiler: a cache would hide an unstable build."""
        unit = self.units[image]
        output = unit.folder / f"{digest([image])}.o"
        run([*unit.command, "-o", output], unit.folder)
        functions = disassemble(output)
        built = {function.sm for function in functions}
        # A file may have no kernels at all, and then has no line in the receipt.
        if functions and (missing := [sm for sm in self.sms if sm not in built]):
            raise SassError(f"{image} has no code for {', '.join(missing)}")
        return functions
