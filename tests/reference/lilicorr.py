"""LiLiCorr in float64, a method for each stage, for one stream. Written for clarity; it keeps no cache."""

import enum
import json
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import silu

from reference.decoding import read_weights


class Fault(enum.Enum):
    """Plausible mistakes."""

    TAPS_REVERSED = enum.auto()
    ROPE_PAIRS_NEIGHBOURS = enum.auto()
    BLOCK_ONE_PLACE_LATE = enum.auto()
    CAUSAL_BLOCK = enum.auto()
    WINDOW_ONE_TOO_WIDE = enum.auto()
    WINDOW_FROM_FIRST_ROW = enum.auto()
    SINK_SCALED = enum.auto()
    CONTEXT_NORMED_AGAIN = enum.auto()
    SIDES_AND_TAPS_SWAPPED = enum.auto()
    SOFTMAX_OVER_CANDIDATES = enum.auto()
    FEATURES_NOT_CENTRED = enum.auto()
    SLOT_DISTANCE_NEGATED = enum.auto()
    NO_SAME_SLOT_BIAS = enum.auto()
    ANCHOR_ONE_PLACE_EARLY = enum.auto()
    LOG_PROBABILITY_IN_SCORE = enum.auto()


class LiLiCorr:
    def __init__(self, folder: Path, target: Path, device: str = "cpu", fault: Fault | None = None) -> None:
        self.device = device
        self.fault = fault
        self.config = json.loads((folder / "config.json").read_text())
        self.settings = self.config["dflash_config"]
        borrowed = read_weights(target, device, prefixes=("backbone.embeddings.", "lm_head."))
        own = read_weights(folder, device, prefixes=("",))
        self.weights = {name: values.double() for name, values in (borrowed | own).items()}

    def context(self, outputs: dict[int, Tensor]) -> Tensor:
        """The residual after each of the target's blocks, [rows, hidden] -> [rows, hidden]."""
        taps = self.settings["target_layer_ids"][:: -1 if self.fault is Fault.TAPS_REVERSED else 1]
        return self._rms("hidden_norm", self._linear("fc", torch.cat([outputs[tap] for tap in taps], 1)))

    def block(self, pending: int) -> Tensor:
        return self._embed([pending] + [self.settings["mask_token_id"]] * (self.config["block_size"] - 1))

    def attention(self, index: int, x: Tensor, context: Tensor) -> Tensor:
        """What the sublayer adds to the block `x`, which follows all the rows of `context`."""
        layer, fault = f"layers.{index}", self.fault
        attention, size = f"{layer}.self_attn", self.config["head_dim"]
        h = self._rms(f"{layer}.input_layernorm", x)
        if fault is Fault.CONTEXT_NORMED_AGAIN:
            context = self._rms(f"{layer}.input_layernorm", context)
        first = len(context)
        rows = torch.cat([context, self._convolve(f"{layer}.attention_conv", 0, h, h)])
        places = torch.arange(len(rows), device=self.device)
        angles_at = places + (places >= first) * (fault is Fault.BLOCK_ONE_PLACE_LATE)

        def heads(name: str, values: Tensor) -> Tensor:
            return self._linear(f"{attention}.{name}_proj", values).view(len(values), -1, size)

        q = self._rotate(self._rms(f"{attention}.q_norm", heads("q", rows[first:])), angles_at[first:])
        k = self._rotate(self._rms(f"{attention}.k_norm", heads("k", rows)), angles_at)
        k, v = (part.repeat_interleave(q.shape[1] // k.shape[1], 1) for part in (k, heads("v", rows)))

        behind = (first if fault is Fault.WINDOW_FROM_FIRST_ROW else places[first:, None]) - places
        seen = (places >= first) | (behind < self.config["sliding_window"] + (fault is Fault.WINDOW_ONE_TOO_WIDE))
        if fault is Fault.CAUSAL_BLOCK:
            seen &= behind >= 0
        shares = (torch.einsum("ihd,jhd->hij", q, k) / size**0.5).exp() * seen
        total = shares.sum(2, keepdim=True)
        if (sink := self.weights.get(f"{attention}.attention_sink_bias")) is not None:
            total = total + (sink / size**0.5 if fault is Fault.SINK_SCALED else sink).exp()[:, None, None]
        mixed = torch.einsum("hij,jhd->ihd", shares / total, v).flatten(1)
        return self._convolve(f"{layer}.attention_conv", 1, h, self._linear(f"{attention}.o_proj", mixed))

    def mlp(self, index: int, x: Tensor) -> Tensor:
        """What the sublayer adds."""
        layer = f"layers.{index}"
        h = self._rms(f"{layer}.post_attention_layernorm", x)
        a = self._convolve(f"{layer}.mlp_conv", 0, h, h)
        inner = silu(self._linear(f"{layer}.mlp.gate_proj", a)) * self._linear(f"{layer}.mlp.up_proj", a)
        return self._convolve(f"{layer}.mlp_conv", 1, h, self._linear(f"{layer}.mlp.down_proj", inner))

    def normed(self, x: Tensor) -> Tensor:
        return self._rms("norm", x)

    def logits(self, slots: Tensor) -> Tensor:
        return self._linear("lm_head", slots)

    def candidates(self, logits: Tensor) -> Tensor:
        """[slots, vocab] -> [slots, candidates]."""
        return logits.sort(dim=1, descending=True, stable=True).indices[:, : self.settings["lilicorr_candidate_topk"]]

    def log_probabilities(self, logits: Tensor, candidates: Tensor) -> Tensor:
        if self.fault is Fault.SOFTMAX_OVER_CANDIDATES:
            return logits.gather(1, candidates).log_softmax(1)
        return logits.log_softmax(1).gather(1, candidates)

    def nodes(self, candidates: Tensor, logs: Tensor, slots: Tensor) -> Tensor:
        """[slots, candidates] twice and [slots, hidden] -> [slots * candidates, width]."""
        rank = torch.arange(logs.shape[1], device=self.device).double().expand_as(logs)
        features = torch.stack([logs, logs.exp(), logs - logs[:, :1], rank / rank.max(), (rank == 0).double()], 2)
        if self.fault is not Fault.FEATURES_NOT_CENTRED:
            features = features - features.mean(2, keepdim=True)
        features = self._rms("lilicorr.feature_norm", features, 1e-5) + self.weights["lilicorr.feature_norm.bias"]
        return (
            self._linear("lilicorr.token_proj", self._embed(candidates))
            + self._linear("lilicorr.pass_hidden_proj", slots)[:, None]
            + self._plain_mlp("lilicorr.feature_mlp", features)
            + self.weights["lilicorr.slot_embedding"][0, 0]
            + self.weights["lilicorr.rank_embedding"][0, 0]
        ).flatten(0, 1)

    def corrector_attention(self, index: int, nodes: Tensor) -> Tensor:
        """What the sublayer adds."""
        layer, heads = f"lilicorr.layers.{index}", self.settings["lilicorr_num_heads"]
        projected = self._rms(f"{layer}.attn_norm", nodes) @ self.weights[f"{layer}.attn.in_proj_weight"].T
        q, k, v = (projected + self.weights[f"{layer}.attn.in_proj_bias"]).view(len(nodes), 3, heads, -1).unbind(1)
        slot = torch.arange(len(nodes), device=self.device) // self.settings["lilicorr_candidate_topk"]
        distance = (slot[:, None] - slot) * (-1 if self.fault is Fault.SLOT_DISTANCE_NEGATED else 1)
        scores = torch.einsum("ihd,jhd->hij", q, k) / q.shape[2] ** 0.5
        scores += self.weights["lilicorr.relative_slot_bias"][:, distance + self.config["block_size"] - 1]
        if self.fault is not Fault.NO_SAME_SLOT_BIAS:
            scores += self.weights["lilicorr.same_slot_bias"][:, None, None] * (distance == 0)
        return self._linear(f"{layer}.attn.out_proj", torch.einsum("hij,jhd->ihd", scores.softmax(2), v).flatten(1))

    def corrector_mlp(self, index: int, nodes: Tensor) -> Tensor:
        """What the sublayer adds."""
        layer = f"lilicorr.layers.{index}"
        return self._plain_mlp(f"{layer}.mlp", self._rms(f"{layer}.mlp_norm", nodes))

    def anchor(self, context: Tensor) -> Tensor:
        last = context[-2:][0 if self.fault is Fault.ANCHOR_ONE_PLACE_EARLY else -1]
        return self._rms("lilicorr.anchor_norm", self._linear("lilicorr.context_proj", last))

    def start(self, anchor: Tensor) -> Tensor:
        return self._linear("lilicorr.anchor_out_head", anchor)

    def factors(self, nodes: Tensor, anchor: Tensor) -> tuple[Tensor, Tensor]:
        """Each node's `in` and `out`, not yet of unit length."""
        n = self._rms("lilicorr.output_norm", nodes)
        f = silu(self._linear("lilicorr.factor_input_proj", torch.cat([n, anchor.expand_as(n), n * anchor], 1)))
        return self._linear("lilicorr.in_head", f), self._linear("lilicorr.out_head", f)

    def scores(self, previous: Tensor, incoming: Tensor, logs: Tensor) -> Tensor:
        """Of one slot's candidates, after `start` or the `out` of the slot before's choice."""

        def unit(v: Tensor) -> Tensor:
            return v / v.norm(dim=-1, keepdim=True).clamp(min=self.settings["lilicorr_vector_eps"])

        scores = self.settings["lilicorr_logit_scale"] * unit(incoming) @ unit(previous)
        return scores + logs if self.fault is Fault.LOG_PROBABILITY_IN_SCORE else scores

    def _embed(self, tokens: Tensor | list[int]) -> Tensor:
        return self.weights["backbone.embeddings.weight"][tokens]

    def _linear(self, module: str, x: Tensor) -> Tensor:
        return x @ self.weights[f"{module}.weight"].T + self.weights.get(f"{module}.bias", 0)

    def _rms(self, module: str, x: Tensor, epsilon: float | None = None) -> Tensor:
        power = x.square().mean(-1, keepdim=True) + (epsilon or self.config["rms_norm_eps"])
        return self.weights[f"{module}.weight"] * x / power.sqrt()

    def _plain_mlp(self, module: str, x: Tensor) -> Tensor:
        return self._linear(f"{module}.down_proj", silu(self._linear(f"{module}.up_proj", x)))

    def _convolve(self, module: str, side: int, h: Tensor, a: Tensor) -> Tensor:
        changes = self._linear(f"{module}.kernel_projection", h).view(len(h), 2, 2, -1)
        if self.fault is Fault.SIDES_AND_TAPS_SWAPPED:
            changes = changes.transpose(1, 2)
        kernel = self.weights[f"{module}.base_kernel"] + changes.repeat_interleave(self.settings["conv_group_size"], 3)
        return kernel[:, side, 0] * a + kernel[:, side, 1] * torch.cat([torch.zeros_like(a[:1]), a[:-1]])

    def _rotate(self, x: Tensor, places: Tensor) -> Tensor:
        """`x` is [rows, heads, head_dim]. A pair of values is a complex number, turned by its angle."""
        half = x.shape[2] // 2
        angles = places[:, None, None] * self.config["rope_theta"] ** (-torch.arange(half).to(x) / half)
        real, imaginary = (x[..., 0::2], x[..., 1::2]) if self.fault is Fault.ROPE_PAIRS_NEIGHBOURS else x.chunk(2, 2)
        turned = torch.complex(real, imaginary) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat([turned.real, turned.imag], 2)
