"""The training loop."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch.nn import functional

from models.train.batches import IGNORED, Batch
from models.train.checkpoint import Packer
from models.train.network import Network
from models.train.optimizer import Optimizer

WARM_UP = 0.03
DECAY_FROM = 0.4
# The coarse formats are rounded and frozen on the way, and the other weights learn to make up for the error.
FREEZE_AT = {"IQ2_XXS": 0.55, "NVFP4": 0.8}
REPORTS = 20


@dataclass(frozen=True)
class Budget:
    """So many steps if they are given, or else so many seconds."""

    steps: int | None
    seconds: float

    def share_spent(self, steps: int, seconds: float) -> float:
        return steps / self.steps if self.steps else seconds / self.seconds


class Step:
    """One update from the batch last loaded, which lies in fixed buffers."""

    def __init__(self, network: Network, optimizer: Optimizer, example: Batch) -> None:
        self._network = network
        self._optimizer = optimizer
        self._device = optimizer.parameters[0].device
        self._tokens = torch.tensor(example.tokens, device=self._device)
        self._targets = torch.tensor(example.targets, device=self._device)
        self.loss_sum = torch.zeros((), device=self._device)

    def load(self, batch: Batch) -> None:
        self._tokens.copy_(torch.from_numpy(batch.tokens))
        self._targets.copy_(torch.from_numpy(batch.targets))

    def __call__(self) -> None:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._device.type == "cuda", cache_enabled=False):
            logits = self._network(self._tokens)
        loss = functional.cross_entropy(logits.flatten(0, 1).float(), self._targets.flatten(), ignore_index=IGNORED)
        self._optimizer.step(torch.autograd.grad(loss, self._optimizer.parameters))
        self.loss_sum.add_(loss.detach())


def _captured(step: Callable[[], None]) -> Callable[[], None]:
    """`step` as a CUDA graph, since launching its many small kernels would take longer than running them."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
        try:
            with torch.cuda.graph(graph, stream=stream):
                step()
        except RuntimeError as error:
            print(f"Training without a CUDA graph, whose capture failed: {error}")
            return step
        finally:
            torch.cuda.synchronize()
    return graph.replay


def train(network: Network, packer: Packer, batches: Iterator[Batch], budget: Budget) -> None:
    optimizer = Optimizer(network)
    step = Step(network, optimizer, next(batches))
    run = _captured(step) if step.loss_sum.is_cuda else step
    step.loss_sum.zero_()
    unfrozen = dict(FREEZE_AT)
    steps = reported_steps = reports = 0
    start = time.monotonic()
    waited = spent = 0.0
    while spent < 1:
        for stored in [stored for stored, share in unfrozen.items() if spent >= share]:
            del unfrozen[stored]
            for name in packer.round(stored):
                optimizer.freeze(name)
            print(f"{stored} weights rounded and frozen")
        asked = time.monotonic()
        batch = next(batches)
        waited += time.monotonic() - asked
        step.load(batch)
        optimizer.set_rate(min(spent / WARM_UP, 1, (1 - spent) / (1 - DECAY_FROM)))
        run()

        steps += 1
        seconds = time.monotonic() - start
        spent = budget.share_spent(steps, seconds)
        if spent * REPORTS >= reports + 1:
            loss = step.loss_sum.item() / (steps - reported_steps)
            print(f"step {steps:5}  {seconds:5.1f} s ({waited:.1f} s fetching text)  loss {loss:.5f}", flush=True)
            step.loss_sum.zero_()
            reported_steps, reports = steps, int(spent * REPORTS)
