"""The comparison itself: CUDA's roundings fit its bounds without much to spare, and wrong routing is caught."""

from dataclasses import replace

import numpy as np
import pytest

from reference import standin
from reference.geometry import FIVE_BLOCK, TOY, TOY_BARE
from reference.oracle import BoltOracle
from reference.parity import assert_within_bounds, compare, emulate_cuda
from reference.probe import random_tokens

FULL_WIDTH = replace(FIVE_BLOCK, experts=((12, 1536), (16, 2304)), vocab=2048)


def emulated(geometry, folder):
    oracle = BoltOracle(standin.write(geometry, folder))
    return oracle, emulate_cuda(oracle, random_tokens(np.random.default_rng(0), geometry.vocab, 300))


@pytest.mark.parametrize(
    "geometry", [TOY, TOY_BARE, pytest.param(FULL_WIDTH, marks=pytest.mark.slow)], ids=["toy", "bare", "full width"]
)
def test_emulated_cuda_roundings_fit_the_bounds_closely(tmp_path, geometry):
    oracle, trace = emulated(geometry, tmp_path)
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
