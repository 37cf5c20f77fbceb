"""A LiLiCorr drafter for training: it drafts from many places of each packed row at once, in static shapes.

Parameters are named as in the checkpoint. It has attention sinks and borrows the target's head, as Bolt's does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.train.corrector import Corrector, Factors
from models.train.network import DEMO, Boundaries, Network, linear, norm_before_head
from reference.lilicorr_geometry import BLOCK, CANDIDATES, CONV_GROUP, EPSILON, MASK_TOKEN, DrafterGeometry

DEMO_DRAFTER = DrafterGeometry(
    DEMO,
    taps=(0, 3, 5, 7),
    layers=2,
    heads=4,
    head_dim=64,
    mlp_width=768,
    window=512,
    corrector_width=128,
    corrector_heads=2,
)


@dataclass(frozen=True)
class Context:
    """What the blocks of each row attend to."""

    rows: Tensor  # [rows, tokens, hidden]
    block_positions: Tensor  # [rows, blocks * BLOCK]
    unseen: Tensor  # [rows, 1, blocks * BLOCK, tokens]


@dataclass(frozen=True)
class Proposal:
    """For each of [rows, blocks]."""

    log_probabilities: Tensor  # [..., slots, vocab]
    candidates: Tensor  # [..., slots, candidates]
    factors: Factors

    def drafts(self) -> Tensor:
        return self.candidates.gather(-1, self.factors.walk()[..., None])[..., 0]


class Convolution(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.base_kernel = nn.Parameter(torch.tensor([1.0, 0.0])[:, None].repeat(2, 1, hidden))
        self.kernel_projection = linear(hidden, 4 * hidden // CONV_GROUP, 0.1)

    def forward(self, h: Tensor, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        """Convolves before and after the sublayer. `h` is [rows, blocks, BLOCK, hidden]."""
        changes = self.kernel_projection(h).unflatten(-1, (2, 2, -1, 1))
        kernels = (self.base_kernel.unflatten(-1, (-1, CONV_GROUP)) + changes).flatten(-2)
        before, after = kernels.unbind(-3)
        return self._convolve(after, sublayer(self._convolve(before, h)))

    @staticmethod
    def _convolve(taps: Tensor, x: Tensor) -> Tensor:
        own, previous = taps.unbind(-2)
        return own * x + previous * functional.pad(x[..., :-1, :], (0, 0, 1, 0))


class Attention(nn.Module):
    def __init__(self, g: DrafterGeometry) -> None:
        super().__init__()
        self.g = g
        self.q_proj = linear(g.target.hidden, g.heads * g.head_dim)
        self.k_proj = linear(g.target.hidden, g.kv_heads * g.head_dim)
        self.v_proj = linear(g.target.hidden, g.kv_heads * g.head_dim)
        self.o_proj = linear(g.heads * g.head_dim, g.target.hidden)
        self.q_norm = nn.RMSNorm(g.head_dim, EPSILON)
        self.k_norm = nn.RMSNorm(g.head_dim, EPSILON)
        self.attention_sink_bias = nn.Parameter(torch.zeros(g.heads))

    def forward(self, x: Tensor, context: Context) -> Tensor:
        def by_block(values: Tensor) -> Tensor:
            return values.unflatten(2, (-1, BLOCK))

        rows, tokens = x.flatten(1, 2), context.rows.shape[1]
        q = self._rotate(self.q_norm(self._split(self.q_proj(rows))), context.block_positions) / self.g.head_dim**0.5
        k, v = self._keys_and_values(context.rows, torch.arange(tokens, device=x.device)[None])
        own_k, own_v = self._keys_and_values(rows, context.block_positions)

        behind = (q @ k.mT).masked_fill(context.unseen, -torch.inf)
        within = (by_block(q) @ by_block(own_k).mT).flatten(2, 3)
        sink = self.attention_sink_bias.to(within.dtype)[:, None, None].expand(*within.shape[:3], 1)
        behind, within, _ = torch.cat([behind, within, sink], -1).softmax(-1).split([tokens, BLOCK, 1], -1)
        mixed = behind @ v + (by_block(within) @ by_block(own_v)).flatten(2, 3)
        return self.o_proj(mixed.transpose(1, 2).flatten(2)).unflatten(1, (-1, BLOCK))

    def _keys_and_values(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """One of each for every query head."""
        k, v = self._rotate(self.k_norm(self._split(self.k_proj(x))), positions), self._split(self.v_proj(x))
        repeated = (-1, -1, self.g.heads // self.g.kv_heads, -1, -1)
        return k[:, :, None].expand(repeated).flatten(1, 2), v[:, :, None].expand(repeated).flatten(1, 2)

    def _split(self, x: Tensor) -> Tensor:
        """[rows, tokens, heads * head_dim] -> [rows, heads, tokens, head_dim]."""
        return x.float().unflatten(-1, (-1, self.g.head_dim)).transpose(1, 2)

    def _rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        half = self.g.head_dim // 2
        speeds = (torch.arange(half, device=x.device) * (-math.log(self.g.rope_theta) / half)).exp()
        angles = positions[:, None, :, None] * speeds
        cos, sin = angles.cos(), angles.sin()
        low, high = x.chunk(2, -1)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


class GatedMlp(nn.Module):
    def __init__(self, hidden: int, width: int) -> None:
        super().__init__()
        self.gate_proj = linear(hidden, width)
        self.up_proj = linear(hidden, width)
        self.down_proj = linear(width, hidden)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self, g: DrafterGeometry) -> None:
        super().__init__()
        hidden = g.target.hidden
        self.input_layernorm = nn.RMSNorm(hidden, EPSILON)
        self.attention_conv = Convolution(hidden)
        self.self_attn = Attention(g)
        self.post_attention_layernorm = nn.RMSNorm(hidden, EPSILON)
        self.mlp_conv = Convolution(hidden)
        self.mlp = GatedMlp(hidden, g.mlp_width)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        x = x + self.attention_conv(self.input_layernorm(x), lambda rows: self.self_attn(rows, context))
        return x + self.mlp_conv(self.post_attention_layernorm(x), self.mlp)


class Drafter(nn.Module):
    def __init__(self, g: DrafterGeometry = DEMO_DRAFTER) -> None:
        super().__init__()
        assert g.sink
        assert not g.own_head
        self.g = g
        hidden = g.target.hidden
        self.fc = linear(len(g.taps) * hidden, hidden)
        self.hidden_norm = nn.RMSNorm(hidden, EPSILON)
        self.layers = nn.ModuleList(Layer(g) for _ in range(g.layers))
        self.norm = norm_before_head(hidden, EPSILON)
        self.lilicorr = Corrector(g)

    def forward(self, target: Network, tokens: Tensor, pending: Tensor, *sight: Tensor) -> Proposal:
        """Drafts what follows `tokens` [rows, tokens] at each of the places `pending` [rows, blocks], all above 0."""
        embed = target.backbone.embeddings
        context = self._context(target, tokens, pending, *sight)
        x = embed(functional.pad(tokens.gather(1, pending)[..., None], (0, BLOCK - 1), value=MASK_TOKEN))
        for layer in self.layers:
            x = layer(x, context)
        slots = self.norm(x[:, :, 1:])
        log_probabilities = target.lm_head(slots).float().log_softmax(-1)
        best, candidates = log_probabilities.detach().topk(CANDIDATES)
        last_rows = context.rows.gather(1, (pending - 1)[..., None].expand(-1, -1, x.shape[-1]))
        return Proposal(log_probabilities, candidates, self.lilicorr(embed(candidates), best, slots, last_rows))

    def _context(self, target: Network, tokens: Tensor, pending: Tensor, *sight: Tensor) -> Context:
        boundaries = Boundaries.of(tokens)
        with torch.no_grad():
            residuals = target.backbone.residuals(target.embed(tokens, *sight), boundaries)
        rows = self.hidden_norm(self.fc(torch.cat([residuals[tap] for tap in self.g.taps], -1)).float())

        places = torch.arange(tokens.shape[1], device=tokens.device)
        positions = pending[..., None] + places[:BLOCK]
        committed = boundaries.may_attend[:, 0].gather(1, (pending - 1)[..., None].expand(-1, -1, len(places)))
        seen = committed[:, :, None] & (positions[..., None] - self.g.window < places)
        return Context(rows, positions.flatten(1), ~seen.flatten(1, 2)[:, None])
