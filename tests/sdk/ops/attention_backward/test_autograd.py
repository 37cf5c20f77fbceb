"""Attention's backward pass, as formulas and as kernels, against PyTorch's float64 autograd of the forward pass."""

import subprocess
from typing import NamedTuple

import numpy as np
import pytest
import torch

BF16_UNIT = 2.0**-8
EPSILON = 2.0**-10  # large enough to matter


class Geometry(NamedTuple):
    rows: int
    heads: int
    kv_heads: int
    head_dim: int
    rotary_pairs: int
    prefix: int
    first_position: int

    @property
    def scale(self):
        return float(np.float32(self.head_dim**-0.5))


GEOMETRIES = {
    "one-key": Geometry(1, 1, 1, 32, 16, 0, 0),
    "no-prefix": Geometry(33, 2, 2, 64, 32, 0, 0),
    "no-turn": Geometry(5, 3, 1, 32, 0, 2, 2),
    "grouped": Geometry(70, 6, 2, 96, 11, 59, 59),
    "widest-head": Geometry(9, 4, 2, 256, 32, 7, 100_000),
    "most-keys": Geometry(3, 2, 1, 32, 8, 2045, 2045),
}
every_geometry = pytest.mark.parametrize("g", GEOMETRIES.values(), ids=GEOMETRIES)


def to_bf16(x):
    return x.bfloat16().double()


def unrounded(x):
    return x


def rounded(x):
    """bf16 going forward and the identity going back."""
    return x + (to_bf16(x) - x).detach()


def random_layer(g):
    """Every value is one that the kernels' input types hold exactly."""
    generator = torch.Generator().manual_seed(g.rows)

    def normal(*shape):
        return torch.randn(*shape, generator=generator).double()

    return {
        "q": to_bf16(2 * normal(g.rows, g.heads, 2, g.head_dim)),
        "k": to_bf16(normal(g.rows, g.kv_heads, g.head_dim) / 2),
        "v": to_bf16(normal(g.rows, g.kv_heads, g.head_dim)),
        "q_gain": to_bf16(1 + normal(g.head_dim) / 4),
        "k_gain": to_bf16(1 + normal(g.head_dim) / 4),
        "frequencies": (1e4 ** -(torch.arange(g.rotary_pairs) / max(g.rotary_pairs, 1))).double(),
        "prefix_keys": to_bf16(normal(g.prefix, g.kv_heads, g.head_dim)),
        "prefix_values": to_bf16(normal(g.prefix, g.kv_heads, g.head_dim)),
        "y": None,
        "dy_parts": normal(3, g.rows, g.heads, g.head_dim),
        "dy_nudge": normal(g.rows, g.heads, g.head_dim),
    }


def forward(g, layer, rounding):
    """y [T, H, D]. `rounding` is applied where the kernels round queries and keys to bf16."""
    positions = torch.arange(g.first_position, g.first_position + g.rows).float()
    angles = torch.outer(positions, layer["frequencies"].float()).double()[:, None]

    def prepare(x, gain):
        normed = rounding(torch.nn.functional.rms_norm(x, (g.head_dim,), gain, EPSILON))
        a, b, rest = normed.split([g.rotary_pairs, g.rotary_pairs, g.head_dim - 2 * g.rotary_pairs], -1)
        turned = torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], -1)
        return torch.cat([rounding(turned), rest], -1)

    queries = prepare(layer["q"][:, :, 0], layer["q_gain"])
    keys = torch.cat([layer["prefix_keys"], prepare(layer["k"], layer["k_gain"])])
    values = torch.cat([layer["prefix_values"], layer["v"]])
    visible = torch.ones(g.rows, g.prefix + g.rows, dtype=torch.bool).tril(g.prefix)
    attended = torch.nn.functional.scaled_dot_product_attention(
        *(x.transpose(0, 1) for x in (queries, keys, values)), visible, scale=g.scale, enable_gqa=True
    )
    return attended.transpose(0, 1) * layer["q"][:, :, 1].sigmoid()


def autograd(g, layer, rounding=unrounded):
    """The gradients of the q, k and v projections, end to end."""
    leaves = {name: layer[name].clone().requires_grad_() for name in "qkv"}
    dy = layer["dy_parts"].sum(0) + layer["dy_nudge"]
    gradients = torch.autograd.grad(forward(g, layer | leaves, rounding), list(leaves.values()), dy)
    return torch.cat([gradient.flatten() for gradient in gradients])


def run_chain(build_dir, target, g, data):
    command = [build_dir / "tests/bin/tf-attention-chain", target, *map(str, (*g, g.scale, EPSILON))]
    return subprocess.run(command, input=data, capture_output=True, check=False)


def chain(build_dir, target, g, layer, y):
    data = b"".join(tensor.numpy().tobytes() for tensor in (layer | {"y": y}).values())
    result = run_chain(build_dir, target, g, data)
    assert result.returncode == 0, result.stderr.decode()
    return torch.frombuffer(bytearray(result.stdout), dtype=torch.float64)


def arithmetic_allowance(want, unit):
    """No path through the pass has 512 roundings; each is taken at the size of the largest gradient."""
    return 512 * unit * want.abs().max()


def bf16_allowance(g, layer, want):
    """How far the bf16 rounding points may move each gradient.

    Rounding a value r errs by at most u|r|, which moves a gradient by at most c_r = u|r||d gradient / dr|. The errors
    are independent and centred, so by Hoeffding's inequality their sum passes 7 sqrt(sum c_r^2) with a chance under
    2 exp(-49 / 2) = 5e-11. That root is the gradient's deviation when every r moves by +-u|r| at random, which is
    sampled here. The kept y is rounded too, and enters only the gates' gradient, as a factor.
    """
    generator = torch.Generator().manual_seed(1)

    def shaken(x):
        signs = 2 * torch.randint(2, x.shape, generator=generator) - 1
        return x + BF16_UNIT * signs * x.detach()

    deviation = torch.stack([autograd(g, layer, shaken) - want for _ in range(32)]).square().mean(0).sqrt()
    is_gate = torch.zeros_like(want)
    is_gate[: layer["q"].numel()].view_as(layer["q"])[:, :, 1] = 1
    return 7 * deviation + is_gate * BF16_UNIT * (want.abs() + 7 * deviation) + arithmetic_allowance(want, 2.0**-24)


def shares_of(allowance, got, want, layer):
    """The worst error over its allowance, for each projection; NaN if a gradient is."""
    parts = ((got - want).abs() / allowance).split([layer[name].numel() for name in "qkv"])
    return {name: part.max().item() for name, part in zip("qkv", parts, strict=True)}


@every_geometry
def test_formulas_agree_with_autograd(build_dir, g):
    layer = random_layer(g)
    want = autograd(g, layer)
    got = chain(build_dir, "cpu", g, layer, forward(g, layer, unrounded))
    shares = shares_of(arithmetic_allowance(want, 2.0**-53), got, want, layer)
    assert all(share <= 1 for share in shares.values()), shares


@pytest.mark.gpu
@every_geometry
def test_kernels_agree_with_autograd(build_dir, g):
    layer = random_layer(g)
    want = autograd(g, layer)
    got = chain(build_dir, "cuda", g, layer, to_bf16(forward(g, layer, rounded)))
    shares = shares_of(bf16_allowance(g, layer, want), got, want, layer)
    print("error / allowance:", shares)
    assert all(share <= 1 for share in shares.values()), shares


def test_bf16_allowance_admits_rounding_but_no_mistake():
    g = GEOMETRIES["grouped"]
    layer = random_layer(g)
    want = autograd(g, layer)
    allowance = bf16_allowance(g, layer, want)
    assert max(shares_of(allowance, autograd(g, layer, rounded), want, layer).values()) <= 1

    shorter = {name: layer[name][1:] for name in ("prefix_keys", "prefix_values")}
    dropped_key = autograd(g._replace(prefix=g.prefix - 1), layer | shorter)
    shifted_rows = autograd(g._replace(first_position=g.first_position + 1), layer)
    for mistaken in (dropped_key, shifted_rows, 1.05 * want):
        assert min(shares_of(allowance, mistaken, want, layer).values()) > 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rows": 0}, "at least one row"),
        ({"kv_heads": 4}, "not 6 over 4 KV heads"),
        ({"head_dim": 80}, "multiple of 32 up to 256, not 80"),
        ({"head_dim": 288}, "multiple of 32 up to 256, not 288"),
        ({"rotary_pairs": 49}, "at most 48 rotary pairs, not 49"),
        ({"prefix": 1979}, "at most 2048 keys with the prefix, not 2049"),
    ],
)
def test_a_geometry_out_of_range_is_refused_by_name(build_dir, change, cause):
    result = run_chain(build_dir, "cpu", GEOMETRIES["grouped"]._replace(**change), b"")
    assert result.returncode == 1
    assert cause in result.stderr.decode()
