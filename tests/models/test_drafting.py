"""The trained drafters through tf-host: some drafts are accepted and some rejected, and no token changes."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reference.server import Server

TOY_SUPER = Path(__file__).with_name("toy-super")
DEPTH = 7
PROMPTS = [
    "Hello! Who are you?",
    "What is 57 + 96?",
    "Repeat after me: purple elephants dance",
    "Repeat after me: Tensor folding, 42 times!",
    "What is the capital of Peru?",
    # Unlike anything in training, so that drafts go wrong.
    "Repeat after me: 7#q 7#z 7#q!! (xX_9|9_Xx) {a:[1,1,2],a:[1,2,1]} ~~ 00100110 ^_^",
]
# The models are so sure of their replies that only a high temperature makes sampling differ from greedy decoding.
SAMPLINGS = {"greedy": {"temperature": 0}, "sampled": {"temperature": 1.6, "top_p": 1, "seed": 7}}


@pytest.fixture(scope="module", params=["lilicorr", "mtp"])
def server(request, build_dir, target):
    """The bundled model with no flag for its drafter, or the toy Super. A fixed depth keeps the clock out of it."""
    flags = ["--model", TOY_SUPER] if request.param == "mtp" else []
    with Server(build_dir, *flags, "--target", target, env=os.environ | {"TF_DRAFT_DEPTH": str(DEPTH)}) as server:
        yield server


def ask(server, prompt, **options):
    return server.post(
        "/v1/chat/completions", messages=[{"role": "user", "content": prompt}], max_tokens=100, **options
    )


def written(reply):
    return reply["choices"], reply["usage"]["completion_tokens"]


def test_the_bundled_model_is_at_most_8_mb_and_its_drafter_under_half_of_it(bundled_model):
    folders = bundled_model, bundled_model.with_name("demo-drafter")
    model, drafter = (sum(file.stat().st_size for file in folder.iterdir()) for folder in folders)
    assert 0 < 2 * drafter < model <= 8_000_000


@pytest.mark.parametrize("sampling", SAMPLINGS.values(), ids=SAMPLINGS)
def test_drafts_are_both_accepted_and_rejected_and_change_no_token(server, sampling):
    plain = [ask(server, prompt, draft=False, **sampling) for prompt in PROMPTS]
    drafted = [ask(server, prompt, **sampling) for prompt in PROMPTS]
    assert list(map(written, drafted)) == list(map(written, plain))
    assert not any(reply["speculative"]["drafted"] for reply in plain)

    counts = [reply["speculative"] for reply in drafted]
    print(*counts, sep="\n")
    assert all(count["accepted"] > 0 for count in counts)
    # More than the last round's drafts, which may merely run past the reply's end.
    assert any(count["drafted"] - count["accepted"] > DEPTH for count in counts)
    assert sum(reply["usage"]["completion_tokens"] for reply in drafted) > sum(count["rounds"] for count in counts)


@pytest.mark.parametrize("sampling", SAMPLINGS.values(), ids=SAMPLINGS)
def test_lanes_that_draft_together_write_their_plain_replies(server, sampling):
    with ThreadPoolExecutor(len(PROMPTS)) as threads:
        together = list(threads.map(lambda prompt: ask(server, prompt, **sampling), PROMPTS))
    assert list(map(written, together)) == [written(ask(server, one, draft=False, **sampling)) for one in PROMPTS]
    assert sum(reply["speculative"]["accepted"] for reply in together) > 0


def test_a_reply_learned_by_heart_takes_under_half_the_rounds(server):
    reply = ask(server, "Hello! Who are you?", temperature=0)
    assert reply["choices"][0]["message"]["content"].startswith("Hello! I am a tiny demo model.")
    assert reply["speculative"]["tokens_per_round"] > 2
