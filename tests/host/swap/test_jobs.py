"""Towers change their build with calls in flight."""

import functools

import pytest

from reference import media_parts, radio_standin, swapping
from reference.server import Server


def embed(server, seed):
    reply = server.post("/v1/embeddings", input=media_parts.data_url(media_parts.picture(seed, 256, 256)))
    return reply["data"][0]["embedding"]


def look(server, seed):
    """With a video, whose rows a lane must keep for a replay."""
    parts = media_parts.image(media_parts.picture(seed)), media_parts.frames(seed, 2), "What is this?"
    fields = {"max_tokens": 30, "seed": seed, "ignore_eos": True, "return_token_ids": True}
    return server.post("/v1/chat/completions", messages=[media_parts.user(*parts)], **fields)["choices"][0]["token_ids"]


def calls(server, call):
    requests = [functools.partial(call, server, seed) for seed in range(3)]
    return swapping.traffic(requests, [request() for request in requests])


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return radio_standin.write("toy-radio", tmp_path_factory.mktemp("swap") / "radio")


def test_a_tower_and_the_language_model_that_it_feeds(build_dir, toy, target, tmp_path):
    towers, texts = (swapping.Builds(build_dir / f"plugins/{name}.so", tmp_path) for name in ("radio", "nemotron_bolt"))
    flags = ["--model", toy, "--target", target, "--context", 4096, "--parallel", 3]
    with Server(build_dir, "--plugin", tmp_path, *flags) as server:
        with calls(server, look):
            for edits in swapping.EDITS_FOR_WAY.values():
                towers.publish()
                outcome = swapping.swap(server)
                assert (outcome["capability"], outcome["way"]) == ("tf.vision/1", "between_jobs")
                assert outcome["reused_bytes"] > 0 or target == "cpu"
                texts.publish(*edits)
                swapping.swap(server)
        look(server, 0)
        runs = server.health()["counters"]["tower_runs"]
        towers.publish()
        swapping.swap(server)
        look(server, 0)
        assert server.health()["counters"]["tower_runs"] == runs + 2, "the old build's rows were used"


@pytest.mark.parametrize("old", ["", "hog"])
def test_embeddings_go_on_through_failure_and_success(quirky, embedder, target, old):
    with quirky("radio", "--model", embedder, "--target", target, quirks=old) as (server, builds), calls(server, embed):
        builds.publish("fails")
        assert "a quirk of the build" in swapping.reload(server)["error"]
        builds.publish()
        assert swapping.swap(server)["unloaded_first"] == (old == "hog")
