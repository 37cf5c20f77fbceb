"""The tower against transformers' in float64: never further from it than PyTorch's own bf16 run, with 10% slack."""

import numpy as np
import pytest
import torch

from reference import configs, radio_standin
from reference.radio_oracle import Oracle, distance
from reference.vision_driver import Media, Vision, picture

SLACK = 1.1


def oracles(folder, target, config=None):
    return [Oracle(folder, dtype, target, config) for dtype in (torch.float64, torch.bfloat16)]


def assert_close(what, ours, truth, theirs):
    assert ours.shape == truth.shape
    found, allowed = distance(ours, truth), distance(theirs, truth)
    print(f"{what}: {found:.2e} from float64; PyTorch's bf16 is {allowed:.2e}")
    assert found <= SLACK * allowed, what
    return found


def compare_rows(vision, references, width, height, frames, max_rows=0):
    """An image if `frames` is 0."""
    pictures = [picture(width, height, seed) for seed in range(max(frames, 1))]
    result = vision.encode(Media(pictures, range(frames) if frames else None, max_rows=max_rows))
    grid = (2 * result.grid[0], 2 * result.grid[1])
    groups = [[pictures[at], pictures[min(at + 1, frames - 1)]] for at in range(0, frames, 2)] or [pictures]
    expected = [np.concatenate([oracle.rows(group, grid) for group in groups]) for oracle in references]
    return assert_close(f"{width}x{height}, {frames} frames", result.rows, *expected)


def compare_embedding(vision, references, width, height):
    frame = picture(width, height)
    result = vision.encode(Media([frame]))
    summaries, features = zip(*(oracle.embedding(frame, result.grid) for oracle in references), strict=True)
    # A summary is two or three rows, whose errors are too few to average out; with the features they are enough.
    parts = [(result.summary, result.rows), *zip(summaries, features, strict=True)]
    rows = [np.concatenate([summary.reshape(-1, rest.shape[1]), rest]) for summary, rest in parts]
    assert distance(result.summary, summaries[0]) <= 2 * distance(summaries[1], summaries[0])
    return assert_close(f"{width}x{height}", *rows)


@pytest.mark.parametrize("kind", ["toy-bolt-tower", "toy-super-tower"])
def test_projected_rows(build_dir, tower, target, kind):
    # The toy's table has 8 x 8 positions: these shrink it, stretch it, and crop it as it is.
    inputs = [(37, 23, 0), (333, 170, 0), (90, 251, 0), (128, 64, 0), (1, 1, 0), (700, 410, 3), (30, 50, 1)]
    references = oracles(tower(kind), target)
    with Vision(build_dir, tower(kind), target) as vision:
        errors = [compare_rows(vision, references, *sizes) for sizes in inputs]
    # The CPU rounds once, at the end: by at most 2^-8 of a value, and by about 0.4 of that on average.
    assert target != "cpu" or max(errors) < 2**-9


def test_a_source_of_many_bands(build_dir, tower, target):
    folder = tower("toy-bolt-tower")
    with Vision(build_dir, folder, target) as vision:
        compare_rows(vision, oracles(folder, target), 5003, 3001, 0, max_rows=60)


@pytest.mark.parametrize(
    ("kind", "align_corners"), [("toy-radio", False), ("toy-radio-legacy", False), ("toy-radio-legacy", True)]
)
def test_embeddings(build_dir, edited, target, kind, align_corners):
    folder = edited(kind, lambda config: config.update(align_corners=align_corners or None))
    references = oracles(folder, target, configs.radio_config(radio_standin.KINDS[kind].tower))
    if align_corners:
        for oracle in references:
            oracle.align_corners()
    with Vision(build_dir, folder, target) as vision:
        errors = [compare_embedding(vision, references, *size) for size in [(203, 117), (75, 101), (4500, 70)]]
    # The CPU works in fp32 throughout, and its longest sum has about a thousand terms.
    assert target != "cpu" or max(errors) < 1000 * 2**-24


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kind", "inputs"),
    [("bolt-tower", [(3000, 1340, 0), (320, 208, 0)]), ("super-tower", [(1000, 500, 0), (1280, 720, 3)])],
)
def test_projected_rows_at_full_size(build_dir, tower, kind, inputs):
    references = oracles(tower(kind), "cuda")
    with Vision(build_dir, tower(kind), "cuda") as vision:
        for sizes in inputs:
            compare_rows(vision, references, *sizes)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["radio-h", "radio-so400m"])
def test_embeddings_at_full_size(build_dir, tower, kind):
    references = oracles(tower(kind), "cuda", configs.radio_config(radio_standin.KINDS[kind].tower))
    with Vision(build_dir, tower(kind), "cuda") as vision:
        compare_embedding(vision, references, 1001, 613)
