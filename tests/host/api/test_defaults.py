"""A fresh seed, and what a checkpoint's generation_config.json sets."""

import json
import shutil

import pytest

from host.api.scripted import ScriptedServer
from reference.server import Server

COMPLETIONS = "/v1/completions"
# So hot that the model is unsure, and a penalty changes its draws.
UNSURE = {"prompt": "What is 17 + 25?", "temperature": 2, "seed": 1, "ignore_eos": True, "max_tokens": 200}


@pytest.fixture
def configured(bundled_model, tmp_path):
    """The bundled model, with more settings."""

    def write(**settings):
        folder = shutil.copytree(bundled_model, tmp_path / "model")
        file = folder / "generation_config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | settings))
        return ["--model", folder, "--no-vision"]

    return write


def text_of(server, **fields):
    return server.post(COMPLETIONS, **UNSURE, **fields)["choices"][0]["text"]


def test_a_seed_of_minus_one_is_a_fresh_one(demo):
    def seed_for(seed):
        return demo.post(COMPLETIONS, prompt="a", max_tokens=1, seed=seed)["tensorfold"]["sampling"]["seed"]

    assert len({seed_for(-1), seed_for(-1), seed_for(-1.0)}) == 3
    assert seed_for(-2) == 2**64 - 2


@pytest.mark.parametrize(
    ("name", "value", "neutral"),
    [("repetition_penalty", 5, 1), ("frequency_penalty", 2, 0), ("presence_penalty", 2, 0)],
)
def test_a_penalty_holds_unless_the_request_has_its_own(build_dir, target, demo, configured, name, value, neutral):
    with Server(build_dir, "--target", target, *configured(**{name: value})) as server:
        assert text_of(server) == text_of(demo, **{name: value}) != text_of(demo)
        assert text_of(server, **{name: neutral}) == text_of(demo)


@pytest.mark.parametrize(
    ("settings", "flags", "tokens"),
    [
        ({"max_new_tokens": 5, "max_length": 4}, [], 5),
        ({"max_length": 10}, [], 7),
        ({"max_new_tokens": 5}, ["--max-tokens", 6], 6),
    ],
)
def test_a_limit_holds_unless_a_flag_or_the_request_has_its_own(
    build_dir, tmp_path, configured, settings, flags, tokens
):
    with ScriptedServer(build_dir, tmp_path, *configured(**settings), *flags) as server:
        server.say("7" * 20)
        assert server.post(COMPLETIONS, prompt=[5, 6, 7])["usage"]["completion_tokens"] == tokens
        assert server.post(COMPLETIONS, prompt=[5, 6, 7], max_tokens=12)["usage"]["completion_tokens"] == 12


def test_stop_strings_end_a_reply_and_neutral_settings_load(build_dir, tmp_path, configured):
    neutral = {"num_beams": 1, "typical_p": 1.0, "suppress_tokens": [], "bad_words_ids": None, "token_healing": False}
    with ScriptedServer(build_dir, tmp_path, *configured(stop_strings="three", **neutral)) as server:
        server.say("one two three four")
        assert server.post(COMPLETIONS, prompt="a", stop="four")["choices"][0]["text"] == "one two "


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("no_repeat_ngram_size", 3),
        ("suppress_tokens", [5]),
        ("forced_bos_token_id", 0),
        ("top_p", 7),
        ("do_sample", "no"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(tf_host, configured, name, value):
    done = tf_host("chat", "--target", "cpu", *configured(**{name: value}), "Hello")
    assert (done.returncode, f"{name} in generation_config.json" in done.stderr) == (1, True), done.stderr
