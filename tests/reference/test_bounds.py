"""The comparison itself: CUDA's roundings fit its bounds without much to spare, and wrong routing is caught."""

import numpy as np
import pytest

from reference import standin
from reference.geometry import KINDS, TOY_BARE
from reference.oracle import BoltOracle
from reference.parity import assert_within_bounds, compare, emulate_cuda
from reference.probe import random_tokens


@pytest.mark.parametrize(
    "kind", ["toy", "toy-bare", "toy-super", "toy-nano", pytest.param("five-block-lean", marks=pytest.mark.slow)]
)
def test_emulated_cuda_roundings_fit_the_bounds_closely(tmp_path, kind):
    oracle = BoltOracle(standin.write(kind, tmp_path))
    trace = emulate_cuda(oracle, random_tokens(np.random.default_rng(0), KINDS[kind].vocab, 300))
    findings = compare(trace, oracle, "cuda")
    assert_within_bounds(findings)
    assert all(finding.ratio > 0.15 for finding in findings if "routing" not in finding.what)


@pytest.mark.parametrize("mistake", ["bias in bf16", "groups ignored"])
def test_wrong_routing_is_caught(tmp_path, mistake):
    oracle = BoltOracle(standin.write(TOY_BARE, tmp_path))
    mistaken = BoltOracle(tmp_path)
    router = mistaken.model.model.layers[2].mixer.gate
    if mistake == "bias in bf16":
        router.e_score_correction_bias = router.e_score_correction_bias.bfloat16().float()
    else:
        router.topk_group = router.num_group
    trace = emulate_cuda(mistaken, random_tokens(np.random.default_rng(0), TOY_BARE.vocab, 100))
    ratios = {finding.what: finding.ratio for finding in compare(trace, oracle, "cuda")}
    assert ratios["block 2 routing"] > 3
    assert ratios["block 5 routing"] <= 1
