"""Trains the bundled model, writes it, and scores what was written.

PYTHONPATH=tests python -m models.train
"""

import argparse
import os
import time
from pathlib import Path

import torch
from tokenizers import Tokenizer

from models.train import checkpoint
from models.train.batches import Batches
from models.train.evaluate import evaluate, report
from models.train.network import DEMO, Network
from models.train.tokenizer import train_tokenizer
from models.train.trainer import Budget, train

BATCHES_PER_SEED = 10**9


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m models.train", description="Trains the bundled model.")
    parser.add_argument("--output", type=Path, default=Path(__file__).resolve().parents[1] / "demo")
    parser.add_argument("--seconds", type=float, default=70, help="how long to train (default: %(default)s)")
    parser.add_argument("--steps", type=int, help="train for so many steps instead")
    parser.add_argument("--rows", type=int, default=32, help="rows of 512 tokens in a step (default: %(default)s)")
    parser.add_argument("--evaluation-batches", type=int, default=40)
    parser.add_argument("--start-from", type=Path, help="go on from this model's weights and tokenizer")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", help="default: cuda if there is a GPU, else cpu")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    start = time.monotonic()
    # The batch makers are forked, which the tokenizer's threads would not survive.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.manual_seed(arguments.seed)
    if arguments.start_from:
        tokenizer = Tokenizer.from_file(str(arguments.start_from / "tokenizer.json"))
    else:
        tokenizer = train_tokenizer(DEMO.vocab)
    batches = Batches(tokenizer, arguments.rows).stream(arguments.seed * BATCHES_PER_SEED)

    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    network = checkpoint.load(arguments.start_from) if arguments.start_from else Network()
    network.to(device).train().tie_head()
    print(f"{sum(map(torch.numel, network.parameters())):,} parameters on {device}", flush=True)
    packer = checkpoint.Packer(network)
    train(network, packer, batches, Budget(arguments.steps, arguments.seconds))
    del batches

    packer.save(arguments.output, tokenizer)
    size = sum(file.stat().st_size for file in arguments.output.iterdir())
    print(f"wrote {size / 1e6:.2f} MB to {arguments.output}", flush=True)
    report(evaluate(checkpoint.load(arguments.output).to(device), tokenizer, arguments.evaluation_batches))
    print(f"{time.monotonic() - start:.0f} s in all")


if __name__ == "__main__":
    main()
