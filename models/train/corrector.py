"""LiLiCorr's corrector for training: it scores the steps between the candidates of neighbouring slots."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.train.network import linear
from reference.lilicorr_geometry import (
    BLOCK,
    CANDIDATES,
    EPSILON,
    FEATURES,
    SCORE_SCALE,
    SLOTS,
    VECTOR_EPSILON,
    DrafterGeometry,
)


@dataclass(frozen=True)
class Factors:
    """Unit vectors."""

    start: Tensor  # [..., width]
    incoming: Tensor  # [..., slots, candidates, width]
    outgoing: Tensor

    def scores(self, path: Tensor) -> Tensor:
        """[..., slots] ranks -> [..., slots, candidates]: each slot's scores, coming from the path's slot before."""
        chosen = self.outgoing.gather(-2, path[..., None, None].expand(*path.shape, 1, self.start.shape[-1]))
        previous = torch.cat([self.start[..., None, None, :], chosen[..., :-1, :, :]], -3)
        return SCORE_SCALE * (previous * self.incoming).sum(-1)

    def walk(self) -> Tensor:
        """The greedy path. Each pass settles one more slot."""
        path = torch.zeros_like(self.incoming[..., 0, 0], dtype=torch.long)
        for _ in range(SLOTS):
            path = self.scores(path).argmax(-1)
        return path


class Mlp(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.up_proj = linear(inputs, width, bias=True)
        self.down_proj = linear(width, outputs, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(functional.silu(self.up_proj(x)))


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.in_proj_weight = nn.Parameter(torch.randn(3 * width, width) / width**0.5)
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj = linear(width, width, 0.5, bias=True)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        """`x` is [..., nodes, width] and `bias` [heads, nodes, nodes]."""
        parts = functional.linear(x, self.in_proj_weight, self.in_proj_bias).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (len(bias), -1)).transpose(-2, -3) for part in parts)
        mixed = (q @ k.mT / q.shape[-1] ** 0.5 + bias).softmax(-1) @ v
        return self.out_proj(mixed.transpose(-2, -3).flatten(-2))


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attn_norm = nn.RMSNorm(width, EPSILON)
        self.attn = Attention(width)
        self.mlp_norm = nn.RMSNorm(width, EPSILON)
        self.mlp = Mlp(width, 2 * width, width)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        x = x + self.attn(self.attn_norm(x), bias)
        return x + self.mlp(self.mlp_norm(x))


class Corrector(nn.Module):
    def __init__(self, g: DrafterGeometry) -> None:
        super().__init__()
        hidden, width = g.target.hidden, g.corrector_width
        self.token_proj = linear(hidden, width, 0.3, bias=True)
        self.pass_hidden_proj = linear(hidden, width, bias=True)
        self.feature_norm = nn.LayerNorm(FEATURES)
        self.feature_mlp = Mlp(FEATURES, width, width)
        self.slot_embedding = nn.Parameter(torch.randn(1, 1, SLOTS, 1, width) / 2)
        self.rank_embedding = nn.Parameter(torch.randn(1, 1, 1, CANDIDATES, width) / 2)
        self.relative_slot_bias = nn.Parameter(torch.zeros(g.corrector_heads, 2 * BLOCK - 1))
        self.same_slot_bias = nn.Parameter(torch.zeros(g.corrector_heads))
        self.layers = nn.ModuleList(Layer(width) for _ in range(g.corrector_layers))
        self.output_norm = nn.RMSNorm(width, EPSILON)
        self.context_proj = linear(hidden, width, bias=True)
        self.anchor_norm = nn.RMSNorm(width, EPSILON)
        self.factor_input_proj = linear(3 * width, width, bias=True)
        self.in_head = linear(width, width, bias=True)
        self.out_head = linear(width, width, bias=True)
        self.anchor_out_head = linear(width, width, bias=True)

    def forward(self, embeddings: Tensor, log_probabilities: Tensor, slots: Tensor, last_rows: Tensor) -> Factors:
        """After [rows, blocks] come [slots, candidates, hidden], [slots, candidates], [slots, hidden] and [hidden]."""
        x = self.slot_embedding + self.rank_embedding + self.token_proj(embeddings)
        x = x + self.pass_hidden_proj(slots)[..., None, :] + self._features(log_probabilities)
        x, bias = x.flatten(2, 3), self._attention_bias()
        for layer in self.layers:
            x = layer(x, bias)
        nodes = self.output_norm(x).unflatten(2, (SLOTS, CANDIDATES))

        anchor = self.anchor_norm(self.context_proj(last_rows).float())
        beside = anchor[:, :, None, None].expand_as(nodes)
        mixed = functional.silu(self.factor_input_proj(torch.cat([nodes, beside, nodes * beside], -1)))
        vectors = self.anchor_out_head(anchor), self.in_head(mixed), self.out_head(mixed)
        return Factors(*(functional.normalize(vector.float(), dim=-1, eps=VECTOR_EPSILON) for vector in vectors))

    def _features(self, logs: Tensor) -> Tensor:
        rank = torch.arange(CANDIDATES, device=logs.device).expand_as(logs)
        features = [logs, logs.exp(), logs - logs[..., :1], rank / (CANDIDATES - 1), (rank == 0).float()]
        return self.feature_mlp(self.feature_norm(torch.stack(features, -1)))

    def _attention_bias(self) -> Tensor:
        slot = torch.arange(SLOTS * CANDIDATES, device=self.same_slot_bias.device) // CANDIDATES
        ahead = slot[:, None] - slot
        relative = self.relative_slot_bias.index_select(1, ahead.flatten() + SLOTS).unflatten(1, ahead.shape)
        return relative + self.same_slot_bias[:, None, None] * (ahead == 0)
