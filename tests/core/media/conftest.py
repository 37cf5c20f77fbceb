import subprocess
from pathlib import Path

import numpy as np
import pytest


class Media:
    """The test program tf-media."""

    def __init__(self, program: Path) -> None:
        self.program = program

    def start(self, command: str, data: bytes | str, env=None, **options) -> subprocess.CompletedProcess:
        words = [self.program, command, *(f"{name}={value}" for name, value in options.items())]
        data = data.encode() if isinstance(data, str) else data
        return subprocess.run(words, input=data, capture_output=True, env=env, timeout=60)

    def run(self, command: str, data: bytes | str = b"", **options) -> bytes:
        done = self.start(command, data, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, command: str, data: bytes | str, **options) -> str:
        done = self.start(command, data, **options)
        assert done.returncode == 2, done.stderr
        return done.stderr.decode()

    def picture(self, file: bytes, **options) -> np.ndarray:
        shape, _, pixels = self.run("picture", file, **options).partition(b"\n")
        return np.frombuffer(pixels, np.uint8).reshape([int(side) for side in shape.split()])


@pytest.fixture(scope="session")
def media(build_dir: Path) -> Media:
    return Media(build_dir / "tests" / "bin" / "tf-media")
