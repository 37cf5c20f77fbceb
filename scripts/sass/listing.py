"""Machine code, as cuobjdump lists it."""

import hashlib
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/ (.+) /\* 0x([0-9a-f]{16}) \*/")
SECOND_WORD = re.compile(r"/\* 0x([0-9a-f]{16}) \*/")
# nvcc names an anonymous namespace, and the home of static symbols, after a hash of the file's path.
PATH_DEPENDENT_NAME = re.compile(r"(\d+)(?=_GLOBAL__N_|_INTERNAL_)")


class SassError(Exception):
    """Something could not be built or read, so there is no verdict."""


@dataclass(frozen=True)
class Function:
    sm: str  # "sm_90a"
    symbol: str
    text: tuple[str, ...]  # an instruction each
    encoding: tuple[str, ...]  # its 128 bits, in hex


def digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def without_path(symbol: str) -> str:
    """The symbol as it would be mangled wherever its file lay."""
    kept = ""
    while match := PATH_DEPENDENT_NAME.search(symbol):
        # A digit may also end the name before, as in `v2` + `39_GLOBAL__N_...`; the right length ends on the hash.
        name = symbol[match.end() :]
        for start in range(match.start(), match.end()):
            length = int(symbol[start : match.end()])
            if length <= len(name) and re.search(r"_[0-9a-f]{8}(_\d+)?$", name[:length]):
                kept += symbol[:start] + "12_GLOBAL__N_1"
                symbol = name[length:]
                break
        else:
            kept, symbol = kept + symbol[: match.end()], name
    return kept + symbol


def parse_function(sm: str, symbol: str, lines: Sequence[str]) -> Function:
    code = [line for line in lines if line.startswith("/*")]
    if not code:
        raise SassError(f"{symbol} is empty on {sm}")
    if len(code) % 2 != 0:
        raise SassError(f"{symbol} has a partial encoding on {sm}")
    text, encoding = [], []
    for first_line, second_line in zip(code[::2], code[1::2], strict=True):
        first, second = INSTRUCTION.fullmatch(first_line), SECOND_WORD.fullmatch(second_line)
        if not first or not second:
            raise SassError(f"{symbol} has a partial encoding on {sm}: {first_line}")
        text.append(first[1])
        encoding.append(first[2] + second[1])
    return Function(sm, symbol, tuple(text), tuple(encoding))


def parse(listing: str) -> list[Function]:
    """The functions in the output of `cuobjdump -sass`."""
    functions = []
    sm, symbol, body = "", "", list[str]()
    for raw in listing.splitlines():
        line = " ".join(raw.split())
        if line.startswith("code for "):
            sm = line.removeprefix("code for ")
        elif line.startswith("Function : "):
            if symbol:
                break
            symbol, body = line.removeprefix("Function : "), []
        elif symbol and line.startswith("....."):
            functions.append(parse_function(sm, symbol, body))
            symbol = ""
        else:
            body.append(line)
    if symbol:
        raise SassError(f"the listing of {symbol} is cut short")
    return functions


def run(command: Sequence[str | Path], folder: Path | None = None, env: dict[str, str] | None = None) -> str:
    try:
        result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    except OSError as error:
        raise SassError(f"cannot run {command[0]}: {error.strerror}") from error
    if result.returncode != 0:
        raise SassError(f"{' '.join(map(str, command))} failed:\n{result.stdout[-2000:]}{result.stderr[-4000:]}")
    return result.stdout


def cuobjdump(*arguments: str | Path, folder: Path | None = None) -> str:
    """Prefers the pinned packages of this Python environment to PATH. It finds nvdisasm the same way."""
    path = f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin{os.pathsep}{os.environ.get('PATH', '')}"
    for tool in ("cuobjdump", "nvdisasm"):
        if not shutil.which(tool, path=path):
            raise SassError(f"{tool} is missing: install tests/requirements.txt")
    return run(["cuobjdump", *arguments], folder, {**os.environ, "PATH": path})


def disassemble(image: Path) -> list[Function]:
    return parse(cuobjdump("-sass", image))
