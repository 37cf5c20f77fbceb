"""Small transformers of any family, which the transformers library both saves and runs."""

import contextlib
import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from reference.bounds import Bounds
from reference.parity import Finding, least_gap
from reference.probe import Trace

VOCAB = 1499


def _model_class(config: Any) -> Any:
    return AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM


def random_toy(config: Any, factors: dict[str, float]) -> Any:
    """Scaled as the bounds assume, and then by `factors`, whose keys are the ends of tensors' names."""
    torch.manual_seed(0)
    model = _model_class(config).from_config(config).requires_grad_(False)
    for name, weights in model.named_parameters():
        kind = type(model.get_submodule(name.rpartition(".")[0])).__name__
        factor = math.prod(value for end, value in factors.items() if name.endswith(end))
        if name.endswith("bias"):
            weights.normal_(std=factor / 4)
        elif "Norm" in kind:
            # A fresh norm's gain is 1, however it is stored.
            weights += torch.empty_like(weights).uniform_(0.5, 1.4) * factor - 1
        elif "Embedding" in kind:
            weights.normal_(std=factor)
        else:
            weights.normal_(std=factor * weights.shape[0 if kind == "Conv1D" else -1] ** -0.5)
    return model


def save_toy(folder: Path, config: Any, factors: dict[str, float]) -> None:
    random_toy(config, factors).bfloat16().save_pretrained(folder)


def load_toy(folder: Path) -> Any:
    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    model_class = _model_class(AutoConfig.from_pretrained(folder))
    return model_class.from_pretrained(folder, dtype=torch.float32, **eager).requires_grad_(False)


class ToyOracle:
    """Each layer is two blocks. One is run alone by giving its layer an input and zeroing the other's output, so the
    masks, the norms and the way into the residual are all the library's own. Experts are those that `trace` chose."""

    def __init__(self, folder: Path, trace: Trace) -> None:
        self._whole = load_toy(folder)
        self._trace = trace
        body = getattr(self._whole.base_model, "language_model", self._whole.base_model)
        gpt2 = self._whole.config.model_type == "gpt2"
        self._layers, self._norm = (body.h, body.ln_f) if gpt2 else (body.layers, body.norm)
        self._mixers, self.kinds = [], []
        for layer in self._layers:
            name = next(name for name in ("attn", "self_attn", "linear_attn") if hasattr(layer, name))
            self._mixers += [getattr(layer, name), layer.mlp]
            self.kinds.append("delta_net" if name == "linear_attn" else "attention")
            self.kinds.append("mlp" if gpt2 else "gated_moe" if hasattr(layer.mlp, "experts") else "gated_mlp")
        self.device = "cpu"
        self.model = SimpleNamespace(parameters=body.parameters, get_input_embeddings=lambda: self._embed)

    def block(self, index: int, residual: torch.Tensor, experts: torch.Tensor | None = None) -> torch.Tensor:
        def silence(_module: Any, _inputs: Any, output: Any) -> Any:
            return (0 * output[0], *output[1:]) if isinstance(output, tuple) else 0 * output

        with self._mixers[index ^ 1].register_forward_hook(silence), self._as_traced(index):
            return self._run(self._layers[index // 2], residual, self._layers[index // 2])

    def head(self, residual: torch.Tensor) -> torch.Tensor:
        return self._run(self._norm, residual, self._whole)

    def logits(self, tokens: list[int]) -> torch.Tensor:
        return self._whole(torch.tensor([tokens]), use_cache=False).logits[0]

    def compare_routing(self, target: str) -> list[Finding]:
        bounds = Bounds(target, self._whole.config.get_text_config().hidden_size)
        findings = []
        for index, chosen in self._trace.experts.items():
            layer = self._layers[index // 2]
            logits = layer.mlp.gate(layer.post_attention_layernorm(torch.tensor(self._trace.outputs[index - 1])))[0]
            gaps = least_gap(logits, torch.tensor(chosen).long(), 1, 1)
            # A softmax keeps the logits' order, so they are the scores, without the sigmoid's slope of a quarter.
            bound = bounds.near_tie(4 * float(logits.square().mean().sqrt()), float(logits.abs().max()))
            findings.append(Finding(f"block {index} routing", int(gaps.argmax()), max(float(gaps.max()), 0), bound))
        return findings

    def _embed(self, tokens: torch.Tensor) -> torch.Tensor:
        return self._whole(tokens[None], use_cache=False, output_hidden_states=True).hidden_states[0][0]

    def _as_traced(self, index: int) -> contextlib.AbstractContextManager[Any]:
        if index not in self._trace.experts:
            return contextlib.nullcontext()
        chosen = torch.tensor(self._trace.experts[index]).long()
        return mock.patch("torch.topk", lambda scores, *_, **__: (scores.gather(1, chosen), chosen))

    def _run(self, first: Any, rows: torch.Tensor, last: Any) -> torch.Tensor:
        """What the module `last` gives when `first` is given `rows`."""
        outputs: list[Any] = []
        with (
            first.register_forward_pre_hook(lambda _module, inputs: (rows[None], *inputs[1:])),
            last.register_forward_hook(lambda _module, _inputs, output: outputs.append(output)),
        ):
            self._whole(torch.zeros(1, len(rows), dtype=torch.long), use_cache=False)
        return (outputs[0].logits if last is self._whole else outputs[0])[0]
