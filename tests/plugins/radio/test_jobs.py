import numpy as np
import pytest

from reference.vision_driver import Media, Vision, picture


@pytest.fixture(scope="module")
def vision(build_dir, tower, target):
    with Vision(build_dir, tower("toy-super-tower"), target) as loaded:
        yield loaded


def test_rows_depend_on_no_earlier_job(vision):
    media = Media([picture(150, 90)])
    first = vision.encode(media)
    assert np.isfinite(first.rows).all()
    assert first.layout == vision.measure(media).layout
    vision.encode(Media([picture(640, 400, seed=1)]))
    assert np.array_equal(vision.encode(media).rows, first.rows)
    abandoned = vision.encode(Media([picture(900, 700, seed=2)] * 6, range(6)), abandon_after=1)
    assert abandoned.layout == []
    assert np.array_equal(vision.encode(media).rows, first.rows)


def test_a_size_that_comes_again_changes_no_row(vision):
    # CUDA launches a size's first pass kernel by kernel, records the second as graphs, and replays those.
    one, other, wider = (Media([picture(width, 130, seed)]) for seed, width in enumerate([200, 200, 330]))
    first = vision.encode(one).rows
    for between in ([other], [wider], [wider, wider]):
        for media in between:
            vision.encode(media)
        assert np.array_equal(vision.encode(one).rows, first)


def test_rows_do_not_depend_on_the_number_of_threads(build_dir, tower):
    media, results = Media([picture(1500, 900)], max_rows=70), []
    for threads in (1, 3):
        with Vision(build_dir, tower("toy-bolt-tower"), threads=threads) as vision:
            results.append(vision.encode(media).rows)
    assert np.array_equal(*results)


def test_a_tubelet_is_the_same_in_any_clip(vision):
    frames = [picture(120, 80, seed) for seed in range(5)]
    whole = np.split(vision.encode(Media(frames, range(5))).rows, 3)
    assert np.array_equal(whole[1], vision.encode(Media(frames[2:4], range(2))).rows)
    assert np.array_equal(whole[2], vision.encode(Media([frames[4]] * 2, range(2))).rows)


@pytest.mark.parametrize("rate", [0.3, 0.5, 0.95])
def test_pruning_keeps_the_rows_that_change_most(vision, rate):
    # The second and third tubelets repeat the first, so their rows tie, up to the cosine's last bit.
    frames = [picture(120, 80, seed) for seed in (0, 1, 0, 1, 0, 1, 2, 3, 4, 5, 6)]
    whole = vision.encode(Media(frames, range(11), 5))
    tubelets = whole.rows.astype(np.float64).reshape(6, -1, whole.rows.shape[1])
    squares = np.square(tubelets).sum(-1)
    cosines = (tubelets[1:] * tubelets[:-1]).sum(-1) / np.sqrt(squares[1:] * squares[:-1])
    changes = np.concatenate([np.full(tubelets.shape[1], 255), 1 - cosines.ravel()]).round(12)
    count = max(tubelets.shape[1], int(len(changes) * (1 - rate)))
    kept = np.sort(np.argsort(-changes, kind="stable")[:count])

    pruned = vision.encode(Media(frames, range(11), 5, rate))
    assert np.array_equal(pruned.rows, whole.rows[kept])
    assert pruned.layout[1::2] == np.bincount(kept // tubelets.shape[1], minlength=6).tolist()
    assert pruned.layout[::2] == whole.layout[::2]
