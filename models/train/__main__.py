"""Trains the bundled model, its drafter or the tests' toy Super, writes it, and scores what was written.

PYTHONPATH=tests python -m models.train [demo | drafter | toy-super]
"""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from tokenizers import Tokenizer

from models.train import checkpoint
from models.train.batches import Batch, Batches
from models.train.evaluate import evaluate, report, report_drafter, report_mtp
from models.train.lilicorr import DEMO_DRAFTER, Drafter
from models.train.network import DEMO, TOY_SUPER, Network
from models.train.objectives import Drafts, NextTokens
from models.train.packer import Packer
from models.train.tokenizer import train_tokenizer
from models.train.trainer import Budget, train

BATCHES_PER_SEED = 10**9
ROOT = Path(__file__).resolve().parents[2]
FOLDERS = {"demo": "models/demo", "drafter": "models/demo-drafter", "toy-super": "tests/models/toy-super"}
BUNDLED = ROOT / FOLDERS["demo"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m models.train", description="Trains one of the small models.")
    parser.add_argument("model", nargs="?", choices=FOLDERS, default="demo")
    parser.add_argument("--output", type=Path, help="default: the model's folder in the repository")
    parser.add_argument("--seconds", type=float, default=70, help="how long to train (default: %(default)s)")
    parser.add_argument("--steps", type=int, help="train for so many steps instead")
    parser.add_argument("--rows", type=int, default=32, help="rows of 512 tokens in a step (default: %(default)s)")
    parser.add_argument("--evaluation-batches", type=int, default=20)
    parser.add_argument("--start-from", type=Path, help="go on from the weights in this folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", help="default: cuda if there is a GPU, else cpu")
    parser.add_argument("--workers", type=int, help="processes that make text (default: the spare cores)")
    arguments = parser.parse_args()
    arguments.output = arguments.output or ROOT / FOLDERS[arguments.model]
    arguments.sees = arguments.model != "toy-super"
    return arguments


def tokenizer_for(arguments: argparse.Namespace) -> Tokenizer:
    folder = arguments.start_from if arguments.model == "demo" else BUNDLED
    return Tokenizer.from_file(str(folder / "tokenizer.json")) if folder else train_tokenizer(DEMO.vocab)


def make_model(arguments: argparse.Namespace, tokenizer: Tokenizer, batches: Iterator[Batch]) -> None:
    is_demo = arguments.model == "demo"
    geometry = DEMO if is_demo else TOY_SUPER
    network = checkpoint.load(arguments.start_from, geometry) if arguments.start_from else Network(geometry)
    network.to(arguments.device).train().tie_head()
    packer = Packer(network, checkpoint.bolt_format if is_demo else checkpoint.super_format)
    train(packer, NextTokens(network), batches, Budget(arguments.steps, arguments.seconds))
    checkpoint.save(packer, geometry, tokenizer, arguments.output)

    saved = checkpoint.load(arguments.output, geometry).to(arguments.device)
    held_out = Batches(tokenizer, arguments.rows, arguments.sees, held_out=True).first(arguments.evaluation_batches)
    report(evaluate(saved, tokenizer, held_out))
    if geometry.mtp:
        report_mtp(saved, held_out)


def make_drafter(arguments: argparse.Namespace, tokenizer: Tokenizer, batches: Iterator[Batch]) -> None:
    target = checkpoint.load(BUNDLED).to(arguments.device).requires_grad_(False)
    drafter = checkpoint.load_drafter(arguments.start_from, DEMO_DRAFTER) if arguments.start_from else Drafter()
    packer = Packer(drafter.to(arguments.device), checkpoint.drafter_format)
    train(packer, Drafts(drafter, target, arguments.seed), batches, Budget(arguments.steps, arguments.seconds))
    checkpoint.save_drafter(packer, DEMO_DRAFTER, arguments.output)

    saved = checkpoint.load_drafter(arguments.output, DEMO_DRAFTER).to(arguments.device)
    report_drafter(
        saved,
        target,
        Batches(tokenizer, arguments.rows, arguments.sees, held_out=True).first(arguments.evaluation_batches),
    )


def main() -> None:
    arguments = parse_arguments()
    start = time.monotonic()
    # The batch makers are forked, which neither the tokenizer's threads nor CUDA would survive.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.manual_seed(arguments.seed)
    tokenizer = tokenizer_for(arguments)
    batches = Batches(tokenizer, arguments.rows, arguments.sees).stream(
        arguments.seed * BATCHES_PER_SEED, arguments.workers
    )
    arguments.device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")

    (make_drafter if arguments.model == "drafter" else make_model)(arguments, tokenizer, batches)
    size = sum(file.stat().st_size for file in arguments.output.iterdir())
    print(f"wrote {size / 1e6:.2f} MB to {arguments.output}; {time.monotonic() - start:.0f} s in all")


if __name__ == "__main__":
    main()
