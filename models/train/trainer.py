"""The training loop."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from models.train.batches import Batch
from models.train.objectives import Objective
from models.train.optimizer import Optimizer
from models.train.packer import Packer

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

    def __init__(self, objective: Objective, optimizer: Optimizer, example: Batch) -> None:
        self._objective = objective
        self._optimizer = optimizer
        self._device = optimizer.parameters[0].device
        self._inputs = [torch.tensor(values, device=self._device) for values in objective.inputs(example)]
        self.loss_sum = torch.zeros((), device=self._device)

    def load(self, batch: Batch) -> None:
        for buffer, values in zip(self._inputs, self._objective.inputs(batch), strict=True):
            buffer.copy_(torch.from_numpy(values))

    def __call__(self) -> None:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._device.type == "cuda", cache_enabled=False):
            loss = self._objective.loss(*self._inputs)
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


def train(packer: Packer, objective: Objective, batches: Iterator[Batch], budget: Budget) -> None:
    optimizer = Optimizer(packer.network)
    print(f"{sum(map(torch.numel, optimizer.parameters)):,} parameters on {optimizer.parameters[0].device}", flush=True)
    step = Step(objective, optimizer, next(batches))
    run = _captured(step) if step.loss_sum.is_cuda else step
    step.loss_sum.zero_()
    unfrozen = dict(FREEZE_AT)
    steps = reported_steps = reports = 0
    start = time.monotonic()
    waited = spent = 0.0
    while spent < 1:
        for stored in [stored for stored, share in unfrozen.items() if spent >= share]:
            del unfrozen[stored]
            if names := packer.round(stored):
                print(f"{stored} weights rounded and frozen")
            for name in names:
                optimizer.freeze(name)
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
