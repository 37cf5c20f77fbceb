"""Nemotron-H for training. Shapes are static and nothing waits for the device, so a step fits in a CUDA graph.

Parameters are named as in the checkpoint, except that a block's routed experts are stacked.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from models.train.scan import scan
from models.train.scenes import TOWER
from models.train.tower import Radio, projector
from reference.geometry import SUPER_PACK, Geometry

DEMO = Geometry(
    pattern="MEM*EM*E",
    experts=((6, 256), (8, 256), (4, 512)),
    shards=1,
    tower=TOWER,
    vocab=2048,
    context=8192,
    hidden=256,
    mamba_heads=8,
    mamba_groups=2,
    state_size=64,
    heads=4,
    head_dim=64,
    top_k=2,
    routed_scale=2.5,
    latent=256,
    shared_width=512,
)
TOY_SUPER = replace(
    DEMO,
    pattern="MEM*M*E",
    experts=((8, 128),) * 2,
    puzzle=False,
    tower=None,
    pack=replace(SUPER_PACK, calibrated=False),
    mtp=True,
    hidden=128,
    mamba_heads=4,
    mamba_groups=1,
    top_k=3,
    latent=64,
    shared_width=256,
)
EPSILON = 1e-5
PAD = 0
IMAGE = 18
GAP = DEMO.conv_kernel - 1  # pads between conversations, so that the convolution sees zeros before each
FORGET = -30.0  # a log decay that empties the state
BALANCING_RATE = 1e-3


@dataclass(frozen=True)
class Boundaries:
    """What keeps apart the conversations that share a row."""

    is_token: Tensor  # [rows, tokens, 1]
    is_start: Tensor  # [rows, tokens, 1]
    may_attend: Tensor  # [rows, 1, tokens, tokens]

    @staticmethod
    def of(tokens: Tensor) -> "Boundaries":
        is_token = tokens != PAD
        is_start = is_token & (functional.pad(tokens[:, :-1], (1, 0), value=PAD) == PAD)
        number = is_start.cumsum(1)
        may_attend = (number[:, :, None] == number[:, None, :]).tril()
        return Boundaries(is_token[..., None], is_start[..., None], may_attend[:, None])


def linear(inputs: int, outputs: int, gain: float = 1.0, bias: bool = False) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs))
    return layer


def norm_before_head(hidden: int, epsilon: float) -> nn.RMSNorm:
    """The head is the embeddings, whose values are about 1."""
    norm = nn.RMSNorm(hidden, epsilon)
    nn.init.constant_(norm.weight, 0.5 / math.sqrt(hidden))
    return norm


def _relu2(x: Tensor) -> Tensor:
    x = x.relu()
    return x * x


class Mamba(nn.Module):
    def __init__(self, g: Geometry) -> None:
        super().__init__()
        self.g = g
        self.inner = g.mamba_heads * g.mamba_head_dim
        self.channels = self.inner + 2 * g.mamba_groups * g.state_size
        self.in_proj = linear(g.hidden, self.inner + self.channels + g.mamba_heads)
        self.conv1d = nn.Conv1d(self.channels, self.channels, g.conv_kernel, groups=self.channels)
        # Memories from two tokens long to a whole conversation.
        self.dt_bias = nn.Parameter(torch.logspace(-2.3, -1, g.mamba_heads).expm1().log())
        self.A_log = nn.Parameter(torch.linspace(-0.5, 1.8, g.mamba_heads))
        self.D = nn.Parameter(torch.ones(g.mamba_heads))
        self.norm = nn.RMSNorm(self.inner)
        self.out_proj = linear(self.inner, g.hidden, 0.5)

    def forward(self, u: Tensor, boundaries: Boundaries) -> Tensor:
        g = self.g
        z, v, delta = self.in_proj(u * boundaries.is_token).split([self.inner, self.channels, g.mamba_heads], -1)
        x, b, c = self._convolve(v).split([self.inner, *[g.mamba_groups * g.state_size] * 2], -1)
        x = x.unflatten(-1, (g.mamba_heads, -1))
        b, c = (part.unflatten(-1, (g.mamba_groups, -1)) for part in (b, c))

        step = functional.softplus(delta + self.dt_bias)
        log_decay = (-self.A_log.exp() * step).masked_fill(boundaries.is_start, FORGET)
        y = scan(x * step.to(x.dtype)[..., None], log_decay, b, c)
        y = torch.addcmul(y, x, self.D.to(x.dtype)[:, None])

        gated = (y.flatten(-2) * functional.silu(z)).unflatten(-1, (g.mamba_groups, -1))
        normed = functional.rms_norm(gated, gated.shape[-1:], eps=EPSILON).flatten(-2)
        return functional.linear(normed, self.out_proj.weight * self.norm.weight)

    def _convolve(self, v: Tensor) -> Tensor:
        taps = self.conv1d.weight[:, 0].T.contiguous().to(v.dtype)
        padded = functional.pad(v, (0, 0, len(taps) - 1, 0))
        total = self.conv1d.bias.to(v.dtype)
        for shift, tap in enumerate(taps):
            total = torch.addcmul(total, padded[:, shift : shift + v.shape[1]], tap)
        return functional.silu(total)


class Attention(nn.Module):
    def __init__(self, g: Geometry) -> None:
        super().__init__()
        self.g = g
        self.q_proj = linear(g.hidden, g.heads * g.head_dim)
        self.k_proj = linear(g.hidden, g.kv_heads * g.head_dim)
        self.v_proj = linear(g.hidden, g.kv_heads * g.head_dim)
        self.o_proj = linear(g.heads * g.head_dim, g.hidden, 0.5)

    def forward(self, u: Tensor, boundaries: Boundaries) -> Tensor:
        q, k, v = (self._all_heads(projection(u)) for projection in (self.q_proj, self.k_proj, self.v_proj))
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            mixed = functional.scaled_dot_product_attention(q, k, v, boundaries.may_attend)
        return self.o_proj(mixed.transpose(1, 2).flatten(2))

    def _all_heads(self, x: Tensor) -> Tensor:
        """[rows, tokens, n * head_dim] -> [rows, heads, tokens, head_dim], each of the n repeated."""
        x = x.unflatten(-1, (-1, 1, self.g.head_dim))
        return x.expand(-1, -1, -1, self.g.heads // x.shape[2], -1).flatten(2, 3).transpose(1, 2)


class Router(nn.Module):
    def __init__(self, g: Geometry, count: int) -> None:
        super().__init__()
        self.g = g
        self.weight = nn.Parameter(torch.randn(count, g.hidden) / math.sqrt(g.hidden))
        self.e_score_correction_bias = nn.Buffer(torch.zeros(count))

    def forward(self, u: Tensor) -> Tensor:
        """[rows, tokens, experts]: each expert's weight, 0 unless it is chosen."""
        with torch.autocast(u.device.type, enabled=False):
            scores = functional.linear(u, self.weight).sigmoid()
        with torch.no_grad():
            best = (scores + self.e_score_correction_bias).topk(self.g.top_k).indices
            chosen = torch.zeros_like(scores).scatter_(-1, best, 1.0)
            if self.training:
                load = chosen.mean((0, 1))
                self.e_score_correction_bias.add_((load.mean() - load).sign(), alpha=BALANCING_RATE)
        scores = scores * chosen
        return self.g.routed_scale * scores / (scores.sum(-1, keepdim=True) + 1e-20)


class Experts(nn.Module):
    """Runs every expert on every token: at this size that is quicker than sorting tokens."""

    def __init__(self, latent: int, count: int, width: int) -> None:
        super().__init__()
        self.up_proj = nn.Parameter(torch.randn(count, width, latent) / math.sqrt(latent))
        self.down_proj = nn.Parameter(torch.randn(count, latent, width) * 0.3 / math.sqrt(width))

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        hidden = _relu2(functional.linear(x, self.up_proj.flatten(0, 1))).unflatten(-1, self.up_proj.shape[:2])
        weighted = hidden * weights.to(hidden.dtype)[..., None]
        return functional.linear(weighted.flatten(-2), self.down_proj.transpose(0, 1).flatten(1))


class SharedExpert(nn.Module):
    def __init__(self, g: Geometry) -> None:
        super().__init__()
        self.up_proj = linear(g.hidden, g.shared_width)
        self.down_proj = linear(g.shared_width, g.hidden, 0.3)

    def forward(self, u: Tensor) -> Tensor:
        return self.down_proj(_relu2(self.up_proj(u)))


class Moe(nn.Module):
    def __init__(self, g: Geometry, count: int, width: int) -> None:
        super().__init__()
        assert g.latent
        self.gate = Router(g, count)
        self.fc1_latent_proj = linear(g.hidden, g.latent, 0.7)
        self.experts = Experts(g.latent, count, width)
        self.fc2_latent_proj = linear(g.latent, g.hidden, 0.3)
        self.shared_experts = SharedExpert(g)

    def forward(self, u: Tensor, _: Boundaries) -> Tensor:
        return self.fc2_latent_proj(self.experts(self.fc1_latent_proj(u), self.gate(u))) + self.shared_experts(u)


class Block(nn.Module):
    def __init__(self, g: Geometry, index: int) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(g.hidden, EPSILON)
        self.mixer: nn.Module
        if g.pattern[index] == "E":
            self.mixer = Moe(g, *g.experts_by_block()[index])
        else:
            self.mixer = Mamba(g) if g.pattern[index] == "M" else Attention(g)

    def forward(self, x: Tensor, boundaries: Boundaries) -> Tensor:
        return x + self.mixer(self.norm(x), boundaries)


class Backbone(nn.Module):
    def __init__(self, g: Geometry) -> None:
        super().__init__()
        self.embeddings = nn.Embedding(g.vocab, g.hidden)
        self.layers = nn.ModuleList(Block(g, index) for index in range(len(g.pattern)))
        self.norm_f = norm_before_head(g.hidden, EPSILON)

    def residuals(self, x: Tensor, boundaries: Boundaries) -> list[Tensor]:
        """After each block."""
        return [x := block(x, boundaries) for block in self.layers]

    def forward(self, x: Tensor, boundaries: Boundaries) -> Tensor:
        """Takes embedded rows, so that some may come from elsewhere than the table."""
        return self.norm_f(self.residuals(x, boundaries)[-1])


class Mtp(nn.Module):
    def __init__(self, g: Geometry) -> None:
        super().__init__()
        own = replace(g, pattern="*E", experts=g.experts[-1:])
        first, last = self.layers = nn.ModuleList(Block(own, index) for index in range(2))
        first.enorm = nn.RMSNorm(g.hidden, EPSILON)
        first.hnorm = nn.RMSNorm(g.hidden, EPSILON)
        first.eh_proj = linear(2 * g.hidden, g.hidden)
        last.final_layernorm = norm_before_head(g.hidden, EPSILON)

    def forward(self, rows: Tensor, embedded: Tensor, boundaries: Boundaries) -> Tensor:
        first, last = self.layers
        x = first.eh_proj(torch.cat([first.enorm(embedded), first.hnorm(rows)], -1)).float()
        return last.final_layernorm(last(first(x, boundaries), boundaries))


class Network(nn.Module):
    def __init__(self, g: Geometry = DEMO) -> None:
        super().__init__()
        self.backbone = Backbone(g)
        self.lm_head = linear(g.hidden, g.vocab)
        self.mtp = Mtp(g) if g.mtp else None
        if g.tower:
            self.vision_model = Radio(g.tower)
            self.mlp1 = projector(g.tower, g.hidden)

    def tie_head(self) -> None:
        """With the embeddings as the head, copying is learned for all tokens at once."""
        self.lm_head.weight = self.backbone.embeddings.weight

    def embed(self, tokens: Tensor, *sight: Tensor) -> Tensor:
        """`sight` is each token's place among the tower's rows, then the views."""
        embedded = self.backbone.embeddings(tokens)
        if not sight:
            return embedded
        sources, *views = sight
        rows = self.mlp1(self.vision_model(*views)).flatten(0, 1).float()
        return torch.where((tokens == IMAGE)[..., None], functional.embedding(sources, rows), embedded)

    def look_ahead(self, rows: Tensor, tokens: Tensor, depth: int, boundaries: Boundaries) -> Tensor:
        """The MTP head's rows, from those of the depth before and the token `depth` places on."""
        assert self.mtp
        following = functional.pad(tokens[:, depth:], (0, depth), value=PAD)
        return self.mtp(rows, self.backbone.embeddings(following), boundaries)

    def forward(self, tokens: Tensor, *sight: Tensor) -> Tensor:
        """[rows, tokens] -> logits [rows, tokens, vocab]."""
        return self.lm_head(self.backbone(self.embed(tokens, *sight), Boundaries.of(tokens)))
