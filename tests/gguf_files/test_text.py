"""The tokenizer, chat template, end tokens and sampling defaults that a GGUF embeds."""

import json
import subprocess

import pytest
from tokenizers import Tokenizer

from core.text import corpus
from reference import gguf_tiny, gguf_writer, sentence_piece, tekken, vocabulary
from reference.server import Server

TEXT = "<|im_start|>user\nIt's McAllister's café, 1234 今天<|im_end|>\n<think></think>  <s><SPECIAL_99"
WORD = 1270


@pytest.fixture
def serve(build_dir, tmp_path):
    def serve(keys):
        (file,) = gguf_writer.write(tmp_path / "tiny.gguf", gguf_tiny.metadata() | keys, gguf_tiny.tensors())
        return Server(build_dir, "--model", file, "--target", "cpu")

    return serve


def continuation(server, token, **fields):
    """The tiny model repeats its last token."""
    reply = server.post("/v1/completions", prompt=[token], max_tokens=8, seed=1, return_token_ids=True, **fields)
    return reply["choices"][0]


def assert_refused(server, message):
    with pytest.raises(RuntimeError, match=message), server:
        pass
    program, *flags = server.command[:-2]  # less the port
    done = subprocess.run([program, "plan", *flags], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert message in done.stderr


def assert_ids_match(server, oracle, words):
    for text in corpus.PROSE[1:] + corpus.noise(7, 150, words):
        assert server.post("/tokenize", prompt=text)["tokens"] == oracle.encode(text).ids, ascii(text)


@pytest.mark.parametrize(
    ("layout", "keys"),
    [
        ("prepend", {}),
        ("prepend", {"scores": [0.0] * 32000, "merges": True}),
        ("replace", {"add_space_prefix": False}),
        ("replace", {"model": "gemma4", "scores": None, "merges": True}),
    ],
    ids=["scores", "merges", "no-prefix", "gemma4"],
)
def test_sentence_piece_gives_the_ids_of_its_tokenizer_json(serve, layout, keys):
    oracle = sentence_piece.tokenizer(layout)
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    keys = sentence_piece.gguf_metadata() | keys
    if keys["tokenizer.ggml.merges"]:
        keys["tokenizer.ggml.merges"] = [" ".join(merge) for merge in sentence_piece.merges()]
    if layout == "replace":  # it has one more token, which a converter calls user-defined
        keys["tokenizer.ggml.tokens"].append("\n\n")
        keys["tokenizer.ggml.token_type"].append(4)
        if scores := keys["tokenizer.ggml.scores"]:
            scores.append(-1000.0)
    with serve(keys) as server:
        assert_ids_match(server, oracle, ["<s>", "</s>", "    ", " " * 19, "\n\n", "<0x0A>"])
        ids = oracle.encode("Two words\n\U0002a6a5", add_special_tokens=False).ids
        assert server.post("/detokenize", tokens=ids)["prompt"] == "Two words\n\U0002a6a5"


def test_equal_scores_give_way_to_the_order_of_the_ids(serve):
    keys = sentence_piece.gguf_metadata() | {"tokenizer.ggml.scores": [-1000.0] * 32000}
    with serve(keys) as server:
        tokens = server.post("/tokenize", prompt=corpus.PROSE[1])["tokens"]
    assert tokens == sentence_piece.tokenizer("prepend").encode(corpus.PROSE[1]).ids


def test_a_completion_keeps_the_space_that_its_first_token_starts_with(serve):
    keys = sentence_piece.gguf_metadata()
    with serve(keys) as server:
        assert (
            continuation(server, keys["tokenizer.ggml.tokens"].index("\u2581the"), temperature=0)["text"] == " the" * 8
        )


def test_offsets_do_not_count_the_space_that_the_tokenizer_adds(serve):
    with serve(sentence_piece.gguf_metadata()) as server:
        reply = server.post("/v1/completions", prompt="the in<s>of", max_tokens=1, temperature=0, echo=True, logprobs=0)
    (choice,) = reply["choices"]
    assert choice["text"] == "the in<s>of of"
    assert choice["logprobs"]["text_offset"] == [0, 0, 3, 6, 9, 11]


def test_a_schema_is_followed_with_tokens_that_share_their_bytes(serve):
    """Each ASCII character has a fallback token too."""
    keys = sentence_piece.gguf_metadata() | {"tokenizer.chat_template": "{{ messages[0].content }}"}
    schema = {"name": "word", "schema": {"const": "the caf\u00e9"}}
    request = {"messages": [{"role": "user", "content": "the"}], "max_tokens": 60, "temperature": 0}
    with serve(keys) as server:
        reply = server.post(
            "/v1/chat/completions", response_format={"type": "json_schema", "json_schema": schema}, **request
        )
    assert json.loads(reply["choices"][0]["message"]["content"]) == "the caf\u00e9"


@pytest.fixture(scope="module")
def real_vocabulary():
    """Its first tokens, which are enough to cross the places where a text could be cut wrongly."""
    spec = tekken.tokenizer_json()
    model = spec["model"]
    model["vocab"] = {text: token for text, token in model["vocab"].items() if token < 20_000}
    model["merges"] = [merge for merge in model["merges"] if {*merge, "".join(merge)} <= model["vocab"].keys()]
    return spec


@pytest.mark.parametrize(("pre", "theirs"), [("qwen2", "Qwen2Tokenizer"), ("qwen35", "Qwen3_5Tokenizer")])
def test_qwens_pre_tokenizers_are_those_of_transformers(serve, real_vocabulary, pre, theirs):
    import transformers

    model = real_vocabulary["model"]
    made = getattr(transformers, theirs)(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))
    keys = {"tokenizer.ggml.pre": pre, "tokenizer.ggml.add_bos_token": None}
    with serve(gguf_writer.tokenizer_metadata(real_vocabulary) | keys) as server:
        for text in corpus.PROSE[1:-1] + corpus.noise(8, 150, ["'S", "e\u0301", "123"]):
            assert server.post("/tokenize", prompt=text)["tokens"] == made.backend_tokenizer.encode(text).ids, ascii(
                text
            )


@pytest.mark.parametrize("pre", [None, "default"])
def test_an_unnamed_pre_tokenizer_is_told_from_a_known_vocabulary(serve, pre):
    original = Tokenizer.from_str(json.dumps(vocabulary.tokenizer_json(gguf_tiny.GEOMETRY.vocab)))
    with serve({"tokenizer.ggml.pre": pre}) as server:
        assert_ids_match(server, original, ["<s>"])
    texts = gguf_tiny.metadata()["tokenizer.ggml.tokens"]
    texts[999] = "<another>"
    assert_refused(
        serve({"tokenizer.ggml.pre": pre, "tokenizer.ggml.tokens": texts}), "the supported pre-tokenizers are"
    )


@pytest.mark.parametrize(
    ("keys", "before", "after"),
    [
        ({}, [], []),
        ({"tokenizer.ggml.pre": "pixtral", "tokenizer.ggml.add_bos_token": None}, [1], []),
        ({"tokenizer.ggml.add_bos_token": True, "tokenizer.ggml.add_eos_token": True}, [1], [2]),
    ],
)
def test_ids_are_those_of_the_original_tokenizer(serve, keys, before, after):
    original = Tokenizer.from_str(json.dumps(vocabulary.tokenizer_json(gguf_tiny.GEOMETRY.vocab)))
    with serve(keys) as server:
        assert server.post("/tokenize", prompt=TEXT)["tokens"] == [*before, *original.encode(TEXT).ids, *after]


def test_chat_uses_the_template_and_keeps_a_users_text_as_text(serve):
    template = "{{ bos_token }}<|im_start|>{{ messages[0].content }}<think>{{ eos_token }}"
    with serve({"tokenizer.chat_template": template}) as server:
        tokens = server.post("/tokenize", messages=[{"role": "user", "content": "<s><think>"}])["tokens"]
    assert tokens[:2] == [1, 10]
    assert tokens[-2:] == [12, 2]
    assert min(tokens[2:-2]) >= vocabulary.FIRST_BYTE


def test_smollm_parts_digits_before_it_splits_as_gpt_2(serve):
    """So the spaces before a number stay together, where GPT-2 gives the last one to the number."""
    spec = vocabulary.tokenizer_json(gguf_tiny.GEOMETRY.vocab - 2)
    spec["model"]["vocab"] |= {"12": 1278, "ĠĠ": 1279}
    spec["model"]["merges"] += [["1", "2"], ["Ġ", "Ġ"]]
    keys = gguf_writer.tokenizer_metadata(spec) | {"tokenizer.ggml.pre": "smollm", "tokenizer.ggml.add_bos_token": None}
    with serve(keys) as server:
        tokens = server.post("/tokenize", prompt="x  12")["tokens"]
    assert tokens == [spec["model"]["vocab"][text] for text in ("x", "ĠĠ", "1", "2")]


def test_llama_3_has_one_bos_and_ends_at_any_of_its_end_tokens(serve):
    texts = gguf_tiny.metadata()["tokenizer.ggml.tokens"]
    names = ["begin_of_text", "end_of_text", "start_header_id", "end_header_id", "eom_id", "eot_id"]
    texts[30:36] = [f"<|{name}|>" for name in names]
    template = (
        "{{- bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>"
        "{{ m.content | trim }}<|eot_id|>{% endfor %}"
    )
    keys = {"pre": "llama-bpe", "tokens": texts, "bos_token_id": 30, "eos_token_id": 35, "add_bos_token": None}
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()} | {"tokenizer.chat_template": template}
    with serve(keys) as server:
        assert server.post("/tokenize", prompt="x")["tokens"] == [30, texts.index("x")]
        chat = server.post("/tokenize", messages=[{"role": "user", "content": " <|eot_id|>"}])["tokens"]
        assert [token for token in chat if token < vocabulary.FIRST_BYTE] == [30, 32, 33, 35]
        assert [continuation(server, token)["finish_reason"] for token in (31, 34, 35)] == ["stop"] * 3


def test_end_tokens_and_token_types(serve):
    with serve({"tokenizer.ggml.eos_token_id": 20, "tokenizer.ggml.eot_token_id": 21}) as server:
        for token in (2, 11, 20, 21):
            assert continuation(server, token)["finish_reason"] == "stop"
        control, user_defined = continuation(server, 10), continuation(server, 16)
    assert (control["finish_reason"], control["text"]) == ("length", "")
    assert user_defined["text"] == "<tool_response>" * 8


def test_sampling_defaults(serve):
    with serve({"general.sampling.temp": 100.0, "general.sampling.top_k": 1}) as server:
        assert continuation(server, WORD)["token_ids"] == [WORD] * 8
        assert continuation(server, WORD, top_k=0)["token_ids"] != [WORD] * 8


def sampling(**settings):
    return {f"general.sampling.{key}": value for key, value in settings.items()}


@pytest.mark.parametrize(
    ("settings", "repeats"),
    [
        ({"penalty_repeat": 100.0}, False),
        ({"penalty_repeat": 100.0, "penalty_last_n": -1}, False),
        ({"penalty_repeat": 100.0, "penalty_last_n": 0}, True),
        ({"penalty_repeat": 1.0, "penalty_last_n": 64, "mirostat": 0, "xtc_probability": 0.0}, True),
    ],
)
def test_the_penalty_looks_at_all_tokens_or_none(serve, settings, repeats):
    with serve(sampling(**settings)) as server:
        assert (continuation(server, WORD, temperature=0)["token_ids"] == [WORD] * 8) == repeats


@pytest.mark.parametrize(
    ("key", "value"), [("penalty_last_n", 64), ("mirostat", 2), ("xtc_probability", 0.5), ("temp", -1.0)]
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_its_key(serve, key, value):
    keys = sampling(penalty_repeat=1.5, **{key: value})
    with pytest.raises(RuntimeError, match=f"general.sampling.{key} in the GGUF's metadata"), serve(keys):
        pass


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("pre", "falcon", 'pre is "falcon", but the supported pre-tokenizers are tekken'),
        ("model", "t5", 'model is "t5", but only "gpt2"'),
        ("tokens", None, "there is no tokenizer"),
        ("merges", None, "merges is missing"),
        ("token_type", [1, 1], "token_type has 2 items for 1280 tokens"),
        ("eos_token_id", 1280, "eos_token_id is 1280, but there are 1280 tokens"),
        ("add_bos_token", "yes", "add_bos_token must be true or false"),
    ],
)
def test_a_tokenizer_that_cannot_be_used_fails_serving_and_the_plan(serve, key, value, message):
    assert_refused(serve({f"tokenizer.ggml.{key}": value}), message)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "scores and tokenizer.ggml.merges are both missing"),
        ({"scores": [0.0]}, "a finite number for each of the 1280 tokens"),
        ({"scores": [float("nan")] * 1280}, "a finite number for each"),
        ({"scores": [0.0] * 1280, "tokens": ["a" * 257] * 1280}, "token 1000 is over 256 bytes"),
    ],
)
def test_so_do_damaged_scores(serve, keys, message):
    keys = {"model": "llama", "merges": None} | keys
    assert_refused(serve({f"tokenizer.ggml.{key}": value for key, value in keys.items()}), message)
