"""Both families against transformers, within the bounds of reference/bounds.py. `pytest -s` prints each error."""

import functools
from dataclasses import replace

import pytest

from reference import standin
from reference.geometry import KINDS, TOY_BARE
from reference.oracle import BoltOracle, Fault
from reference.parity import assert_within_bounds, compare
from reference.probe import mixed_script


def traced(build_dir, folder, geometry, target):
    script, stream = mixed_script(geometry.vocab)
    return script.run(build_dir, folder, target, trace=True).trace(stream)


@pytest.fixture(scope="module")
def trace_of(build_dir, stand_in):
    return functools.cache(lambda kind, target: traced(build_dir, stand_in(kind), KINDS[kind], target))


@pytest.mark.parametrize("kind", ["toy", "toy-bare", "toy-super", "toy-lightning", "toy-nano-moe", "toy-nano"])
def test_toy_matches_transformers(trace_of, stand_in, kind, target):
    assert_within_bounds(compare(trace_of(kind, target), BoltOracle(stand_in(kind)), target, KINDS[kind].has_q8_0))


def test_experts_without_a_latent_space_match_transformers(build_dir, tmp_path, target):
    geometry = replace(TOY_BARE, latent=None)
    folder = standin.write(geometry, tmp_path)
    assert_within_bounds(compare(traced(build_dir, folder, geometry, target), BoltOracle(folder), target))


def test_the_cpu_serves_any_head_size(trace_of, stand_in):
    assert_within_bounds(compare(trace_of("toy-odd-heads", "cpu"), BoltOracle(stand_in("toy-odd-heads")), "cpu"))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["five-block", "five-block-super"])
def test_five_blocks_at_full_width_match_transformers(trace_of, stand_in, kind):
    assert_within_bounds(compare(trace_of(kind, "cuda"), BoltOracle(stand_in(kind), "cuda"), "cuda"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["five-block-lean", "five-block-super-lean"])
def test_the_cpu_matches_transformers_at_full_width(trace_of, stand_in, kind):
    assert_within_bounds(compare(trace_of(kind, "cpu"), BoltOracle(stand_in(kind)), "cpu", KINDS[kind].has_q8_0))


@pytest.mark.parametrize("fault", Fault, ids=lambda fault: fault.name.lower())
def test_a_mistake_fails_even_the_cuda_bounds_fivefold(trace_of, stand_in, fault, target):
    findings = compare(trace_of("toy", target), BoltOracle(stand_in("toy"), fault=fault), "cuda")
    failing = {finding.what for finding in findings if finding.ratio > 5}
    assert failing == {"block 0 mamba", "block 2 mamba", "block 5 mamba", "logits, end to end"}
