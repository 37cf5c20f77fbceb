"""MTP and LiLiCorr against float64 models, stage by stage. `pytest -s` prints each error."""

import functools
from dataclasses import replace

import pytest

from reference import drafter_parity, lilicorr, lilicorr_standin, mtp, standin
from reference.drafter_parity import LiLiCorrComparison, MtpComparison
from reference.geometry import FIVE_BLOCK_SUPER, KINDS
from reference.lilicorr_geometry import BOLT, SLOTS, toy_with_own_head, toy_with_sink
from reference.parity import assert_within_bounds
from reference.proposals import drafting_script, gumbel_noise

VARIANTS = {"sink": toy_with_sink, "own-head": toy_with_own_head}
MTP_DEPTH = 4
MTP_EDGE = 64  # a page of the cache

LAYERS_ATTENTION = {"layer 0 attention", "layer 1 attention"}
CORRECTOR_ATTENTION = {"corrector 0 attention", "corrector 1 attention"}
FAILING_STAGES = {
    lilicorr.Fault.TAPS_REVERSED: {"context"},
    lilicorr.Fault.ROPE_PAIRS_NEIGHBOURS: LAYERS_ATTENTION,
    lilicorr.Fault.BLOCK_ONE_PLACE_LATE: LAYERS_ATTENTION,
    lilicorr.Fault.CAUSAL_BLOCK: LAYERS_ATTENTION,
    lilicorr.Fault.WINDOW_ONE_TOO_WIDE: LAYERS_ATTENTION,
    lilicorr.Fault.WINDOW_FROM_FIRST_ROW: LAYERS_ATTENTION,
    lilicorr.Fault.SINK_SCALED: LAYERS_ATTENTION,
    lilicorr.Fault.CONTEXT_NORMED_AGAIN: LAYERS_ATTENTION,
    lilicorr.Fault.SIDES_AND_TAPS_SWAPPED: LAYERS_ATTENTION | {"layer 0 mlp", "layer 1 mlp"},
    lilicorr.Fault.SOFTMAX_OVER_CANDIDATES: {"log-probabilities"},
    lilicorr.Fault.FEATURES_NOT_CENTRED: {"nodes"},
    lilicorr.Fault.SLOT_DISTANCE_NEGATED: CORRECTOR_ATTENTION,
    lilicorr.Fault.NO_SAME_SLOT_BIAS: CORRECTOR_ATTENTION,
    lilicorr.Fault.ANCHOR_ONE_PLACE_EARLY: {"anchor"},
    lilicorr.Fault.LOG_PROBABILITY_IN_SCORE: {"scores"},
    mtp.Fault.HIDDEN_BEFORE_EMBEDDING: {"context", "first input", "deeper input"},
    mtp.Fault.TARGET_ROW_NOT_NORMED: {"context", "first input"},
    mtp.Fault.OWN_ROW_NOT_NORMED: {"deeper input", "logits"},
    mtp.Fault.LAST_PAIR_NOT_CACHED: {"first attention", "deeper attention"},
    mtp.Fault.SHARED_EXPERT_SCALED: {"moe"},
    mtp.Fault.BIAS_NOT_IN_CHOICE: {"routing"},
}


def run_lilicorr(build_dir, model, drafter, geometry, target):
    script = drafting_script(geometry.target.vocab, geometry.window, SLOTS)
    return script.proposals, script.run(build_dir, model, target, trace=True, drafter=drafter)


def run_mtp(build_dir, model, geometry, target):
    script = drafting_script(geometry.vocab, MTP_EDGE, MTP_DEPTH, own_drafter=True)
    return script.proposals, script.run(build_dir, model, target, trace=True)


@pytest.fixture(scope="module")
def lilicorr_run(build_dir, stand_in, tmp_path_factory):
    @functools.cache
    def run(kind, variant, target):
        geometry = VARIANTS[variant](KINDS[kind])
        drafter = lilicorr_standin.write(geometry, tmp_path_factory.mktemp("drafter"))
        return drafter, run_lilicorr(build_dir, stand_in(kind), drafter, geometry, target)

    return run


@pytest.fixture(scope="module")
def mtp_run(build_dir, stand_in):
    return functools.cache(lambda kind, target: run_mtp(build_dir, stand_in(kind), KINDS[kind], target))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", ["toy", "toy-super"])
def test_lilicorr_matches_its_model(lilicorr_run, stand_in, kind, variant, target):
    drafter, run = lilicorr_run(kind, variant, target)
    model = lilicorr.LiLiCorr(drafter, stand_in(kind))
    assert_within_bounds(LiLiCorrComparison(model, *run, target, KINDS[kind].has_q8_0).findings())


@pytest.mark.parametrize("kind", ["toy-super", "toy-lightning"])
def test_mtp_matches_its_model(mtp_run, stand_in, kind, target):
    assert_within_bounds(MtpComparison(mtp.Mtp(stand_in(kind)), *mtp_run(kind, target), target).findings())


@pytest.mark.gpu
def test_both_match_their_models_at_the_published_width(build_dir, tmp_path):
    """With fewer layers and experts."""
    geometry = replace(FIVE_BLOCK_SUPER, experts=((32, 2688),))
    model = standin.write(geometry, tmp_path / "model")
    drafter_geometry = replace(BOLT, target=geometry, taps=(0, 1, 2, 3, 4), layers=2)
    drafter = lilicorr_standin.write(drafter_geometry, tmp_path / "drafter")
    run = run_lilicorr(build_dir, model, drafter, drafter_geometry, "cuda")
    findings = LiLiCorrComparison(lilicorr.LiLiCorr(drafter, model, "cuda"), *run, "cuda").findings()
    run = run_mtp(build_dir, model, geometry, "cuda")
    assert_within_bounds(findings + MtpComparison(mtp.Mtp(model, "cuda"), *run, "cuda").findings())


def failing_twofold(comparison):
    return {finding.what for finding in comparison.findings() if finding.ratio > 2}


@pytest.mark.parametrize("fault", lilicorr.Fault, ids=lambda fault: fault.name.lower())
def test_a_mistake_in_lilicorr_fails_its_own_stages_under_even_the_cuda_bounds(lilicorr_run, stand_in, fault):
    drafter, run = lilicorr_run("toy", "sink", "cpu")
    model = lilicorr.LiLiCorr(drafter, stand_in("toy"), fault=fault)
    assert failing_twofold(LiLiCorrComparison(model, *run, "cuda")) == FAILING_STAGES[fault]


@pytest.mark.parametrize("fault", mtp.Fault, ids=lambda fault: fault.name.lower())
def test_a_mistake_in_mtp_fails_its_own_stages_under_even_the_cuda_bounds(mtp_run, stand_in, fault):
    model = mtp.Mtp(stand_in("toy-super"), fault=fault)
    assert failing_twofold(MtpComparison(model, *mtp_run("toy-super", "cpu"), "cuda")) == FAILING_STAGES[fault]


def test_noise_keyed_one_place_early_fails_the_picks(lilicorr_run, mtp_run, stand_in, monkeypatch):
    monkeypatch.setattr(drafter_parity, "gumbel_noise", lambda seed, place, ids: gumbel_noise(seed, place - 1, ids))
    drafter, run = lilicorr_run("toy", "sink", "cpu")
    assert failing_twofold(LiLiCorrComparison(lilicorr.LiLiCorr(drafter, stand_in("toy")), *run, "cuda")) == {"walk"}
    model = mtp.Mtp(stand_in("toy-super"))
    assert failing_twofold(MtpComparison(model, *mtp_run("toy-super", "cpu"), "cuda")) == {"draw"}
