"""Mamba-2's recurrence as matrix products: quadratic inside chunks, with states carried between them."""

import torch
from torch import Tensor

CHUNK = 64


def _decay_between(cumulative: Tensor) -> Tensor:
    """[..., n] running sums of log decays -> [..., n, n]: what is left at i of what entered at j; 0 for j > i."""
    size = cumulative.shape[-1]
    future = torch.ones(size, size, dtype=torch.bool, device=cumulative.device).triu(1)
    return (cumulative[..., :, None] - cumulative[..., None, :]).masked_fill(future, -torch.inf).exp()


def scan(x: Tensor, log_decay: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """y[t] = S[t] c[t], where S[t] = exp(log_decay[t]) S[t-1] + x[t] b[t]^T.

    x and y are [rows, tokens, heads, width], log_decay [rows, tokens, heads], b and c [rows, tokens, groups, state].
    `tokens` is a multiple of CHUNK.
    """
    rows, tokens, heads, width = x.shape
    groups = b.shape[2]
    chunks = (rows, tokens // CHUNK, CHUNK, groups)
    # Axes: r row, c and d chunk, g group, h head in its group, i and j token in its chunk, p width, n state.
    x = x.reshape(*chunks, -1, width).permute(0, 1, 3, 4, 2, 5).contiguous()  # rcghjp
    b = b.reshape(*chunks, -1).transpose(2, 3).contiguous()  # rcgjn
    c = c.reshape(*chunks, -1).transpose(2, 3).contiguous()  # rcgin
    cumulative = log_decay.reshape(*chunks, -1).permute(0, 1, 3, 4, 2).contiguous().cumsum(-1)  # rcghi

    within = (_decay_between(cumulative).to(x.dtype) * (c @ b.mT)[:, :, :, None]) @ x

    until_end = (cumulative[..., -1:] - cumulative).exp().to(x.dtype)
    added = torch.einsum("rcghjp,rcgjn->rcghpn", x * until_end[..., None], b)
    carried = _decay_between(cumulative[..., -1].permute(0, 2, 3, 1).cumsum(-1))  # rghcd, to the end of chunk c
    to_start = torch.nn.functional.pad(carried[..., :-1, :], (0, 0, 1, 0)).to(x.dtype)
    states = torch.einsum("rghcd,rdghpn->rcghpn", to_start, added)
    across = torch.einsum("rcgin,rcghpn->rcghip", c, states)

    y = torch.addcmul(within, across, cumulative.exp().to(x.dtype)[..., None])
    return y.permute(0, 1, 4, 2, 3, 5).reshape(rows, tokens, heads, width)
