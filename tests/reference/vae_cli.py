"""Runs tf-host encode and decode for a test."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file, save_file


@dataclass
class VaeCli:
    build_dir: Path
    folder: Path  # where the files go

    def run(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [str(self.build_dir / "bin" / "tf-host"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, cwd=self.folder)

    def succeed(self, *arguments: object) -> str:
        done = self.run(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def save_picture(self, pixels: np.ndarray) -> str:
        Image.fromarray(pixels).save(self.folder / "picture.png", compress_level=1)
        return "picture.png"

    def save_tensor(self, name: str, values: np.ndarray) -> str:
        save_file({name: np.ascontiguousarray(values)}, self.folder / f"given-{name}.safetensors")
        return f"given-{name}.safetensors"

    def load_picture(self, name: str) -> np.ndarray:
        with Image.open(self.folder / name, formats=["PNG"]) as picture:
            return np.asarray(picture)

    def encode(self, model: Path, pixels: np.ndarray, *flags: object) -> dict[str, np.ndarray]:
        self.succeed("encode", "--model", model, self.save_picture(pixels), "-o", "rows.safetensors", *flags)
        return dict(load_file(self.folder / "rows.safetensors"))

    def decode(self, model: Path, *flags: object, rows: str = "rows.safetensors") -> np.ndarray:
        """By default, what was last encoded."""
        self.succeed("decode", "--model", model, rows, "-o", "decoded.png", *flags)
        return self.load_picture("decoded.png")
