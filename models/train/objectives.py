"""What training minimises."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.train.batches import IGNORED, Batch
from models.train.lilicorr import Drafter
from models.train.network import Boundaries, Network
from reference.lilicorr_geometry import SLOTS

MTP_WEIGHTS = (0.3, 0.15)  # of each depth's loss
CORRECTOR_WEIGHT = 0.5
SLOT_DECAY = 0.16  # of the log of a slot's weight: a draft counts only if all before it were accepted
BLOCKS_PER_ROW = 48


class Objective(Protocol):
    def inputs(self, batch: Batch) -> list[np.ndarray]:
        """Of the same shapes for every batch."""

    def loss(self, *inputs: Tensor) -> Tensor: ...


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, -2).float(), targets.flatten(), ignore_index=IGNORED)


class NextTokens:
    """The replies' next token, and those after it if there is an MTP head."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def inputs(self, batch: Batch) -> list[np.ndarray]:
        return [batch.tokens, batch.targets, *batch.sight]

    def loss(self, *inputs: Tensor) -> Tensor:
        network, (tokens, targets, *sight) = self._network, inputs
        boundaries = Boundaries.of(tokens)
        rows = network.backbone(network.embed(tokens, *sight), boundaries)
        loss = _cross_entropy(network.lm_head(rows), targets)
        for depth, weight in enumerate(MTP_WEIGHTS if network.mtp else (), start=1):
            # Deeper rows attend to each other here, which is close enough to the first depth's cache to learn from.
            rows = network.look_ahead(rows, tokens, depth, boundaries)
            later = functional.pad(targets[:, depth:], (0, depth), value=IGNORED)
            loss = loss + weight * _cross_entropy(network.lm_head(rows), later)
        return loss


class Drafts:
    """The tokens that follow random places in the replies, and the path through the candidates that spells them."""

    def __init__(self, drafter: Drafter, target: Network, seed: int = 0) -> None:
        self._drafter = drafter
        self._target = target
        self._rng = np.random.default_rng(seed)

    def inputs(self, batch: Batch) -> list[np.ndarray]:
        """Tokens, pending places [rows, blocks], sight, and what follows each place in its reply [..., slots]."""
        order = self._rng.random(batch.targets.shape) + (batch.targets == IGNORED)
        pending = 1 + order[:, 1:].argpartition(BLOCKS_PER_ROW)[:, :BLOCKS_PER_ROW]
        padded = np.pad(batch.targets, ((0, 0), (0, SLOTS)), constant_values=IGNORED)
        wanted = padded[np.arange(len(padded))[:, None, None], pending[..., None] + np.arange(SLOTS)]
        return [batch.tokens, pending, *batch.sight, np.where((wanted != IGNORED).cumprod(-1), wanted, IGNORED)]

    def loss(self, *inputs: Tensor) -> Tensor:
        tokens, pending, *sight, wanted = inputs
        proposal = self._drafter(self._target, tokens, pending, *sight)
        decay = (-SLOT_DECAY * torch.arange(SLOTS, device=tokens.device)).exp()

        def mean_surprise(log_probabilities: Tensor, right: Tensor, counts: Tensor) -> Tensor:
            weights = counts * decay
            logs = log_probabilities.gather(-1, right[..., None])[..., 0]
            return -(logs * weights).sum() / weights.sum().clamp(min=1)

        found, path = (proposal.candidates == wanted[..., None]).float().max(-1)
        reachable = (1 - found).cumsum(-1) == 0
        slots = mean_surprise(proposal.log_probabilities, wanted.clamp(min=0), wanted != IGNORED)
        return slots + CORRECTOR_WEIGHT * mean_surprise(proposal.factors.scores(path).log_softmax(-1), path, reachable)
