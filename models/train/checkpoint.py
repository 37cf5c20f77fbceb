"""Writes the network in the layout of Bolt's 24GB pack, and reads it back."""

import json
from collections.abc import Iterator
from pathlib import Path

import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import Tensor

from models.train.network import DEMO, Network
from models.train.quantize import ENCODERS, Encoded
from reference.configs import json_files
from reference.decoding import read_weights
from reference.standin import CHAT_TEMPLATE

PREFIX = "language_model."
SHARD = "model-00001-of-00001.safetensors"
# The model has one right reply to a prompt; these settings cut off the rest of its distribution.
SAMPLING = {"temperature": 0.6, "top_p": 0.8}


def _format_of(name: str) -> str:
    """As in Bolt, except for the shared experts: they hold much of this small model, and keep 8 bits."""
    if ".experts." in name:
        return "IQ2_XXS"
    if name.endswith((".in_proj.weight", ".out_proj.weight")):
        return "NVFP4"
    if name.endswith(("_proj.weight", "lm_head.weight")):
        return "Q8_0"
    return "F32" if name.endswith("e_score_correction_bias") else "BF16"


def _checkpoint_views(network: Network) -> Iterator[tuple[str, str, Tensor]]:
    """Each of the checkpoint's weights: the network's name for it, the checkpoint's, and a view of its values."""
    for name, values in network.state_dict().items():
        if ".experts." in name:
            module, direction = name.rsplit(".", 1)
            yield from ((name, f"{module}.{expert}.{direction}.weight", one) for expert, one in enumerate(values))
        else:
            yield name, name, values


class Packer:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._rounded: dict[str, Encoded] = {}

    def round(self, stored: str) -> set[str]:
        """Rounds the weights of that format in place, as they will be saved. Returns the parameters' names."""
        parameters = set()
        for parameter, name, values in _checkpoint_views(self._network):
            if _format_of(name) == stored:
                self._rounded[name] = ENCODERS[stored](values)
                values.copy_(self._rounded[name].values)
                parameters.add(parameter)
        return parameters

    def save(self, folder: Path, tokenizer: Tokenizer) -> None:
        tensors: dict[str, Tensor] = {}
        formats: dict[str, str] = {}
        for _, name, values in _checkpoint_views(self._network):
            stored = _format_of(name)
            if stored in ENCODERS:
                module = PREFIX + name.removesuffix(".weight")
                encoded = self._rounded.get(name) or ENCODERS[stored](values)
                tensors |= {f"{module}.{end}": tensor for end, tensor in encoded.tensors.items()}
                formats[module] = stored
            else:
                tensors[PREFIX + name] = values if stored == "F32" else values.bfloat16()

        files = json_files(DEMO, formats)
        files["generation_config.json"] |= SAMPLING
        files["tokenizer.json"] = json.loads(tokenizer.to_str())
        files["model.safetensors.index.json"] = {
            "metadata": {"total_size": sum(tensor.nbytes for tensor in tensors.values())},
            "weight_map": dict.fromkeys(tensors, SHARD),
        }
        folder.mkdir(parents=True, exist_ok=True)
        on_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        (folder / SHARD).write_bytes(safetensors.torch.save(on_cpu, {"format": "pt"}))
        (folder / CHAT_TEMPLATE.name).write_bytes(CHAT_TEMPLATE.read_bytes())
        for name, content in files.items():
            text = json.dumps(content, ensure_ascii=False, indent=None if name == "tokenizer.json" else 2)
            (folder / name).write_text(text + "\n", encoding="utf-8")


def load(folder: Path) -> Network:
    """On the CPU, with the weights as the files hold them."""
    weights = read_weights(folder, "cpu")
    network = Network().eval()
    with torch.no_grad():
        for _, name, values in _checkpoint_views(network):
            values.copy_(weights[name])
    return network
