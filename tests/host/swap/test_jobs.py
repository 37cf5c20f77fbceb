"""Towers and VAEs change their build with calls in flight."""

import functools
from pathlib import Path

import pytest

from reference import media_parts, radio_standin, swapping, vae_standin
from reference.server import Server

TOY_SUPER = Path(__file__).resolve().parents[2] / "models/toy-super"


def embed(server, seed):
    reply = server.post("/v1/embeddings", input=media_parts.data_url(media_parts.picture(seed, 256, 256)))
    return reply["data"][0]["embedding"]


def round_trip(server, seed):
    rows = server.post("/v1/images/encode", image=media_parts.data_url(media_parts.picture(seed, 64, 64)))
    return rows, server.post("/v1/images/decode", **rows)["data"]


def look(server, seed):
    """With a video, whose rows a lane must keep for a replay."""
    parts = media_parts.image(media_parts.picture(seed)), media_parts.frames(seed, 2), "What is this?"
    fields = {"model": "toy", "max_tokens": 30, "seed": seed, "ignore_eos": True, "return_token_ids": True}
    return server.post("/v1/chat/completions", messages=[media_parts.user(*parts)], **fields)["choices"][0]["token_ids"]


def calls(server, call):
    requests = [functools.partial(call, server, seed) for seed in range(3)]
    return swapping.traffic(requests, [request() for request in requests])


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return radio_standin.write("toy-radio", tmp_path_factory.mktemp("swap") / "radio")


@pytest.fixture(scope="module")
def vae(tmp_path_factory):
    speck = vae_standin.SPECK
    return vae_standin.write(speck, vae_standin.draw(speck), tmp_path_factory.mktemp("swap") / "vae")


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
        builds.publish_with("fails")
        assert "a quirk of the build" in swapping.reload(server)["error"]
        builds.publish()
        assert swapping.swap(server)["unloaded_first"] == (old == "hog")


@pytest.mark.parametrize("old", ["", "hog"])
def test_a_vae_goes_on_through_failure_and_success(quirky, vae, target, old):
    with quirky("idol", "--model", vae, "--target", target, quirks=old) as (server, builds), calls(server, round_trip):
        for quirks, words in [("dies-planning", "it crashed (Aborted) in planning"), ("fails", "a quirk of the build")]:
            builds.publish_with(quirks)
            assert words in swapping.reload(server)["error"]
        builds.publish()
        assert swapping.swap(server)["unloaded_first"] == (old == "hog")


def test_all_four_plugins_at_once(build_dir, toy, vae, target, streams, tmp_path):
    ways = {"idol": "between_jobs", "nemotron_bolt": "in_place", "nemotron_super": "in_place", "radio": "between_jobs"}
    builds = [swapping.Builds(build_dir / f"plugins/{name}.so", tmp_path / "plugins") for name in ways]
    flags = ["--model", toy, "--model", TOY_SUPER, "--model", vae, "--target", target, "--context", 4096]
    with (
        Server(build_dir, "--plugin", tmp_path / "plugins", *flags, "--parallel", 3) as server,
        calls(server, look),
        calls(server, round_trip),
        streams(server, 2, model="toy-super"),
    ):
        for _ in range(2):
            for build in builds:
                build.publish()
            changes = server.post("/v1/plugins/reload")["changes"]
            assert [(change["status"], change.get("unmapped")) for change in changes] == [("swapped", True)] * 4, (
                changes
            )
            assert {change["name"]: {swap["way"] for swap in change["swaps"]} for change in changes} == {
                name: {way} for name, way in ways.items()
            }
