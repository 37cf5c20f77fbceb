"""A fresh seed, other servers' names for settings, and what a checkpoint sets."""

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

    def write(file_name="generation_config.json", **settings):
        folder = shutil.copytree(bundled_model, tmp_path / "model")
        if file_name == "config.json":
            (folder / "generation_config.json").unlink()
        file = folder / file_name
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


def test_other_servers_settings_are_served_or_change_nothing(demo):
    plain = text_of(demo)
    idle = {"typ_p": 1.0, "num_beams": 1, "do_sample": True, "lora": [], "mm_processor_kwargs": {}, "top_n_sigma": -1}
    assert text_of(demo, **idle, media_io_kwargs={}, repeat_last_n=64, repeat_penalty=1.0) == plain
    assert text_of(demo, repeat_last_n=0, repeat_penalty=5, frequency_penalty=2, top_n_sigma=0) == plain
    assert text_of(demo, repeat_last_n=-1, repeat_penalty=5) == text_of(demo, repeat_penalty=5) != plain
    assert text_of(demo, do_sample=False) == text_of(demo, top_k=1) != plain


OLD_DEFAULTS = {"max_length": 20, "top_k": 50, "do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}


@pytest.mark.parametrize(
    ("settings", "temperature"),
    [
        ({"do_sample": False, "repetition_penalty": 5}, 0),
        (OLD_DEFAULTS | {"repetition_penalty": 5}, 1),
        (OLD_DEFAULTS | {"text_config": {"repetition_penalty": 5, "temperature": 0.5}}, 0.5),
    ],
)
def test_config_json_stands_in_less_the_old_defaults(build_dir, configured, settings, temperature):
    with Server(build_dir, "--target", "cpu", *configured("config.json", **settings)) as server:
        reply = server.post(COMPLETIONS, prompt="a", ignore_eos=True, max_tokens=1)
        assert reply["tensorfold"]["sampling"].items() >= {"temperature": temperature, "top_k": 0}.items()
        assert text_of(server) == text_of(server, repetition_penalty=5) != text_of(server, repetition_penalty=1)


def test_the_old_default_length_is_no_limit(build_dir, tmp_path, configured):
    with ScriptedServer(build_dir, tmp_path, *configured("config.json", **OLD_DEFAULTS)) as server:
        server.say("7" * 40)
        assert server.post(COMPLETIONS, prompt=[5, 6, 7])["choices"][0]["text"] == "7" * 40


def test_a_setting_in_config_json_is_refused_by_name(tf_host, configured):
    done = tf_host("chat", "--target", "cpu", *configured("config.json", num_beams=4), "Hello")
    assert (done.returncode, "num_beams in config.json" in done.stderr) == (1, True), done.stderr
