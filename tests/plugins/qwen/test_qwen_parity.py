"""Toy Qwens, as safetensors and as GGUF, block by block against transformers. `pytest -s` prints each error."""

import numpy as np
import pytest

from reference import qwen_toys, standin
from reference.drafter_parity import MtpComparison
from reference.llama_cpp import LlamaCpp, UnavailableError
from reference.parity import assert_within_bounds, compare
from reference.probe import Trace, mixed_script
from reference.proposals import drafting_script
from reference.toys import VOCAB, ToyOracle

MOE = "qwen3.5-moe"


def findings_of(build_dir, model, folder, target):
    script, stream = mixed_script(VOCAB)
    trace = script.run(build_dir, model, target, trace=True).trace(stream)
    oracle = ToyOracle(folder, trace)
    return compare(trace, oracle, target) + oracle.compare_routing(target)


@pytest.mark.parametrize("kind", qwen_toys.KINDS)
def test_safetensors_match_transformers(build_dir, toy_qwen, kind, target):
    assert_within_bounds(findings_of(build_dir, toy_qwen(kind), toy_qwen(kind), target))


@pytest.mark.parametrize(("kind", "fused"), [*((kind, False) for kind in qwen_toys.GGUF_ARCHITECTURES), (MOE, True)])
def test_a_gguf_matches_transformers(build_dir, toy_qwen, qwen_gguf, kind, fused, target):
    assert_within_bounds(findings_of(build_dir, qwen_gguf(kind, fused=fused), toy_qwen(kind), target))


@pytest.mark.parametrize("kind", ["toy-qwen3", "toy-qwen3.5"])
def test_transformers_reads_the_stand_ins_alike(build_dir, tmp_path, kind):
    folder = standin.write(kind, tmp_path)
    assert_within_bounds(findings_of(build_dir, folder, folder, "cpu"))


@pytest.mark.parametrize("source", ["safetensors", "gguf", "a gguf of its own"])
def test_the_mtp_head_matches_transformers_layer(build_dir, toy_qwen, qwen_gguf, source, target):
    model, drafter = toy_qwen(MOE), None
    if source == "gguf":
        model = qwen_gguf(MOE)
    elif source != "safetensors":
        model = qwen_gguf(MOE, mtp=False)
        drafter = qwen_gguf(MOE, name="mtp-toy.gguf", keeps=lambda name: name.startswith(("blk.3.", "token_embd")))
    script = drafting_script(VOCAB, edge=64, max_depth=3, own_drafter=drafter is None)
    outputs = script.run(build_dir, model, target, trace=True, drafter=drafter)
    comparison = MtpComparison(qwen_toys.QwenMtp(toy_qwen(MOE)), script.proposals, outputs, target, "gated_moe")
    assert_within_bounds(comparison.findings())


@pytest.mark.slow
@pytest.mark.parametrize("kind", qwen_toys.GGUF_ARCHITECTURES)
def test_llama_cpp_reads_the_ggufs_as_transformers_does(build_dir, toy_qwen, qwen_gguf, kind):
    """So they are laid out as published ones are. It sums in float32, and is held to CUDA's far wider bound."""
    try:
        llama = LlamaCpp(build_dir)
    except UnavailableError as reason:
        pytest.skip(str(reason))
    text = "the ferry left the quay at noon and came back at dusk."  # llama-results needs a multiple of 4 tokens
    tokens, logits = llama.logits(qwen_gguf(kind, mtp=False), text)
    expected = ToyOracle(toy_qwen(kind), Trace(tokens, {}, {}, logits)).logits(tokens).numpy()
    assert np.linalg.norm(logits - expected) < 2.0**-8 * np.linalg.norm(expected)
