"""Exact-match accuracy for each skill, on conversations that training never drew."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch
from tokenizers import Tokenizer

from models.train.batches import Batch, Batches, Reply
from models.train.network import PAD, Network

ROWS = 16


@dataclass
class Score:
    replies: int = 0
    mistakes: list[str] = field(default_factory=list)


def _describe_mistake(tokenizer: Tokenizer, batch: Batch, reply: Reply, written: np.ndarray) -> str:
    row = batch.tokens[reply.row]
    first = int(np.argmax(written != row[reply.start : reply.end]))
    place = reply.start + first
    before = [token for token in row[max(place - 70, 0) : place].tolist() if token != PAD]
    context, wanted, got = (
        tokenizer.decode(ids, skip_special_tokens=False) for ids in (before, [int(row[place])], [int(written[first])])
    )
    return f"{got!r} for {wanted!r} after {context!r}"


@torch.no_grad()
def evaluate(network: Network, tokenizer: Tokenizer, batch_count: int) -> dict[str, Score]:
    """Greedy decoding writes a reply exactly when each of its tokens is the likeliest after those before it."""
    batches = Batches(tokenizer, ROWS, held_out=True)
    scores: dict[str, Score] = defaultdict(Score)
    for index in range(batch_count):
        batch = batches[index]
        likeliest = network(torch.tensor(batch.tokens, device=network.lm_head.weight.device)).argmax(-1).cpu().numpy()
        for reply in batch.replies:
            written = likeliest[reply.row, reply.start - 1 : reply.end - 1]
            scores[reply.skill].replies += 1
            if not np.array_equal(written, batch.tokens[reply.row, reply.start : reply.end]):
                scores[reply.skill].mistakes.append(_describe_mistake(tokenizer, batch, reply, written))
    return dict(sorted(scores.items()))


def report(scores: dict[str, Score]) -> None:
    for skill, score in scores.items():
        for mistake in score.mistakes[:2]:
            print(f"{skill}: {mistake}")
    for skill, score in scores.items():
        right = score.replies - len(score.mistakes)
        print(f"{skill:22} {right:4} of {score.replies:4}  {right / score.replies:6.1%}")
