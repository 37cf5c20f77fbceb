"""transformers' RadioModel with PyTorch's resize in front and, for an Omni checkpoint, the projector behind."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional
from transformers import AttentionInterface, RadioConfig, RadioModel, logging

from reference.radio_layout import PATCH, PIXEL_MEAN, PIXEL_STD

_FINAL_NORM = "vision_projector.vision_final_layernorm"
_QUERIES_AT_ONCE = 512


def pixels(frame: np.ndarray, grid: tuple[int, int], bicubic: bool) -> torch.Tensor:
    """A uint8 [height, width, 3] as normalised float32 [1, 3, lines, columns], for a grid of patches."""
    values = torch.from_numpy(frame).permute(2, 0, 1)[None].float().contiguous()
    size = (PATCH * grid[1], PATCH * grid[0])
    mode = "bicubic" if bicubic else "bilinear"
    resized = functional.interpolate(values, size, mode=mode, antialias=bicubic, align_corners=False)
    return (resized / 255 - torch.tensor(PIXEL_MEAN).view(3, 1, 1)) / torch.tensor(PIXEL_STD).view(3, 1, 1)


def _attention_in_parts(_: Any, query: torch.Tensor, *others: Any, **__: Any) -> tuple[torch.Tensor, None]:
    """In float64 PyTorch holds all scores at once: 23 GB for the largest picture."""
    parts = [functional.scaled_dot_product_attention(part, *others[:2]) for part in query.split(_QUERIES_AT_ONCE, 2)]
    return torch.cat(parts, 2).transpose(1, 2).contiguous(), None


AttentionInterface.register("in_parts", _attention_in_parts)
logging.disable_progress_bar()


def tower_tensors(folder: Path) -> dict[str, torch.Tensor]:
    """By NVIDIA's names, less any `vision_model.`."""
    tensors: dict[str, torch.Tensor] = {}
    for file in folder.glob("*.safetensors"):
        tensors |= {name.removeprefix("vision_model."): values for name, values in load_file(file).items()}
    return {name: values for name, values in tensors.items() if not name.startswith("language_model.")}


class Oracle:
    """`config` takes the place of a legacy config.json, which transformers cannot read."""

    def __init__(self, folder: Path, dtype: torch.dtype, device: str = "cpu", config: Any = None) -> None:
        config = config or json.loads((folder / "config.json").read_text())
        self._tensors = tower_tensors(folder)
        self._dtype, self._device = dtype, device
        weights = {
            re.sub(r"\.ls(\d)\.grandma", r".layer_scale\1.lambda1", name): values
            for name, values in self._tensors.items()
            if not re.search(r"video_embedder|model\.norm|normalizer|^mlp1|^vision_projector", name)
        }
        self.model = RadioModel.from_pretrained(
            None,
            config=RadioConfig(**config.get("vision_config", config)),
            state_dict=weights,
            dtype=dtype,
            attn_implementation="in_parts" if dtype == torch.float64 else "sdpa",
        ).to(device)
        self.model.make_preprocessor_external()
        self._embedder = self.model.embeddings.patch_projection.weight.data

    def align_corners(self) -> None:
        """transformers has only the newer rule for the position table."""
        embeddings = self.model.embeddings
        table = embeddings.position_embedding.unflatten(1, (embeddings.max_rows, -1)).permute(0, 3, 1, 2).float()

        def positions(grid: tuple[int, int], dtype: torch.dtype) -> torch.Tensor:
            stretched = functional.interpolate(table, (max(grid),) * 2, mode="bilinear", align_corners=True)
            return stretched[..., : grid[0], : grid[1]].flatten(2).mT.to(dtype)

        embeddings._interpolate_position_embedding = positions

    @torch.no_grad()
    def embedding(self, frame: np.ndarray, grid: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The summary and the features."""
        output = self.model(pixels(frame, grid, bicubic=False).to(self._device, self._dtype))
        return output.summary[0].double().cpu().numpy(), output.features[0].double().cpu().numpy()

    @torch.no_grad()
    def rows(self, frames: Sequence[np.ndarray], grid: tuple[int, int]) -> np.ndarray:
        """Of an image, or of a tubelet's two frames. `grid` counts patches."""
        video_embedder = "radio_model.model.patch_generator.video_embedder.weight"
        embedder = self._embedder if len(frames) == 1 else self._weight(video_embedder)
        self.model.embeddings.patch_projection.weight.data = embedder
        stacked = torch.cat([pixels(frame, grid, bicubic=True) for frame in frames], dim=1)
        features = self.model(stacked.to(self._device, self._dtype)).features[0]
        width = features.shape[-1]
        if f"{_FINAL_NORM}.weight" in self._tensors:
            gain, bias = self._weight(f"{_FINAL_NORM}.weight"), self._weight(f"{_FINAL_NORM}.bias")
            features = functional.layer_norm(features, (width,), gain, bias, 1e-6)
        joined = features.reshape(grid[1] // 2, 2, grid[0] // 2, 2 * width).transpose(1, 2).reshape(-1, 4 * width)
        normed = functional.rms_norm(joined, (4 * width,), self._weight("mlp1.0.weight"), 1e-5)
        inner = functional.relu(normed @ self._weight("mlp1.1.weight").T).square()
        return (inner @ self._weight("mlp1.3.weight").T).double().cpu().numpy()

    def _weight(self, name: str) -> torch.Tensor:
        return self._tensors[name].to(self._device, self._dtype)


def distance(values: np.ndarray, truth: np.ndarray) -> float:
    """The root mean square of the rows' relative errors."""
    errors = np.linalg.norm(values - truth, axis=-1) / np.linalg.norm(truth, axis=-1)
    return float(np.sqrt(np.mean(errors**2)))
