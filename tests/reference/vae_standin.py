"""Writes VAEs with seeded random weights, in the published files' layouts.

python -m reference.vae_standin FOLDER [--size full|toy] [--layout diffusers|native] [--dtype F32|F16|BF16]
"""

from __future__ import annotations

import argparse
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]
DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
WEIGHTS_FILE = "diffusion_pytorch_model.safetensors"
# On queries and keys. Scores then spread by about 3, so that a few pixels take most of the attention.
SHARPNESS = 1.6


@dataclass(frozen=True)
class Vae:
    widths: tuple[int, ...] = (128, 256, 512, 512)
    decoder_widths: tuple[int, ...] | None = None
    latent_channels: int = 32
    blocks: int = 2
    groups: int = 32
    attention: bool = True
    quant_convs: bool = True
    scaling: tuple[float, float] | None = None  # the shift and the factor of a VAE with no batch norm

    def config(self) -> dict[str, Any]:
        config = {
            "_class_name": "AutoencoderKL" if self.scaling else "AutoencoderKLFlux2",
            "act_fn": "silu",
            "block_out_channels": self.widths,
            "down_block_types": ["DownEncoderBlock2D"] * len(self.widths),
            "up_block_types": ["UpDecoderBlock2D"] * len(self.widths),
            "latent_channels": self.latent_channels,
            "layers_per_block": self.blocks,
            "mid_block_add_attention": self.attention,
            "norm_num_groups": self.groups,
            "use_quant_conv": self.quant_convs,
            "use_post_quant_conv": self.quant_convs,
        }
        if self.decoder_widths:
            config["decoder_block_out_channels"] = self.decoder_widths
        if self.scaling:
            return config | {"shift_factor": self.scaling[0] or None, "scaling_factor": self.scaling[1]}
        return config | {"batch_norm_eps": 1e-4, "patch_size": [2, 2]}


FLUX2 = Vae()
SMALL_DECODER = Vae(decoder_widths=(96, 192, 384, 384))
FLUX1 = Vae(latent_channels=16, quant_convs=False, scaling=(0.1159, 0.3611))
SD = Vae(latent_channels=4, scaling=(0, 0.18215))
SDXL = Vae(latent_channels=4, scaling=(0, 0.13025))


def toy(vae: Vae) -> Vae:
    return replace(vae, widths=(32, 64, 128, 128), decoder_widths=vae.decoder_widths and (32, 32, 96, 96))


TOY = toy(FLUX2)
# So small that a CPU takes 1024x1024 through it in a moment.
SPECK = Vae(widths=(4, 4, 4, 4), blocks=1, groups=1, attention=False)


class _Drawer:
    def __init__(self, vae: Vae, seed: int) -> None:
        self.vae = vae
        self.tensors: Tensors = {}
        self.channels = 0
        self.generator = torch.Generator().manual_seed(seed)

    def uniform(self, name: str, shape: tuple[int, ...], low: float, high: float) -> None:
        self.tensors[name] = torch.empty(shape).uniform_(low, high, generator=self.generator)

    def layer(self, name: str, outputs: int, window: tuple[int, ...] = (3, 3), gain: float = 1) -> None:
        shape = (outputs, self.channels, *window)
        limit = gain * (3 / torch.Size(shape[1:]).numel()) ** 0.5
        self.uniform(f"{name}.weight", shape, -limit, limit)
        self.uniform(f"{name}.bias", (outputs,), -0.2, 0.2)
        self.channels = outputs

    def norm(self, name: str) -> None:
        self.uniform(f"{name}.weight", (self.channels,), 0.5, 1.5)
        self.uniform(f"{name}.bias", (self.channels,), -0.3, 0.3)

    def residual(self, name: str, outputs: int) -> None:
        inputs = self.channels
        for index in (1, 2):
            self.norm(f"{name}.norm{index}")
            self.layer(f"{name}.conv{index}", outputs)
        if inputs != outputs:
            self.channels = inputs
            self.layer(f"{name}.conv_shortcut", outputs, (1, 1))

    def middle(self, side: str) -> None:
        for index in (0, 1):
            self.residual(f"{side}.mid_block.resnets.{index}", self.channels)
        if self.vae.attention:
            self.norm(f"{side}.mid_block.attentions.0.group_norm")
            for name, gain in (("to_q", SHARPNESS), ("to_k", SHARPNESS), ("to_v", 1), ("to_out.0", 1)):
                self.layer(f"{side}.mid_block.attentions.0.{name}", self.channels, (), gain)

    def levels(self, side: str, way: str, widths: tuple[int, ...], blocks: int) -> None:
        for level, width in enumerate(widths):
            for block in range(blocks):
                self.residual(f"{side}.{way}_blocks.{level}.resnets.{block}", width)
            if level + 1 < len(widths):
                self.layer(f"{side}.{way}_blocks.{level}.{way}samplers.0.conv", width)

    def encoder(self) -> None:
        self.channels = 3
        self.layer("encoder.conv_in", self.vae.widths[0])
        self.levels("encoder", "down", self.vae.widths, self.vae.blocks)
        self.middle("encoder")
        self.norm("encoder.conv_norm_out")
        self.layer("encoder.conv_out", 2 * self.vae.latent_channels, gain=2)
        if self.vae.quant_convs:
            self.layer("quant_conv", self.channels, (1, 1))

    def decoder(self) -> None:
        widths = (self.vae.decoder_widths or self.vae.widths)[::-1]
        self.channels = self.vae.latent_channels
        if self.vae.quant_convs:
            self.layer("post_quant_conv", self.channels, (1, 1))
        self.layer("decoder.conv_in", widths[0])
        self.middle("decoder")
        self.levels("decoder", "up", widths, self.vae.blocks + 1)
        self.norm("decoder.conv_norm_out")
        self.layer("decoder.conv_out", 3)

    def batch_norm(self) -> None:
        self.uniform("bn.running_mean", (4 * self.vae.latent_channels,), -0.09, 0.08)
        self.uniform("bn.running_var", (4 * self.vae.latent_channels,), 1.70**2, 1.87**2)
        self.tensors["bn.num_batches_tracked"] = torch.tensor(400_000)


def draw(vae: Vae, seed: int = 0, dtype: str = "F32") -> Tensors:
    """Under diffusers' names."""
    drawer = _Drawer(vae, seed)
    drawer.encoder()
    drawer.decoder()
    if not vae.scaling:
        drawer.batch_norm()
    return {name: t.to(DTYPES[dtype]) if t.is_floating_point() else t for name, t in drawer.tensors.items()}


def _renamed(tensors: Tensors, rules: dict[str, Any]) -> Tensors:
    for pattern, replacement in rules.items():
        tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in tensors.items()}
    return tensors


def _native(vae: Vae, tensors: Tensors) -> Tensors:
    rules = {
        r"up_blocks\.(\d)": lambda found: f"up.{len(vae.widths) - 1 - int(found[1])}",
        r"down_blocks": "down",
        r"mid_block\.resnets\.(\d)": lambda found: f"mid.block_{int(found[1]) + 1}",
        r"mid_block\.attentions\.0": "mid.attn_1",
        r"resnets": "block",
        r"samplers\.0": "sample",
        r"group_norm": "norm",
        r"to_out\.0": "proj_out",
        r"\.to_": ".",
        r"conv_shortcut": "nin_shortcut",
        r"conv_norm_out": "norm_out",
    }
    if not vae.scaling:
        rules |= {r"^quant": "encoder.quant", r"^post_quant": "decoder.post_quant"}
    return {name: t[..., None, None] if t.ndim == 2 else t for name, t in _renamed(tensors, rules).items()}


def write(vae: Vae, tensors: Tensors, folder: Path, layout: str = "diffusers", prefix: str = "") -> Path:
    """Returns what --model takes: the folder, or for the native layout its one file. "legacy" is diffusers' of old."""
    folder.mkdir(parents=True, exist_ok=True)
    if layout == "native":
        save_file(_renamed(_native(vae, tensors), {"^": prefix}), folder / "ae.safetensors")
        return folder / "ae.safetensors"
    if layout == "legacy":
        tensors = _renamed(tensors, {"to_q": "query", "to_k": "key", "to_v": "value", r"to_out\.0": "proj_attn"})
    save_file(tensors, folder / WEIGHTS_FILE, {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(vae.config(), indent=2))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes FLUX.2's VAE with random weights.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=["full", "toy"], default="full")
    parser.add_argument("--layout", choices=["diffusers", "native"], default="diffusers")
    parser.add_argument("--dtype", choices=DTYPES, default="BF16")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    vae = FLUX2 if flags.size == "full" else TOY
    print(write(vae, draw(vae, flags.seed, flags.dtype), flags.folder, flags.layout))


if __name__ == "__main__":
    main()
