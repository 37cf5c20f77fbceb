"""transformers' own Nemotron-H and Llama in float32, opened up so that each block can be run alone."""

import copy
import enum
import functools
import json
import math
from pathlib import Path
from typing import Any, Protocol

import torch
from transformers import AutoModelForCausalLM, NemotronHConfig, NemotronHForCausalLM
from transformers.models.nemotron_h.modeling_nemotron_h import NemotronHBlock

from reference.decoding import read_weights
from reference.geometry import BLOCK_TYPES

torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False


class Oracle(Protocol):
    """Tensors are [rows, ...], on `device`, for one stream from its first token."""

    device: str
    kinds: list[str]  # of each block: mamba, attention, moe, mlp or gated_mlp
    model: Any

    def block(self, index: int, residual: torch.Tensor, experts: torch.Tensor | None = None) -> torch.Tensor:
        """The residual after the block. An MoE block runs `experts` [rows, top_k], if given, whatever it would pick."""

    def head(self, residual: torch.Tensor) -> torch.Tensor: ...


class Fault(enum.Enum):
    """Mistakes that a comparison must be able to see."""

    NORM_BEFORE_GATE = enum.auto()
    NIBBLES_SWAPPED = enum.auto()
    DT_CLAMPED = enum.auto()


class BoltOracle:
    """Any Nemotron-H: Bolt, Super and the smaller ones."""

    def __init__(self, folder: Path, device: str = "cpu", fault: Fault | None = None) -> None:
        config = json.loads((folder / "config.json").read_text())
        config = config.get("llm_config", config)
        self.device = device
        self.kinds: list[str] = config.get("layers_block_type") or [
            BLOCK_TYPES[letter] for letter in config["hybrid_override_pattern"]
        ]
        self.model = _empty_nemotron(config)
        weights = read_weights(folder, device, swap_nibbles=fault is Fault.NIBBLES_SWAPPED)
        self.model.load_state_dict(_as_transformers_state(weights), assign=True)
        self.model.eval().requires_grad_(False)
        self._layers = self.model.model.layers
        for kind, layer in zip(self.kinds, self._layers, strict=True):
            if kind == "mamba" and fault is not Fault.DT_CLAMPED:
                # transformers floors the step at time_step_min, which the model uses only for initialisation.
                layer.mixer.time_step_limit = (0.0, math.inf)
            if kind == "mamba" and fault is Fault.NORM_BEFORE_GATE:
                layer.mixer.norm.forward = functools.partial(_norm_then_gate, layer.mixer.norm.forward)

    def block(self, index: int, residual: torch.Tensor, experts: torch.Tensor | None = None) -> torch.Tensor:
        layer = self._layers[index]
        if experts is None:
            mask = _causal_mask(residual) if self.kinds[index] == "attention" else None
            return layer(residual[None], attention_mask=mask)[0]
        # The bias moves the choice and not the weights, so a large one for each row forces the choice.
        router = layer.mixer.gate
        bias = router.e_score_correction_bias
        router.e_score_correction_bias = bias.new_zeros(len(residual), len(bias)).scatter(1, experts.long(), 8.0)
        try:
            return layer(residual[None])[0]
        finally:
            router.e_score_correction_bias = bias

    def head(self, residual: torch.Tensor) -> torch.Tensor:
        return self.model.lm_head(self.model.model.norm_f(residual))


class LlamaOracle:
    """Mistral too. Each layer is two blocks."""

    def __init__(self, folder: Path) -> None:
        self.device = "cpu"
        self.model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
        self.model.requires_grad_(False)
        self.kinds = ["attention", "gated_mlp"] * len(self.model.model.layers)

    def block(self, index: int, residual: torch.Tensor, experts: torch.Tensor | None = None) -> torch.Tensor:
        layer = self.model.model.layers[index // 2]
        if self.kinds[index] == "gated_mlp":
            return residual + layer.mlp(layer.post_attention_layernorm(residual))
        angles = self.model.model.rotary_emb(residual, torch.arange(len(residual))[None])
        mask = _causal_mask(residual)
        if window := getattr(self.model.config, "sliding_window", None):
            mask += torch.full_like(mask, -math.inf).tril(-window)
        return residual + layer.self_attn(layer.input_layernorm(residual)[None], angles, mask)[0][0]

    def head(self, residual: torch.Tensor) -> torch.Tensor:
        return self.model.lm_head(self.model.model.norm(residual))


def _empty_nemotron(config: dict[str, Any]) -> Any:
    """transformers has one expert count for a whole model, so each MoE block is built from a config of its own."""
    not_for_transformers = {"model_type", "dtype", "block_configs", "time_step_limit", "num_local_experts"}
    settings = {key: value for key, value in config.items() if key not in not_for_transformers}
    # The chunked scan subtracts running sums of log decays; short chunks keep the digits that this cancels.
    shared = NemotronHConfig(**settings | {"chunk_size": 16})
    shared._attn_implementation = "eager"
    shared._experts_implementation = "eager"
    with torch.device("meta"):
        model = NemotronHForCausalLM(shared)
        for index, block in enumerate(config.get("block_configs", ())):
            if block["block_type"] == "moe":
                own = copy.copy(shared)
                own.update(block)
                model.model.layers[index] = NemotronHBlock(own, index)
    return model


def _as_transformers_state(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Renames the backbone, and stacks each layer's experts."""
    state = {}
    stacks: dict[str, dict[int, torch.Tensor]] = {}
    while weights:
        name, values = weights.popitem()
        name = name.replace("backbone.", "model.")
        if ".experts." in name:
            module, expert, direction, _ = name.rsplit(".", 3)
            stacks.setdefault(f"{module}.{direction}", {})[int(expert)] = values
        else:
            state[name] = values
    while stacks:
        name, experts = stacks.popitem()
        state[name] = torch.stack([experts[expert] for expert in range(len(experts))])
    return state


def _causal_mask(rows: torch.Tensor) -> torch.Tensor:
    return rows.new_full((len(rows), len(rows)), -math.inf).triu(1)


def _norm_then_gate(norm: Any, values: torch.Tensor, gate: torch.Tensor) -> torch.Tensor:
    return norm(values) * torch.nn.functional.silu(gate)
