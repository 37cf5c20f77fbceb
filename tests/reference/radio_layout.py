"""The tensors of a RADIO tower, and of the projector that joins it to a language model."""

import math

import numpy as np

from reference.geometry import Tower
from reference.pools import Stretch
from reference.tensors import RELU2_RMS, TensorList

PIXEL_MEAN = [0.48145466, 0.4578275, 0.40821073]
PIXEL_STD = [0.26862954, 0.26130258, 0.27577711]
PATCH = 16


class TowerLayout(TensorList):
    """Scores have a deviation near 2 and positions count for half a patch, so that a fault in either shows."""

    def __init__(self, tower: Tower, rng: np.random.Generator, root: str = "") -> None:
        super().__init__(rng)
        self._tower = tower
        self._root = root
        model, hidden = f"{root}radio_model.model", tower.hidden
        self._linear(f"{model}.patch_generator.embedder", tower.stored, hidden, 3 * PATCH**2, 1)
        self._values(f"{model}.patch_generator.pos_embed", (1, (tower.max_image // PATCH) ** 2, hidden), 0.5)
        self._values(f"{model}.patch_generator.cls_token.token", (tower.class_rows + tower.registers, hidden), 1)
        for index in range(tower.layers):
            self._block(f"{model}.blocks.{index}")
        conditioner = f"{root}radio_model.input_conditioner"
        self._given(f"{conditioner}.norm_mean", np.reshape(PIXEL_MEAN, (3, 1, 1)), "F32")
        self._given(f"{conditioner}.norm_std", np.reshape(PIXEL_STD, (3, 1, 1)), "F32")
        rows = np.array(tower.summary_rows, dtype=np.int64)
        self._add(f"{root or 'radio_model.'}summary_idxs", "I64", rows.shape, rows)

    def add_projector(self, row_width: int, row_rms: float, final_norm: bool) -> None:
        """With the video embedder, which only an Omni checkpoint has."""
        hidden, width = self._tower.hidden, self._tower.projector
        self._linear(f"{self._root}radio_model.model.patch_generator.video_embedder", "BF16", hidden, 6 * PATCH**2, 1)
        if final_norm:
            self._norm("vision_projector.vision_final_layernorm")
        self._gain("mlp1.0.weight", 4 * hidden)
        self._linear("mlp1.1", "BF16", width, 4 * hidden, 1)
        self._linear("mlp1.3", "BF16", row_width, width, row_rms / RELU2_RMS)

    def _block(self, block: str) -> None:
        tower, hidden = self._tower, self._tower.hidden
        self._norm(f"{block}.norm1")
        self._norm(f"{block}.norm2")
        linears = {
            "attn.qkv": (3 * hidden, hidden, 1.3),
            "attn.proj": (hidden, hidden, 0.4),
            "mlp.fc1": (tower.mlp_width, hidden, 1),
            "mlp.fc2": (hidden, tower.mlp_width, 0.6),
        }
        for name, (rows, cols, gain) in linears.items():
            self._linear(f"{block}.{name}", tower.stored, rows, cols, gain)
            self._given(f"{block}.{name}.bias", self._rng.normal(0, 0.1, rows), tower.stored)
        for name in tower.layer_scales:
            self._given(f"{block}.{name}", self._rng.uniform(0.3, 1.5, hidden), tower.stored)

    def _norm(self, module: str) -> None:
        self._given(f"{module}.weight", self._rng.uniform(0.5, 1.4, self._tower.hidden), self._tower.stored)
        self._given(f"{module}.bias", self._rng.normal(0, 0.1, self._tower.hidden), self._tower.stored)

    def _values(self, name: str, shape: tuple[int, ...], rms: float) -> None:
        self._add(name, self._tower.stored, shape, Stretch(self._tower.stored, rms, math.prod(shape)))
