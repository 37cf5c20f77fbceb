"""Compares a drafter's trace with its float64 model. Each stage gets the trace's own input to it.

The stand-ins' stages have the statistics that bounds.py counts on (unit inputs, scores of variance 4 or less), so each
is held to the bound of the block that it is built like. What LiLiCorr adds to a block, its convolution, changes no
relative error: it sums two independent rows, by kernels of which a tenth of the variance comes from a Linear. That
costs less than the BF16 weights save, which need no rounding.

A choice (candidates, experts, drafts) is not compared but judged: nothing passed over may beat it by more than a
near-tie. The stages after it are then given the trace's choice.
"""

import functools
import math
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from reference.bounds import FP32_VARIANCE, MARGIN, Bounds
from reference.lilicorr import LiLiCorr
from reference.mtp import Mtp
from reference.parity import Finding, least_gap, worst_row
from reference.probe import Outputs, Stream
from reference.proposals import Proposal, gumbel_noise

WALK_NOISE = 0.5  # of the target's own noise, at its temperature
FP32_STEP = 2.0**-23


class _Comparison:
    """Gathers each stage's rows over all proposals."""

    def __init__(
        self, model: LiLiCorr | Mtp, proposals: list[Proposal], outputs: Outputs, target: str, integers: bool
    ) -> None:
        self._device = model.device
        self._outputs = outputs
        widths = (values.shape[-1] for values in model.weights.values())
        self._bounds = Bounds(target, max(*widths, *(proposal.position + 8 for proposal in proposals)), integers)
        self._stages: dict[tuple[str, float], list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self._choices: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def findings(self) -> list[Finding]:
        findings = []
        for (what, bound), pairs in self._stages.items():
            actual, expected = (torch.cat(side) for side in zip(*pairs, strict=True))
            findings.append(worst_row(what, actual, expected, bound))
        for what, gaps in self._choices.items():
            findings.append(max((Finding(what, row, *gap) for row, gap in enumerate(gaps)), key=lambda one: one.ratio))
        return findings

    def _stage(self, what: str, bound: float, actual: Tensor, expected: Tensor) -> None:
        assert actual.shape == expected.shape, what
        self._stages[what, bound].append((actual, expected))

    def _pick(self, what: str, scores: Tensor, picked: int) -> None:
        """Each of two scores takes up to four float32 operations."""
        largest = float(scores[scores.isfinite()].abs().max())
        self._choices[what].append((float(scores.max() - scores[picked]), 4 * FP32_STEP * max(largest, 1)))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(
            values, device=self._device, dtype=torch.float64 if values.dtype.kind == "f" else torch.long
        )

    def _kept(self, stream: Stream, name: str) -> Tensor:
        return self._tensor(self._outputs.kept(stream, name))

    def _traced(self, proposal: Proposal, name: str, deeper_than: int = 0) -> Tensor:
        return self._tensor(proposal.traced(self._outputs, name, deeper_than))

    def _noise(self, proposal: Proposal, draft: int, ids: Tensor) -> Tensor:
        noise = gumbel_noise(proposal.sampling["seed"], proposal.position + 1 + draft, ids.cpu().numpy())
        return proposal.sampling["temperature"] * self._tensor(noise)


def _float32_sum(terms: int) -> float:
    return MARGIN * math.sqrt(terms * FP32_VARIANCE)


def _streams(proposals: list[Proposal]) -> list[Stream]:
    return list({id(proposal.stream): proposal.stream for proposal in proposals}.values())


class LiLiCorrComparison(_Comparison):
    def __init__(
        self, model: LiLiCorr, proposals: list[Proposal], outputs: Outputs, target: str, integers: bool = False
    ) -> None:
        super().__init__(model, proposals, outputs, target, integers)
        self._model = model
        for stream in _streams(proposals):
            taps = {tap: self._kept(stream, f"block.{tap}.output") for tap in model.settings["target_layer_ids"]}
            self._stage("context", self._bounds.block("head"), self._kept(stream, "draft.context"), model.context(taps))
        for proposal in proposals:
            context = self._kept(proposal.stream, "draft.context")[: proposal.position]
            self._block(proposal, context)
            self._candidates(proposal)
            self._corrector(proposal, context)
            self._walk(proposal)

    def _block(self, proposal: Proposal, context: Tensor) -> None:
        model, bound, traced = self._model, self._bounds.block, functools.partial(self._traced, proposal)
        x = model.block(proposal.pending)
        for index in range(model.config["num_hidden_layers"]):
            middle, end = traced(f"layer.{index}.attention"), traced(f"layer.{index}.output")
            self._stage(f"layer {index} attention", bound("attention"), middle - x, model.attention(index, x, context))
            self._stage(f"layer {index} mlp", bound("gated_mlp"), end - middle, model.mlp(index, middle))
            x = end
        self._stage("normed", _float32_sum(x.shape[1]), traced("normed"), model.normed(x))
        self._stage("logits", bound("head"), traced("logits")[1:], model.logits(traced("normed")[1:]))

    def _candidates(self, proposal: Proposal) -> None:
        model, traced = self._model, functools.partial(self._traced, proposal)
        logits = traced("logits")[1:]
        candidates, logs = (traced(name).view(len(logits), -1) for name in ("candidates", "log_probs"))
        assert all(len(slot.unique()) == len(slot) for slot in candidates), candidates
        # Subtracting the log of the sum can round two logits to one log-probability.
        gap = (logits.gather(1, model.candidates(logits)) - logits.gather(1, candidates)).abs().max()
        self._choices["candidates"].append((float(gap), FP32_STEP * float(logs.abs().max())))
        # The sum's relative error is the logarithm's absolute one, and these logarithms are above 1 in size.
        self._stage(
            "log-probabilities", _float32_sum(logits.shape[1]), logs, model.log_probabilities(logits, candidates)
        )
        expected = model.nodes(candidates, logs, traced("normed")[1:])
        self._stage("nodes", self._bounds.block("mlp"), traced("nodes"), expected)

    def _corrector(self, proposal: Proposal, context: Tensor) -> None:
        model, bound, traced = self._model, self._bounds.block, functools.partial(self._traced, proposal)
        # On the CPU nothing here is bf16, and attention's gain is under twice a Mamba block's.
        attention = bound("attention") if self._bounds.target == "cuda" else math.sqrt(2) * bound("mamba")
        x = traced("nodes")
        for index in range(model.settings["lilicorr_num_layers"]):
            middle, end = traced(f"corrector.{index}.attention"), traced(f"corrector.{index}.output")
            self._stage(f"corrector {index} attention", attention, middle - x, model.corrector_attention(index, x))
            self._stage(f"corrector {index} mlp", bound("mlp"), end - middle, model.corrector_mlp(index, middle))
            x = end
        anchor = traced("anchor")[:1]
        self._stage("anchor", bound("head"), anchor, model.anchor(context)[None])
        self._stage("start", bound("head"), traced("start")[:1], model.start(anchor))
        for name, expected in zip(("in", "out"), model.factors(x, anchor), strict=True):
            self._stage(name, bound("mlp"), traced(name), expected)

    def _walk(self, proposal: Proposal) -> None:
        settings = self._model.settings
        candidates, logs, scores, incoming, outgoing = (
            self._traced(proposal, name).unflatten(0, (-1, settings["lilicorr_candidate_topk"])).squeeze(2)
            for name in ("candidates", "log_probs", "scores", "in", "out")
        )
        # A cosine is three sums, and its error is relative to 1 however small it is.
        bound = settings["lilicorr_logit_scale"] * _float32_sum(3 * incoming.shape[2])
        previous = self._traced(proposal, "start")[0]
        for slot, draft in enumerate(proposal.drafts(self._outputs)):
            error = (scores[slot] - self._model.scores(previous, incoming[slot], logs[slot])).abs().max()
            self._choices["scores"].append((float(error), bound))
            rank = candidates[slot].tolist().index(draft)
            self._pick("walk", scores[slot] + WALK_NOISE * self._noise(proposal, slot, candidates[slot]), rank)
            previous = outgoing[slot, rank]


class MtpComparison(_Comparison):
    def __init__(
        self,
        model: Mtp,
        proposals: list[Proposal],
        outputs: Outputs,
        target: str,
        moe_kind: str = "moe",
        integers: bool = False,
    ) -> None:
        super().__init__(model, proposals, outputs, target, integers)
        self._model = model
        self._moe_kind = moe_kind
        last = max(int(name.split(".")[2]) for name in outputs.tensors if name.split(".")[1] == "block")
        self._last_block = f"block.{last}.output"
        for stream in _streams(proposals):
            expected = model.inputs(model.target_rows(self._kept(stream, self._last_block))[:-1], stream.tokens[1:])
            self._stage("context", self._bounds.block("head"), self._kept(stream, "draft.context")[1:], expected)
        for proposal in proposals:
            self._proposal(proposal)

    def _proposal(self, proposal: Proposal) -> None:
        model, bound = self._model, self._bounds.block
        inputs = self._kept(proposal.stream, "draft.context")[1 : proposal.position]
        row = model.target_rows(self._kept(proposal.stream, self._last_block)[proposal.position - 1][None])
        token = proposal.pending
        for step, draft in enumerate(proposal.drafts(self._outputs)):
            x, middle, experts, end, logits = (
                self._traced(proposal, f"step.{step}.{name}", deeper_than=step)
                for name in ("input", "attention", "experts", "output", "logits")
            )
            which = "deeper" if step else "first"
            self._stage(f"{which} input", bound("head"), x, model.inputs(row, [token]))
            inputs = torch.cat([inputs, x])
            self._stage(f"{which} attention", bound("attention"), middle - x, model.attention(inputs))
            self._routing(middle, experts)
            self._stage("moe", bound(self._moe_kind), end - middle, model.moe(middle, experts[0].tolist()))
            row, token = model.own_rows(end), draft
            self._stage("logits", bound("head"), logits, model.logits(row))
            self._draw(proposal, step, logits[0], draft)

    def _routing(self, x: Tensor, experts: Tensor) -> None:
        config = self._model.config
        logits, scores = self._model.routing(x)
        gap = float(least_gap(scores, experts, config["n_group"], config["topk_group"]).clamp(min=0))
        bound = self._bounds.near_tie(float(logits.square().mean().sqrt()), float(scores.abs().max()))
        self._choices["routing"].append((gap, bound))

    def _draw(self, proposal: Proposal, step: int, logits: Tensor, draft: int) -> None:
        scores = logits + self._noise(proposal, step, torch.arange(len(logits)))
        if top_k := proposal.sampling["top_k"]:
            scores[logits.sort(descending=True, stable=True).indices[top_k:]] = -math.inf
        self._pick("draw", scores, draft)
