"""Writes a stand-in drafter: seeded random weights in the layout of the published LiLiCorr checkpoints.

PYTHONPATH=tests python tests/reference/lilicorr_standin.py KIND DIR
"""

import argparse
import json
from pathlib import Path

import numpy as np

from reference.layout import LOGIT_RMS
from reference.lilicorr_geometry import (
    BLOCK,
    CANDIDATES,
    CONV_GROUP,
    FEATURES,
    KINDS,
    NVFP4_MODULES,
    SLOTS,
    DrafterGeometry,
    config_json,
)
from reference.standin import write_tensors
from reference.tensors import TensorList

SILU_RMS = 0.6  # of a unit normal's SiLU
BIAS_RMS = 0.3


class DrafterLayout(TensorList):
    """Every term is large enough that leaving it out shows, and attention scores have a deviation of 2."""

    def __init__(self, g: DrafterGeometry, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self._drafter = g

        hidden = g.target.hidden
        self._matrix("fc", hidden, len(g.taps) * hidden)
        self._gain("hidden_norm.weight", hidden)
        for index in range(g.layers):
            self._layer(f"layers.{index}")
        self._gain("norm.weight", hidden)
        if g.own_head:
            self._matrix("lm_head", g.target.vocab, hidden, LOGIT_RMS)
        self._nodes()
        for index in range(g.corrector_layers):
            self._corrector_layer(f"lilicorr.layers.{index}")
        self._factors()

    def _layer(self, layer: str) -> None:
        g, rng = self._drafter, self._rng
        hidden, added_rms = g.target.hidden, 0.7 * g.target.embedding_rms
        for norm, conv in (("input_layernorm", "attention_conv"), ("post_attention_layernorm", "mlp_conv")):
            self._gain(f"{layer}.{norm}.weight", hidden)
            taps = [rng.uniform(0.6, 1.2, (2, hidden)), rng.uniform(-0.5, 0.5, (2, hidden))]
            self._given(f"{layer}.{conv}.base_kernel", np.stack(taps, axis=1))
            self._matrix(f"{layer}.{conv}.kernel_projection", 4 * hidden // CONV_GROUP, hidden, 0.2)

        attention = f"{layer}.self_attn"
        for name, heads in (("q", g.heads), ("k", g.kv_heads), ("v", g.kv_heads)):
            self._matrix(f"{attention}.{name}_proj", heads * g.head_dim, hidden)
        self._given(f"{attention}.q_norm.weight", rng.uniform(1, 2.8, g.head_dim))
        self._gain(f"{attention}.k_norm.weight", g.head_dim)
        if g.sink:
            self._given(f"{attention}.attention_sink_bias", rng.uniform(2, 5, g.heads))
        self._matrix(f"{attention}.o_proj", hidden, g.heads * g.head_dim, 2 * added_rms)

        self._matrix(f"{layer}.mlp.gate_proj", g.mlp_width, hidden)
        self._matrix(f"{layer}.mlp.up_proj", g.mlp_width, hidden)
        self._matrix(f"{layer}.mlp.down_proj", hidden, g.mlp_width, added_rms / SILU_RMS)

    def _nodes(self) -> None:
        target, width = self._drafter.target, self._drafter.corrector_width
        self._biased("lilicorr.token_proj", width, target.hidden, 1 / target.embedding_rms)
        self._biased("lilicorr.pass_hidden_proj", width, target.hidden)
        self._gain("lilicorr.feature_norm.weight", FEATURES)
        self._normal("lilicorr.feature_norm.bias", (FEATURES,), BIAS_RMS)
        self._biased("lilicorr.feature_mlp.up_proj", width, FEATURES)
        self._biased("lilicorr.feature_mlp.down_proj", width, width, 1 / SILU_RMS)
        self._normal("lilicorr.slot_embedding", (1, 1, SLOTS, 1, width), 0.5)
        self._normal("lilicorr.rank_embedding", (1, 1, 1, CANDIDATES, width), 0.5)

    def _corrector_layer(self, layer: str) -> None:
        width = self._drafter.corrector_width
        self._gain(f"{layer}.attn_norm.weight", width)
        self._normal(f"{layer}.attn.in_proj_weight", (3 * width, width), 1.3 / width**0.5)
        self._normal(f"{layer}.attn.in_proj_bias", (3 * width,), BIAS_RMS)
        self._biased(f"{layer}.attn.out_proj", width, width)
        self._gain(f"{layer}.mlp_norm.weight", width)
        self._biased(f"{layer}.mlp.up_proj", 2 * width, width)
        self._biased(f"{layer}.mlp.down_proj", width, 2 * width, 1 / SILU_RMS)

    def _factors(self) -> None:
        g, width = self._drafter, self._drafter.corrector_width
        self._normal("lilicorr.relative_slot_bias", (g.corrector_heads, 2 * BLOCK - 1), 1)
        self._given("lilicorr.same_slot_bias", self._rng.uniform(1, 2, g.corrector_heads))
        self._gain("lilicorr.output_norm.weight", width)
        self._biased("lilicorr.context_proj", width, g.target.hidden)
        self._gain("lilicorr.anchor_norm.weight", width)
        self._biased("lilicorr.factor_input_proj", width, 3 * width)
        for head in ("in_head", "out_head", "anchor_out_head"):
            self._biased(f"lilicorr.{head}", width, width, 1 / SILU_RMS)

    def _matrix(self, module: str, rows: int, cols: int, gain: float = 1) -> None:
        self._linear(module, "NVFP4" if module.endswith(NVFP4_MODULES) else "BF16", rows, cols, gain)

    def _biased(self, module: str, rows: int, cols: int, gain: float = 1) -> None:
        self._matrix(module, rows, cols, gain)
        self._normal(f"{module}.bias", (rows,), BIAS_RMS)


def write(kind: str | DrafterGeometry, folder: Path, seed: int = 0, hollow: bool = False) -> Path:
    """Writes a geometry, or the one that KINDS has under that name, and returns `folder`."""
    geometry = KINDS[kind] if isinstance(kind, str) else kind
    rng = np.random.default_rng(seed)
    tensors = DrafterLayout(geometry, rng).tensors()
    folder.mkdir(parents=True, exist_ok=True)
    write_tensors(folder / "model.safetensors", tensors, rng, hollow)
    (folder / "config.json").write_text(json.dumps(config_json(geometry)))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes seeded random weights in a LiLiCorr drafter's layout.")
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        folder = write(arguments.kind, arguments.folder, arguments.seed)
    except OSError as error:
        parser.exit(1, f"cannot write the stand-in to {arguments.folder}: {error}\n")
    print(f"{folder}: {(folder / 'model.safetensors').stat().st_size / 1e9:.3f} GB")


if __name__ == "__main__":
    main()
