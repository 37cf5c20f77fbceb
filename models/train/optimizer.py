"""Muon for the blocks' matrices and Adam for the rest.

Rates are tensors on the device, so a captured step follows the schedule and a parameter can be frozen under it.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.train.packer import SIGHT

MUON_RATE = 0.01
MUON_MOMENTUM = 0.93
MUON_DECAY = 0.1
ADAM_BETAS = (0.9, 0.99)  # without bias correction, which the warm-up stands in for
# By the end of a parameter's name; the first match counts.
ADAM_RATES = {
    "embeddings.weight": 0.03,
    "norm_f.weight": 0.001,
    "final_layernorm.weight": 0.001,
    "gate.weight": 0.001,
    "norm.weight": 0.003,
    "": 0.01,
}


def _takes_muon(name: str) -> bool:
    if name.startswith(SIGHT):
        return name.endswith(".weight") and "norm" not in name and name != "mlp1.0.weight"
    return ("_proj" in name or "_head" in name or name == "fc.weight") and not name.endswith("bias")


def _peak_rate(name: str) -> float:
    return MUON_RATE if _takes_muon(name) else next(rate for end, rate in ADAM_RATES.items() if name.endswith(end))


def _wide(matrices: Tensor) -> Tensor:
    """A view [count, rows, cols] with rows <= cols."""
    matrices = matrices.view(-1, *matrices.shape[-2:])
    return matrices.mT if matrices.shape[1] > matrices.shape[2] else matrices


def _orthogonalized(x: Tensor) -> Tensor:
    """Brings each matrix's singular values near 1, by Muon's quintic Newton-Schulz iteration."""
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


class Optimizer:
    def __init__(self, network: nn.Module) -> None:
        named = dict(network.named_parameters())
        self._names = list(named)
        self.parameters = list(named.values())
        self._peak_rates = torch.tensor([_peak_rate(name) for name in named], device=self.parameters[0].device)
        self._rates = torch.zeros_like(self._peak_rates)
        self._means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._squares: dict[int, Tensor] = {}
        self._muon_groups: dict[torch.Size, list[int]] = defaultdict(list)
        for index, (name, parameter) in enumerate(named.items()):
            if _takes_muon(name):
                self._muon_groups[_wide(parameter.detach()).shape[1:]].append(index)
            else:
                self._squares[index] = torch.zeros_like(parameter)

    def set_rate(self, share_of_peak: float) -> None:
        torch.mul(self._peak_rates, share_of_peak, out=self._rates)

    def freeze(self, name: str) -> None:
        """Takes effect with the next set_rate."""
        self._peak_rates[self._names.index(name)] = 0

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        norm = nn.utils.get_total_norm(gradients)
        gradients = [(gradient / norm.clamp(min=1)).contiguous() for gradient in gradients]
        for index in self._squares:
            self._adam(index, gradients[index])
        for group in self._muon_groups.values():
            self._muon(group, gradients)

    def _adam(self, index: int, gradient: Tensor) -> None:
        mean = self._means[index].lerp_(gradient, 1 - ADAM_BETAS[0])
        square = self._squares[index].lerp_(gradient * gradient, 1 - ADAM_BETAS[1])
        self.parameters[index].addcmul_(mean / (square.sqrt() + 1e-10), self._rates[index], value=-1)

    def _muon(self, group: list[int], gradients: Sequence[Tensor]) -> None:
        directions = []
        for index in group:
            mean = self._means[index].lerp_(gradients[index], 1 - MUON_MOMENTUM)
            directions.append(_wide(gradients[index].lerp(mean, MUON_MOMENTUM)))
        updates = _orthogonalized(torch.cat(directions)).float().split([len(part) for part in directions])
        for index, update in zip(group, updates, strict=True):
            rows, cols = self.parameters[index].shape[-2:]
            weights = _wide(self.parameters[index].detach())
            change = (MUON_DECAY * weights).add_(update, alpha=max(1, rows / cols) ** 0.5)
            weights.addcmul_(change, self._rates[index], value=-1)
