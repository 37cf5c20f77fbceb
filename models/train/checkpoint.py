"""Writes the networks in the layouts of the published checkpoints, and reads them back."""

import json
from pathlib import Path

from tokenizers import Tokenizer

from models.train.lilicorr import Drafter
from models.train.network import DEMO, Network
from models.train.packer import Packer, unpack
from reference.configs import json_files
from reference.decoding import read_weights
from reference.geometry import Geometry
from reference.lilicorr_geometry import NVFP4_MODULES, DrafterGeometry, config_json
from reference.standin import CHAT_TEMPLATE

PREFIX = "language_model."
SHARD = "model-00001-of-00001.safetensors"
# The model has one right reply to a prompt; these settings cut off the rest of its distribution.
SAMPLING = {"temperature": 0.6, "top_p": 0.8}


def bolt_format(name: str) -> str:
    """As in Bolt, except for the shared experts: they hold much of this small model, and keep 8 bits."""
    if ".experts." in name:
        return "IQ2_XXS"
    if name.endswith((".in_proj.weight", ".out_proj.weight")):
        return "NVFP4"
    if name.endswith(("_proj.weight", "lm_head.weight")):
        return "Q8_0"
    return "F32" if name.endswith("e_score_correction_bias") else "BF16"


def super_format(name: str) -> str:
    if "experts." in name:
        return "NVFP4"
    if name.endswith(("_proj.weight", "lm_head.weight")) and "latent" not in name and not name.startswith("mtp."):
        return "FP8"
    return "F32" if name.endswith("e_score_correction_bias") else "BF16"


def drafter_format(name: str) -> str:
    return "NVFP4" if name.removesuffix(".weight").endswith(NVFP4_MODULES) else "BF16"


def save(packer: Packer, geometry: Geometry, tokenizer: Tokenizer, folder: Path) -> None:
    tensors, formats = packer.write(folder / SHARD, PREFIX)
    files = json_files(geometry, formats)
    files["generation_config.json"] |= SAMPLING
    files["tokenizer.json"] = json.loads(tokenizer.to_str())
    files["model.safetensors.index.json"] = {
        "metadata": {"total_size": sum(tensor.nbytes for tensor in tensors.values())},
        "weight_map": dict.fromkeys(tensors, SHARD),
    }
    (folder / CHAT_TEMPLATE.name).write_bytes(CHAT_TEMPLATE.read_bytes())
    for name, content in files.items():
        text = json.dumps(content, ensure_ascii=False, indent=None if name == "tokenizer.json" else 2)
        (folder / name).write_text(text + "\n", encoding="utf-8")


def load(folder: Path, geometry: Geometry = DEMO) -> Network:
    """On the CPU, with the weights as the files hold them."""
    network = Network(geometry).eval()
    unpack(read_weights(folder, "cpu", prefixes=("",)), network)
    return network


def save_drafter(packer: Packer, geometry: DrafterGeometry, folder: Path) -> None:
    packer.write(folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config_json(geometry), indent=2) + "\n")


def load_drafter(folder: Path, geometry: DrafterGeometry) -> Drafter:
    drafter = Drafter(geometry).eval()
    unpack(read_weights(folder, "cpu", prefixes=("",)), drafter)
    return drafter
