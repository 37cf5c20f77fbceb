"""An MTP head in float64, a method for each stage, for one stream. Written for clarity; it keeps no cache."""

import enum
import json
from pathlib import Path

import torch
from torch import Tensor

from reference.decoding import read_weights

ATTENTION, MOE = "mtp.layers.0", "mtp.layers.1"


class Fault(enum.Enum):
    """Plausible mistakes."""

    HIDDEN_BEFORE_EMBEDDING = enum.auto()
    TARGET_ROW_NOT_NORMED = enum.auto()
    OWN_ROW_NOT_NORMED = enum.auto()
    LAST_PAIR_NOT_CACHED = enum.auto()
    SHARED_EXPERT_SCALED = enum.auto()
    BIAS_NOT_IN_CHOICE = enum.auto()


class Mtp:
    def __init__(self, folder: Path, device: str = "cpu", fault: Fault | None = None) -> None:
        self.device = device
        self.fault = fault
        config = json.loads((folder / "config.json").read_text())
        self.config = config.get("llm_config", config)
        weights = read_weights(
            folder, device, prefixes=("mtp.", "backbone.embeddings.", "backbone.norm_f.", "lm_head.")
        )
        self.weights = {name: values.double() for name, values in weights.items()}

    def target_rows(self, x: Tensor) -> Tensor:
        """From the residual after the target's last block."""
        return x if self.fault is Fault.TARGET_ROW_NOT_NORMED else self._rms("backbone.norm_f", x)

    def own_rows(self, x: Tensor) -> Tensor:
        """From the residual after the head's last block."""
        return x if self.fault is Fault.OWN_ROW_NOT_NORMED else self._rms(f"{MOE}.final_layernorm", x)

    def inputs(self, rows: Tensor, following: list[int]) -> Tensor:
        """Pairs each of [rows, hidden] with the token after it."""
        embedded = self.weights["backbone.embeddings.weight"][following]
        halves = [self._rms(f"{ATTENTION}.enorm", embedded), self._rms(f"{ATTENTION}.hnorm", rows)]
        if self.fault is Fault.HIDDEN_BEFORE_EMBEDDING:
            halves.reverse()
        return self._linear(f"{ATTENTION}.eh_proj", torch.cat(halves, 1))

    def attention(self, inputs: Tensor) -> Tensor:
        """What attention adds to the last of all the stream's `inputs`: [1, hidden]."""
        if self.fault is Fault.LAST_PAIR_NOT_CACHED:
            inputs = torch.cat([inputs[:-2], inputs[-1:]])
        u, size = self._rms(f"{ATTENTION}.norm", inputs), self.config["head_dim"]
        q = self._linear(f"{ATTENTION}.mixer.q_proj", u[-1]).view(self.config["num_key_value_heads"], -1, size)
        k, v = (self._linear(f"{ATTENTION}.mixer.{name}_proj", u).view(len(u), -1, size) for name in "kv")
        shares = (torch.einsum("ghd,jgd->ghj", q, k) / size**0.5).softmax(2)
        return self._linear(f"{ATTENTION}.mixer.o_proj", torch.einsum("ghj,jgd->ghd", shares, v).reshape(1, -1))

    def routing(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The router's logits, and the scores whose largest are chosen."""
        logits = self._linear(f"{MOE}.mixer.gate", self._rms(f"{MOE}.norm", x))
        bias = (
            0 if self.fault is Fault.BIAS_NOT_IN_CHOICE else self.weights[f"{MOE}.mixer.gate.e_score_correction_bias"]
        )
        return logits, logits.sigmoid() + bias

    def moe(self, x: Tensor, experts: list[int]) -> Tensor:
        """What the block adds to the row `x`, [1, hidden], with these experts."""
        u, scale = self._rms(f"{MOE}.norm", x), self.config["routed_scaling_factor"]
        chosen = self.routing(x)[0][0, experts].sigmoid()
        shares = scale * chosen / (chosen.sum() + 1e-20)
        latent = self._linear(f"{MOE}.mixer.fc1_latent_proj", u) if self.config["moe_latent_size"] else u
        routed = shares[None] @ torch.cat([self._ffn(f"experts.{expert}", latent) for expert in experts])
        if self.config["moe_latent_size"]:
            routed = self._linear(f"{MOE}.mixer.fc2_latent_proj", routed)
        return routed + self._ffn("shared_experts", u) * (scale if self.fault is Fault.SHARED_EXPERT_SCALED else 1)

    def logits(self, rows: Tensor) -> Tensor:
        return self._linear("lm_head", rows)

    def _ffn(self, expert: str, x: Tensor) -> Tensor:
        inner = self._linear(f"{MOE}.mixer.{expert}.up_proj", x).relu().square()
        return self._linear(f"{MOE}.mixer.{expert}.down_proj", inner)

    def _linear(self, module: str, x: Tensor) -> Tensor:
        return x @ self.weights[f"{module}.weight"].T

    def _rms(self, module: str, x: Tensor) -> Tensor:
        power = x.square().mean(-1, keepdim=True) + self.config["layer_norm_epsilon"]
        return self.weights[f"{module}.weight"] * x / power.sqrt()
