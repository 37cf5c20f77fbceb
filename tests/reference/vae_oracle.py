"""A VAE as diffusers computes it. Arrays are [height, width, channels]."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution

ZERO_ROWS = 5


class Oracle:
    """In float64 it is the gate's ruler. In bf16 it runs as Idol's own pipeline does.

    Idol's recipes take the weights `rounded` to bf16.
    """

    def __init__(
        self, folder: Path, dtype: torch.dtype = torch.float64, device: str = "cpu", rounded: bool = False
    ) -> None:
        kind = getattr(diffusers, diffusers.AutoencoderKL.load_config(folder)["_class_name"])
        model, loading = kind.from_pretrained(folder, low_cpu_mem_usage=False, output_loading_info=True)
        assert not any(loading.values()), loading
        self.model = torch.nn.Module.to(torch.nn.Module.to(model, device, torch.bfloat16 if rounded else dtype), dtype)
        self.dtype, self.device = dtype, device
        self.stages: dict[str, np.ndarray] = {}  # of the last encoding

        config = model.config
        self.patch = 2 if hasattr(model, "bn") else 1
        if self.patch == 2:
            self.mean = model.bn.running_mean
            self.deviation = torch.sqrt(model.bn.running_var + config.batch_norm_eps)
        elif config.latents_mean:
            self.mean = torch.tensor(config.latents_mean, dtype=dtype, device=device)
            self.deviation = torch.tensor(config.latents_std, dtype=dtype, device=device) / config.scaling_factor
        else:
            self.mean, self.deviation = config.shift_factor or 0, 1 / config.scaling_factor

    def _keep(self, stage: str, _module: Any, _inputs: Any, result: torch.Tensor) -> None:
        self.stages[stage] = _array(result[0].permute(1, 2, 0))

    def _batch(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values).permute(2, 0, 1)[None].to(self.device, self.dtype).contiguous()

    @torch.no_grad()
    def encode(self, pixels: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """With noise, Idol's rows: a sample after five zero rows. Without, the mean alone."""
        picture = self._batch(pixels.astype(np.float32) / np.float32(255))
        encoder = self.model.encoder
        blocks = {f"down.{level}": block for level, block in enumerate(encoder.down_blocks)} | {
            "mid": encoder.mid_block
        }
        with ExitStack() as hooks:
            for stage, block in blocks.items():
                hooks.enter_context(block.register_forward_hook(partial(self._keep, stage)))
            posterior: DiagonalGaussianDistribution = self.model.encode(2 * picture - 1).latent_dist
        self._keep("moments", None, None, posterior.parameters)
        latent = posterior.mean if noise is None else posterior.mean + posterior.std * self._batch(noise)
        patches = torch.nn.functional.pixel_unshuffle(latent, self.patch)[0].flatten(1).T
        rows = _array((patches - self.mean) / self.deviation)
        return rows if noise is None else np.pad(rows, ((ZERO_ROWS, 0), (0, 0)))

    @torch.no_grad()
    def decode(self, rows: np.ndarray, width: int, height: int) -> np.ndarray:
        """Bytes, from rows with or without the zero ones."""
        side = self.patch * 2 ** (len(self.model.config.block_out_channels) - 1)
        grid = rows[-(width // side) * (height // side) :].reshape(height // side, width // side, -1)
        patches = self._batch(grid).permute(0, 2, 3, 1) * self.deviation + self.mean
        latent = torch.nn.functional.pixel_shuffle(patches.permute(0, 3, 1, 2), self.patch)
        picture = self.model.decode(latent.contiguous()).sample[0].permute(1, 2, 0)
        return (255 * (picture / 2 + 0.5).clamp(0, 1)).round().byte().cpu().numpy()


def _array(values: torch.Tensor) -> np.ndarray:
    return values.float().cpu().numpy()
