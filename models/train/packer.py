"""Turns a network's parameters into a checkpoint's tensors, and back."""

from collections.abc import Callable, Iterator
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from models.train.quantize import ENCODERS, Encoded

SIGHT = ("vision_model.", "mlp1.")  # these lie beside the language model, not under its prefix


def _checkpoint_views(network: nn.Module) -> Iterator[tuple[str, str, Tensor]]:
    """Each of the checkpoint's weights: the network's name for it, the checkpoint's, and a view of its values."""
    for name, values in network.state_dict().items():
        if ".experts." in name:
            module, direction = name.rsplit(".", 1)
            yield from ((name, f"{module}.{expert}.{direction}.weight", one) for expert, one in enumerate(values))
        else:
            yield name, name, values


class Packer:
    def __init__(self, network: nn.Module, format_of: Callable[[str], str]) -> None:
        self.network = network
        self._format_of = format_of
        self._rounded: dict[str, Encoded] = {}

    def round(self, stored: str) -> set[str]:
        """Rounds the weights of that format in place, as they will be saved. Returns the parameters' names."""
        parameters = set()
        for parameter, name, values in _checkpoint_views(self.network):
            if self._format_of(name) == stored:
                self._rounded[name] = ENCODERS[stored](values)
                values.copy_(self._rounded[name].values)
                parameters.add(parameter)
        return parameters

    def write(self, path: Path, prefix: str = "") -> tuple[dict[str, Tensor], dict[str, str]]:
        """Returns the file's tensors, and each quantized module's format."""
        tensors: dict[str, Tensor] = {}
        formats: dict[str, str] = {}
        for _, name, values in _checkpoint_views(self.network):
            stored = self._format_of(name)
            if stored in ENCODERS:
                module = prefix + name.removesuffix(".weight")
                encoded = self._rounded.get(name) or ENCODERS[stored](values)
                tensors |= {f"{module}.{end}": tensor for end, tensor in encoded.tensors.items()}
                formats[module] = stored
            else:
                tensors[name if name.startswith(SIGHT) else prefix + name] = (
                    values if stored == "F32" else values.bfloat16()
                )
        on_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(safetensors.torch.save(on_cpu, {"format": "pt"}))
        return on_cpu, formats


@torch.no_grad()
def unpack(weights: dict[str, Tensor], network: nn.Module) -> None:
    for _, name, values in _checkpoint_views(network):
        # A model that cannot see yet keeps the tower it was made with.
        if name in weights or not name.startswith(SIGHT):
            values.copy_(weights[name])
