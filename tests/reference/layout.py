"""A Nemotron-H checkpoint's tensors: names, shapes, formats, and what each is filled with."""

import math
from dataclasses import replace

import numpy as np

from reference.geometry import PLAIN, Geometry, Pack, Tower
from reference.radio_layout import TowerLayout
from reference.tensors import RELU2_RMS, TensorList
from reference.vocabulary import FIRST_WORD

LOGIT_RMS = 3.0


class Layout(TensorList):
    """`sections` lists the tensors of the embeddings, of each block, of the head, then of any MTP head."""

    def __init__(self, geometry: Geometry, rng: np.random.Generator) -> None:
        pack = geometry.pack if geometry.quantized else PLAIN
        super().__init__(rng, pack.calibrated)
        self._geometry = geometry
        self._pack = pack  # of the block being laid out
        self._mixer_rms = geometry.embedding_rms * geometry.mixer_share

        root = "language_model." if geometry.omni else ""
        hidden = geometry.hidden
        self._normal(f"{root}backbone.embeddings.weight", (geometry.vocab, hidden), geometry.embedding_rms)
        experts = geometry.experts_by_block()
        for index, letter in enumerate(geometry.pattern):
            self.sections.append([])
            block = f"{root}backbone.layers.{index}"
            self._gain(f"{block}.norm.weight", hidden)
            if letter == "M":
                plain = pack.plain_before_attention and geometry.pattern[index + 1 :].startswith("*")
                self._mamba(f"{block}.mixer", "BF16" if plain else pack.mamba)
            elif letter == "*":
                self._attention(f"{block}.mixer")
            elif letter == "E":
                self._moe(f"{block}.mixer", *experts[index])
            else:
                self._mlp(f"{block}.mixer", hidden, geometry.mlp_width, self._mixer_rms)
        self.sections.append([])
        self._gain(f"{root}backbone.norm_f.weight", hidden)
        quiet_rows = FIRST_WORD if geometry.words_only else 0
        self._linear(f"{root}lm_head", pack.head, geometry.vocab, hidden, LOGIT_RMS, quiet_rows)
        if geometry.mtp:
            self._pack = Pack(mlp=pack.mtp_mlp)
            self._mtp(f"{root}mtp.layers")
        if geometry.tower:
            self._tower(geometry.tower)

    def _mtp(self, layers: str) -> None:
        g = self._geometry
        self.sections.append([])
        for norm in ("0.enorm", "0.hnorm", "0.norm", "1.norm", "1.final_layernorm"):
            self._gain(f"{layers}.{norm}.weight", g.hidden)
        self._linear(f"{layers}.0.eh_proj", "BF16", g.hidden, 2 * g.hidden, g.embedding_rms)
        self._attention(f"{layers}.0.mixer")
        self._moe(f"{layers}.1.mixer", *g.experts[-1])

    def _mamba(self, mixer: str, stored: str) -> None:
        g, rng = self._geometry, self._rng
        inner = g.mamba_heads * g.mamba_head_dim
        conv_width = inner + 2 * g.mamba_groups * g.state_size
        self._linear(f"{mixer}.in_proj", stored, inner + conv_width + g.mamba_heads, g.hidden, 1)
        self._normal(f"{mixer}.conv1d.weight", (conv_width, 1, g.conv_kernel), g.conv_kernel**-0.5)
        self._given(f"{mixer}.conv1d.bias", rng.uniform(-0.3, 0.5, conv_width))
        # Heads run from slow (steps far below 0.001, memory of many thousand tokens) to fast.
        pace = rng.permutation(np.linspace(0, 1, g.mamba_heads))
        self._given(f"{mixer}.dt_bias", -11 + 10 * pace)
        self._given(f"{mixer}.A_log", -1.5 + 4 * pace + rng.uniform(-0.7, 0.7, g.mamba_heads))
        self._given(f"{mixer}.D", rng.uniform(-1.5, 3, g.mamba_heads))
        self._gain(f"{mixer}.norm.weight", inner)
        self._linear(f"{mixer}.out_proj", stored, g.hidden, inner, self._mixer_rms)

    def _attention(self, mixer: str) -> None:
        """Scores have a deviation of 2, so a query singles out a few keys and the output does not average away."""
        g, stored = self._geometry, self._pack.attention
        self._linear(f"{mixer}.q_proj", stored, g.heads * g.head_dim, g.hidden, 2)
        self._linear(f"{mixer}.k_proj", stored, g.kv_heads * g.head_dim, g.hidden, 1)
        self._linear(f"{mixer}.v_proj", stored, g.kv_heads * g.head_dim, g.hidden, 1)
        self._linear(f"{mixer}.o_proj", stored, g.hidden, g.heads * g.head_dim, 1.5 * self._mixer_rms)
        if self._calibrated:
            self._scale(f"{mixer}.k_proj.k_scale", 0.03)
            self._scale(f"{mixer}.v_proj.v_scale", 0.03)

    def _moe(self, mixer: str, count: int, width: int) -> None:
        g = self._geometry
        self._linear(f"{mixer}.gate", self._pack.router, count, g.hidden, 1)
        biases = self._rng.uniform(4.5, 48) + self._rng.uniform(0, g.bias_spread, count)
        self._given(f"{mixer}.gate.e_score_correction_bias", biases, "F32")
        branch_rms = self._mixer_rms / math.sqrt(2)
        routed_gain = branch_rms * math.sqrt(g.top_k) / g.routed_scale
        if g.latent:
            self._linear(f"{mixer}.fc1_latent_proj", self._pack.latent, g.latent, g.hidden, 1)
            self._linear(f"{mixer}.fc2_latent_proj", self._pack.latent, g.hidden, g.latent, routed_gain)
        for expert in range(count):
            self._mlp(f"{mixer}.experts.{expert}", g.latent or g.hidden, width, 1 if g.latent else routed_gain)
        self._mlp(f"{mixer}.shared_experts", g.hidden, g.shared_width, branch_rms)

    def _mlp(self, module: str, outer: int, width: int, gain: float) -> None:
        self._linear(f"{module}.up_proj", self._pack.mlp, width, outer, 1)
        self._linear(f"{module}.down_proj", self._pack.mlp, outer, width, gain / RELU2_RMS)

    def _tower(self, tower: Tower) -> None:
        g = self._geometry
        layout = TowerLayout(tower, self._rng, "vision_model.")
        layout.add_projector(g.hidden, g.embedding_rms, g.mtp)
        # One thread writes a shard, so the tower is dealt out over all of them rather than making one slow.
        for tensor in layout.tensors():
            self.sections[self._rng.integers(len(self.sections))].append(replace(tensor, parameters=0))
