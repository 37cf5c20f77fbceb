"""A row's bits depend on its own stream's tokens alone, and the plugin draws what the host would."""

import itertools

import numpy as np
import pytest

from reference.geometry import KINDS
from reference.probe import Script, Window, mixed_script, random_tokens

REPLY_ROWS = 48


def assert_same_bits(actual, expected, what):
    assert actual.shape == expected.shape
    rows = np.flatnonzero((actual.view(np.uint32) != expected.view(np.uint32)).any(axis=1))
    assert rows.size == 0, f"{what}: rows {rows.tolist()} differ, by up to {np.abs(actual - expected).max():.2e}"


def drafted_windows(stream, reply, rng, vocab, widths):
    """Feeds `reply` in windows of these widths, of which a random part is drafts that get rejected."""
    widths = itertools.cycle(widths)
    while reply:
        width = next(widths)
        kept = reply[: rng.integers(1, width + 1)]
        reply = reply[len(kept) :]
        yield Window(stream, kept, random_tokens(rng, vocab, width - len(kept)))


def check_every_schedule_gives_the_same_logits(build_dir, folder, vocab, target, prompt_rows):
    rng = np.random.default_rng(prompt_rows)
    prompt, reply = random_tokens(rng, vocab, prompt_rows), random_tokens(rng, vocab, REPLY_ROWS)
    script = Script(lanes=16, context=prompt_rows + 512)

    def begin(lane, pieces, tokens=prompt):
        stream = script.open(lane)
        script.prompt(stream, tokens, itertools.cycle(pieces))
        return stream

    plain = begin(0, [256])
    for token in reply:
        script.round(Window(plain, [token]))
    script.close(plain)

    recut = begin(0, [1, 63, 2, 129, 17, 200])
    script.round(Window(recut, reply[:32]))
    script.round(Window(recut, reply[32:]))

    drafted = begin(15, [128])
    for window in drafted_windows(drafted, reply, rng, vocab, [2, 8, 32, 5, 1, 17]):
        script.round(window)

    others = [begin(lane, [64], random_tokens(rng, vocab, 9 * lane)) for lane in range(1, 13)]
    crowded = begin(13, [100])
    crowds = itertools.cycle([(12, 10), (1, 1), (3, 32), (12, 1), (5, 3)])  # other lanes, and the rows of each
    for window in drafted_windows(crowded, reply, rng, vocab, [8, 1, 8, 3]):
        lanes, rows = next(crowds)
        windows = [
            Window(other, random_tokens(rng, vocab, 1), random_tokens(rng, vocab, rows - 1)) for other in others[:lanes]
        ]
        windows.insert(rng.integers(lanes + 1), window)
        script.round(*windows)

    outputs = script.run(build_dir, folder, target)
    expected = outputs.kept(plain, "logits")
    assert expected.shape == (REPLY_ROWS, vocab)
    assert expected.std() > 1
    assert_same_bits(outputs.kept(recut, "logits"), expected, "other pieces, wide windows and a used lane")
    assert_same_bits(outputs.kept(drafted, "logits"), expected, "windows with rollback")
    assert_same_bits(outputs.kept(crowded, "logits"), expected, "rounds shared with other lanes")


# Kernels change their splits at powers of two: replies cross 128 and 256, and one prompt ends just past each.
@pytest.mark.parametrize(
    ("kind", "prompt_rows"),
    [
        ("toy", 108),
        ("toy", 257),
        ("toy-bare", 129),
        ("toy-bare", 236),
        ("toy-super", 236),
        ("toy-lightning", 129),
        ("toy-nano", 108),
    ],
)
def test_logits_do_not_depend_on_the_schedule(build_dir, stand_in, kind, prompt_rows, target):
    check_every_schedule_gives_the_same_logits(build_dir, stand_in(kind), KINDS[kind].vocab, target, prompt_rows)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kind", "prompt_rows"),
    [("five-block", 108), ("five-block", 236), ("five-block", 8172), ("five-block-super", 2028)],
)
def test_logits_do_not_depend_on_the_schedule_at_full_width(build_dir, stand_in, kind, prompt_rows):
    check_every_schedule_gives_the_same_logits(build_dir, stand_in(kind), KINDS[kind].vocab, "cuda", prompt_rows)


def test_tracing_changes_no_logit(build_dir, stand_in, target):
    script, stream = mixed_script(KINDS["toy"].vocab)
    traced, plain = (script.run(build_dir, stand_in("toy"), target, trace) for trace in (True, False))
    assert_same_bits(traced.kept(stream, "logits"), plain.kept(stream, "logits"), "traced")


# On the CPU the host is the only sampler.
@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["toy-bare", "five-block"])
def test_the_gpu_samples_as_the_host_does(build_dir, stand_in, kind):
    vocab = KINDS[kind].vocab
    rng = np.random.default_rng(2)
    script = Script(lanes=12, context=256)
    streams = [script.open(lane) for lane in range(12)]
    for stream in streams:
        script.prompt(stream, random_tokens(rng, vocab, 1 + stream.lane), [16])
    grid = itertools.product([0.0, 0.3, 1.0, 2.0], [0, 1, 40, 1400], [1.0, 0.95, 0.5], [0.0, 0.05])
    settings = [
        {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p, "seed": int(rng.integers(2**63))}
        for temperature, top_k, top_p, min_p in grid
    ]
    rng.shuffle(settings)
    while settings:
        script.round(*(Window(stream, random_tokens(rng, vocab, 3), sampling=settings.pop()) for stream in streams))

    outputs = script.run(build_dir, stand_in(kind), "cuda")
    drawn, host_drawn, logits = (
        np.concatenate([outputs.kept(stream, name) for stream in streams]) for name in ("drawn", "host_drawn", "logits")
    )
    np.testing.assert_array_equal(drawn, host_drawn)
    assert 0.1 < np.mean(drawn != logits.argmax(axis=1)) < 0.5, "some settings must be greedy, and some not"
