"""Grids and labels, against recordings of the checkpoints' own processor."""

import hashlib
import itertools
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from tokenizers import Tokenizer

from reference import radio_standin, tekken
from reference.geometry import TOY
from reference.vision_driver import BAD_ARGUMENT, Media, Refusal, Vision, blank


@pytest.fixture(scope="module")
def vision(build_dir, tmp_path_factory):
    """A toy tower with the published limits."""
    geometry = replace(TOY, tower=replace(TOY.tower, min_patches=1024, video_patches=1024))
    with Vision(build_dir, radio_standin.write(geometry, tmp_path_factory.mktemp("sizes"))) as loaded:
        yield loaded


def image(width, height, max_rows=0):
    return Media([blank(width, height)], max_rows=max_rows)


def clip(width, height, indices, rate=0.0, pruning=0.0):
    return Media([blank(width, height)] * len(indices), indices, rate, pruning)


def sweep_line(vision, width, height):
    try:
        across, down = (2 * side for side in vision.measure(image(width, height)).grid)
    except Refusal as refusal:
        # The processor lets a sliver exceed its budget. The plugin refuses one, and names the grid that it would need.
        across, down = map(int, re.search(r"would be (\d+)x(\d+) patches", str(refusal)).groups())
        assert not 0 < across * down <= 13312
    return f"{width} {height} " + (f"{16 * across} {16 * down} {across * down // 4}" if across * down else "error")


@pytest.mark.parametrize(
    ("seed", "cases", "long", "short", "digest"),
    [
        (1, 20000, 4096, 4096, "a4d0a92bcc117b2800f50a22e684c75bee019f881438bcd7adbcb913bb1cfce7"),
        (2, 4000, 300000, 48, "d811233dd16504f8ffe012db4447d89c7355b388654d367c5688f7343077ba87"),
    ],
)
def test_size_sweep(vision, seed, cases, long, short, digest):
    def below(limit):
        nonlocal seed
        seed = (6364136223846793005 * seed + 1442695040888963407) % 2**64
        return (seed >> 33) % limit

    lines = []
    for _ in range(cases):
        sides = [1 + below(long), 1 + below(short)]
        lines.append(sweep_line(vision, *(reversed(sides) if below(2) else sides)))
    assert hashlib.sha256("\n".join(lines).encode()).hexdigest() == digest


def test_a_cap_on_rows_is_never_exceeded(vision):
    assert vision.measure(image(1920, 1080, max_rows=1024)).grid == (42, 24)
    assert vision.measure(image(4000, 3000, max_rows=10**9)).count == 3300
    for width, height, cap in itertools.product((50, 333, 1920), (40, 208, 1080), (64, 256, 257, 270, 1000)):
        assert 0 < vision.measure(image(width, height, cap)).count <= cap


def test_frame_sizes(vision):
    grids = {
        (1280, 720): (42, 24),
        (720, 1280): (24, 42),
        (640, 480): (36, 28),
        (1024, 1024): (32, 32),
        (720, 480): (38, 26),
        (1920, 1200): (40, 24),
        (1680, 1080): (40, 26),
    }
    for size, (across, down) in grids.items():
        assert vision.measure(clip(*size, [0])).grid == (across // 2, down // 2)


def test_the_video_golden(vision):
    tokenizer = Tokenizer.from_str(json.dumps(tekken.tokenizer_json()))
    ids = [10, 3263, 1010]
    for part in vision.measure(clip(96, 128, [0, 6, 12, 18, 24], rate=10)).layout:
        ids += tokenizer.encode(part).ids if isinstance(part, str) else [vision.plan.row_token] * part
    ids += [1010, 5847, 13089, 1593, 7476, 1046, 11, 1010, 10, 1503, 19464, 1010]

    assert len(ids) == 842
    assert np.flatnonzero(np.equal(ids, 18)).tolist() == [*range(29, 281), *range(309, 561), *range(577, 829)]
    first_frame = [9670, 1032, 1049, 43630, 1513, 1032, 1048, 1046, 1048, 1048, 12900]
    second_frame = [1321, 6448, 1032, 1050, 43630, 1513, 1032, 1048, 1046, 1054, 1048, 12900]
    assert ids[3:29] == [*first_frame, *second_frame, 1058, 1032, 19]
    assert re.findall(r"\d\.\d\d", tokenizer.decode(ids)) == ["0.00", "0.60", "1.20", "1.80", "2.40"]


def test_labels(vision):
    assert vision.measure(image(640, 480)).layout == ["<img>", 300, "</img>"]
    timed = "Frame 1 sampled at 0.49 seconds and frame 2 sampled at 118.77 seconds: <img>"
    assert vision.measure(clip(64, 64, [15, 3599], rate=30)).layout == [timed, 256, "</img>"]
    untimed = ["Frame 1 and frame 2: <img>", 256, "</img>\nFrame 3: <img>", 256, "</img>"]
    assert vision.measure(clip(64, 64, [0, 1, 2])).layout == untimed


def test_rows_left_by_pruning(vision):
    for frames, rate, rows in [(1, 0.7, 252), (5, 0.5, 378), (5, 0.7, 252), (12, 0.7, 453), (256, 0.7, 9676)]:
        measured = vision.measure(clip(1280, 720, range(frames), 30, rate))
        assert measured.count == sum(measured.layout[1::2]) == rows


@pytest.mark.parametrize(
    ("media", "cause"),
    [
        (image(0, 5), "0x5 pixels"),
        (image(2**19 + 1, 64), "each side"),
        (image(200000, 1), "too thin"),
        (clip(100000, 2, [0]), "too thin"),
        (clip(64, 64, [0], pruning=1), "pruning rate"),
        (clip(64, 64, [0], rate=float("nan")), "frame rate"),
        (Media([blank(8, 8)] * 2), "2 frames"),
    ],
)
def test_refusals_name_the_cause(vision, media, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        vision.measure(media)
    assert refusal.value.status == BAD_ARGUMENT


def test_an_embedding_models_grids(build_dir, tower):
    grids = {(1, 1): (1, 1), (40, 56): (2, 4), (203, 117): (13, 7), (4096, 3000): (128, 94), (100000, 3): (128, 1)}
    with Vision(build_dir, tower("toy-radio")) as vision:
        assert {size: vision.measure(image(*size)).grid for size in grids} == grids
        assert vision.measure(image(1600, 800, max_rows=200)).grid == (20, 10)
        with pytest.raises(Refusal, match="takes no video"):
            vision.measure(clip(64, 64, [0]))
