"""Exact-match accuracy for each skill and the drafters' acceptance, on conversations that training never drew."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch
from tokenizers import Tokenizer

from models.train.batches import IGNORED, Batch, Reply
from models.train.lilicorr import Drafter
from models.train.network import PAD, Boundaries, Network
from models.train.objectives import Drafts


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
def evaluate(network: Network, tokenizer: Tokenizer, batches: list[Batch]) -> dict[str, Score]:
    """Greedy decoding writes a reply exactly when each of its tokens is the likeliest after those before it."""
    scores: dict[str, Score] = defaultdict(Score)
    for batch in batches:
        inputs = (torch.tensor(values, device=network.lm_head.weight.device) for values in (batch.tokens, *batch.sight))
        likeliest = network(*inputs).argmax(-1).cpu().numpy()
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


@torch.no_grad()
def report_mtp(network: Network, batches: list[Batch]) -> None:
    """A first draft is accepted when it is the model's own choice."""
    accepted = []
    for batch in batches:
        tokens = torch.tensor(batch.tokens, device=network.lm_head.weight.device)
        boundaries = Boundaries.of(tokens)
        rows = network.backbone(network.backbone.embeddings(tokens), boundaries)
        drafts = network.lm_head(network.look_ahead(rows, tokens, 1, boundaries)).argmax(-1)
        agree = drafts[:, :-1] == network.lm_head(rows).argmax(-1)[:, 1:]
        accepted.append(agree.cpu().numpy()[batch.targets[:, 1:] != IGNORED])
    first_drafts = np.concatenate(accepted)
    print(f"MTP: {first_drafts.mean():.1%} of {len(first_drafts)} first drafts accepted")


@torch.no_grad()
def report_drafter(drafter: Drafter, target: Network, batches: list[Batch]) -> None:
    """The share of blocks whose drafts are the reply's tokens up to each slot, with the corrector and without."""
    objective = Drafts(drafter, target)
    right: dict[str, list[np.ndarray]] = defaultdict(list)
    for batch in batches:
        *inputs, wanted = objective.inputs(batch)
        proposal = drafter(target, *(torch.tensor(values, device=target.lm_head.weight.device) for values in inputs))
        for name, drafts in (("the corrector's path", proposal.drafts()), ("first ranks", proposal.candidates[..., 0])):
            right[name].append((drafts.cpu().numpy() == wanted)[wanted[..., -1] != IGNORED])
    for name, blocks in right.items():
        shares = np.concatenate(blocks).cumprod(1).mean(0)
        by_slot = " ".join(f"{share:.0%}" for share in shares)
        print(f"{name}: {shares.sum():.2f} of {len(shares)} drafts accepted; by slot {by_slot}")
