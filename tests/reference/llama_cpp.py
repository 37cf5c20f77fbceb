"""conda-forge's CPU build of llama.cpp, as an oracle for GGUF files."""

import math
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from reference.bounds import GAINS, Bounds

PACKAGE = "llama.cpp=9222=cpu*"


class UnavailableError(Exception):
    pass


class LlamaCpp:
    def __init__(self, build_dir: Path) -> None:
        """Takes the programs in $TF_LLAMA_CPP/bin, or installs them under `build_dir`."""
        prefix = Path(os.environ.get("TF_LLAMA_CPP", build_dir / "llama.cpp"))
        self._programs = prefix / "bin"
        if (self._programs / "llama-results").exists():
            return
        if "TF_LLAMA_CPP" in os.environ:
            raise UnavailableError(f"{self._programs} has no llama-results")
        if not shutil.which("micromamba"):
            raise UnavailableError("llama.cpp is needed: install micromamba, or set TF_LLAMA_CPP to its prefix")
        command = ["micromamba", "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge", PACKAGE]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise UnavailableError(f"micromamba cannot install {PACKAGE}: {done.stderr[-300:]}")

    def _run(self, program: str, *flags: object) -> str:
        command = [str(self._programs / program), *map(str, flags)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    def tokenize(self, model: Path, text: str) -> list[int]:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(text.encode())
            ids = self._run("llama-tokenize", "-m", model, "-f", file.name, "--ids", "--no-escape", "--log-disable")
        return [int(token) for token in ids.strip("[]\n").split(",")]

    def importance(self, model: Path, text: str, out: Path) -> Path:
        """The importance matrix that the smallest types cannot be made without. The text needs 256 tokens."""
        source = out.with_suffix(".txt")  # llama-quantize crashes on a matrix that names no file as its source
        source.write_text(text)
        self._run("llama-imatrix", "-m", model, "-f", source, "-o", out, "-c", 128, "--no-ppl")
        return out

    def quantize(self, model: Path, mix: str, out: Path, *flags: object) -> Path:
        self._run("llama-quantize", *flags, model, out, mix)
        return out

    def logits(self, model: Path, text: str) -> tuple[list[int], np.ndarray]:
        """The text's tokens, and [tokens, vocab] with a float32 KV cache."""
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "out.gguf")
            options = "-t 1 -c 512 -fa off -ctk f32 -ctv f32 -fit off"
            self._run("llama-results", "-m", model, "-p", text, "-o", out, *options.split())
            tensors = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(out).tensors}
        return tensors["tokens"].tolist(), tensors["logits"].reshape(len(tensors["tokens"]), -1)


@dataclass(frozen=True)
class EightBitBounds(Bounds):
    """Before a product with a block type, llama.cpp rounds the activations to 8 bits, in blocks of up to 256.

    The step is the block's largest magnitude over 127, and the error's variance a twelfth of the step's square. Among
    256 normal values the largest has a square of about 2 ln 256 times the mean square. After a squared ReLU that is
    squared, over E[relu^4] = 3/2, and Mamba's gated output, a product too, is given as much. The gains are those of
    bounds.py, and so is the rest of the error.
    """

    def variance(self, kind: str) -> float:
        crest = 2 * math.log(256)
        normal, peaked = crest / (12 * 127**2), crest**2 / 1.5 / (12 * 127**2)
        own = {
            "mlp": GAINS["mlp"] * normal + peaked,
            "moe": GAINS["moe"] * 2 * normal + peaked + normal,  # with both latent projections
            "mamba": GAINS["mamba"] * normal + peaked,
            "attention": GAINS["attention"] * normal + normal,
            "head": normal,
        }
        return own[kind] + super().variance(kind)
