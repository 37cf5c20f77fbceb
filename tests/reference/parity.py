"""Compares one stream's trace with an oracle: the routing, each block on the trace's own input, and the logits."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from reference.bounds import Bounds
from reference.oracle import Oracle
from reference.probe import Trace


@dataclass(frozen=True)
class Finding:
    what: str
    row: int  # the worst one
    error: float
    bound: float

    @property
    def ratio(self) -> float:
        return self.error / self.bound if math.isfinite(self.error) else math.inf

    def __str__(self) -> str:
        verdict = "" if self.ratio <= 1 else "  FAILS"
        return f"{self.what:<24} row {self.row:>4}: error {self.error:.2e}, bound {self.bound:.2e}{verdict}"


def assert_within_bounds(findings: list[Finding]) -> None:
    report = "\n".join(map(str, findings))
    print(report)
    assert all(finding.ratio <= 1 for finding in findings), f"\n{report}"


def compare(trace: Trace, oracle: Oracle, target: str, integers: bool = False) -> list[Finding]:
    """Under `target`'s bounds. A near-tie flips an expert, so the oracle runs the experts that the trace chose."""

    def on_device(values: Any) -> torch.Tensor:
        return torch.tensor(values, device=oracle.device)

    longest_sum = max(len(trace.tokens), *(weights.shape[-1] for weights in oracle.model.parameters()))
    bounds = Bounds(target, longest_sum, integers)
    findings = []
    powers = []
    ours = theirs = oracle.model.get_input_embeddings()(on_device(trace.tokens))
    for index, kind in enumerate(oracle.kinds):
        experts = None
        if kind == "moe":
            experts = on_device(trace.experts[index]).long()
            findings.append(_routing(f"block {index} routing", oracle.model.model.layers[index], ours, experts, bounds))
        output = on_device(trace.outputs[index])
        expected = oracle.block(index, ours, experts)
        findings.append(worst_row(f"block {index} {kind}", output - ours, expected - ours, bounds.block(kind)))
        ours = output

        following = oracle.block(index, theirs, experts)
        powers.append((kind, _power(theirs), _power(following - theirs)))
        theirs = following

    logits = on_device(trace.logits)
    first = len(trace.tokens) - len(logits)
    end_to_end = bounds.logits(powers, _power(theirs))
    findings.append(worst_row("head", logits, oracle.head(ours[first:]), bounds.block("head"), first))
    findings.append(worst_row("logits, end to end", logits, oracle.head(theirs[first:]), end_to_end, first))
    return findings


def _power(values: torch.Tensor) -> float:
    return float(values.square().mean())


def worst_row(what: str, actual: torch.Tensor, expected: torch.Tensor, bound: float, first: int = 0) -> Finding:
    """Relative to the row's size, or to the usual size if that is more: cancellation shrinks a row, not its error."""
    sizes = expected.square().mean(1).clamp(min=_power(expected))
    errors = ((actual - expected).square().mean(1) / sizes).sqrt().nan_to_num(math.inf)
    return Finding(what, first + int(errors.argmax()), float(errors.max()), bound)


def _routing(what: str, layer: Any, residual: torch.Tensor, chosen: torch.Tensor, bounds: Bounds) -> Finding:
    router = layer.mixer.gate
    logits, _, expected = router(layer.norm(residual))
    scores = logits.sigmoid().double() + router.e_score_correction_bias
    differs = (chosen.sort(1).values != expected.sort(1).values).any(1)
    gaps = torch.where(differs, least_gap(scores, chosen, router.num_group, router.topk_group), 0)
    bound = bounds.near_tie(math.sqrt(_power(logits)), float(scores.abs().max()))
    return Finding(what, int(gaps.argmax()), float(gaps.max()), bound)


def least_gap(scores: torch.Tensor, chosen: torch.Tensor, groups: int, kept_groups: int) -> torch.Tensor:
    """For each row, how wrong two scores' difference must be for `chosen` to win, whichever groups were kept."""
    rows, count = scores.shape
    picked = torch.zeros_like(scores, dtype=torch.bool).scatter(1, chosen, True)
    group_scores = scores.view(rows, groups, -1).topk(2).values.mean(2)
    least = scores.new_full((rows,), math.inf)
    for combination in itertools.combinations(range(groups), kept_groups):
        kept = torch.tensor([group in combination for group in range(groups)], device=scores.device)
        competing = kept.repeat_interleave(count // groups)
        gap = torch.maximum(_gap(group_scores, kept, ~kept), _gap(scores, picked, competing & ~picked))
        possible = (picked & competing).sum(1) == chosen.shape[1]
        least = torch.where(possible, torch.minimum(least, gap), least)
    return least


def _gap(scores: torch.Tensor, winners: torch.Tensor, losers: torch.Tensor) -> torch.Tensor:
    return scores.masked_fill(~losers, -math.inf).amax(1) - scores.masked_fill(~winners, math.inf).amin(1)


class _Bf16Products(TorchFunctionMode):
    """Rounds both factors of each Linear, and of attention's two products."""

    def __torch_function__(self, func: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.nn.functional.linear, torch.matmul):
            args = (*(factor.bfloat16().float() for factor in args[:2]), *args[2:])
        return func(*args, **(kwargs or {}))


def emulate_cuda(oracle: Oracle, tokens: list[int]) -> Trace:
    """The oracle's own trace under the roundings that CUDA is allowed, which tests the bounds without a GPU."""
    outputs, experts = {}, {}
    residual = oracle.model.get_input_embeddings()(torch.tensor(tokens, device=oracle.device))
    with _Bf16Products():
        for index, kind in enumerate(oracle.kinds):
            if kind == "moe":
                layer = oracle.model.model.layers[index]
                experts[index] = layer.mixer.gate(layer.norm(residual))[2].cpu().numpy()
            residual = oracle.block(index, residual)
            outputs[index] = residual.cpu().numpy()
        return Trace(tokens, outputs, experts, oracle.head(residual).cpu().numpy())
