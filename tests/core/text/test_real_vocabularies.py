"""Our tokenizer against the `tokenizers` library, on published vocabularies."""

import json
import random
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from core.text import corpus
from core.text.driver import InputError, OurTokenizer, encode_request
from reference import tekken, vocabulary

CONTROL_TOKENS = list(vocabulary.NAMED_TOKENS.values())


@pytest.fixture(scope="module")
def nemotron(build_dir, tmp_path_factory):
    document = tekken.tokenizer_json()
    assert len(document["model"]["merges"]) == 269_443  # as in Nemotron's own file
    path = tmp_path_factory.mktemp("tekken") / "tokenizer.json"
    path.write_text(json.dumps(document))
    with OurTokenizer(build_dir, path) as ours:
        yield ours


@pytest.fixture(scope="module")
def nemotron_oracle(nemotron):
    return Tokenizer.from_file(str(nemotron.path))


@pytest.fixture(
    scope="module",
    params=[
        "tekken",
        pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", marks=pytest.mark.hub),
        pytest.param("openai-community/gpt2", marks=pytest.mark.hub),
    ],
)
def pair(request, build_dir):
    if request.param == "tekken":
        yield request.getfixturevalue("nemotron"), request.getfixturevalue("nemotron_oracle")
        return
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(request.param, "tokenizer.json")
    with OurTokenizer(build_dir, Path(path)) as ours:
        yield ours, Tokenizer.from_file(path)


def test_encodes_and_decodes_as_the_oracle(pair):
    ours, oracle = pair
    assert ours.loaded["vocab_size"] == oracle.get_vocab_size()
    for text in corpus.PROSE + corpus.noise(1, 2000, [*CONTROL_TOKENS, "<|endoftext|>", "'s", " the"]):
        ids = oracle.encode(text).ids
        assert ours.encode(text) == ids, ascii(text)
        assert ours.decode(ids) == oracle.decode(ids, skip_special_tokens=False)


def test_decodes_any_ids_as_the_oracle(pair):
    ours, oracle = pair
    rng = random.Random(2)
    for _ in range(1000):
        # The low ids hold the added tokens and the single bytes, which break characters apart.
        ids = [rng.randrange(rng.choice([20, 300, 1300, 1300, oracle.get_vocab_size()])) for _ in range(20)]
        for skip in (False, True):
            assert ours.decode(ids, skip) == oracle.decode(ids, skip_special_tokens=skip)


@pytest.mark.parametrize("size", [10_000, pytest.param(1 << 20, marks=pytest.mark.slow)])
def test_long_runs_equal_the_oracle(pair, size):
    ours, oracle = pair
    for name, text in corpus.long_runs(size).items():
        same = ours.encode(text) == oracle.encode(text).ids
        assert same, name


def test_an_unbroken_megabyte_equals_the_oracle(nemotron, nemotron_oracle):
    text = corpus.long_runs(1 << 20)["random letters"]
    same = nemotron.encode(text) == nemotron_oracle.encode(text).ids
    assert same


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("Hello, world!", [22177, 1044, 4304, 1033]),
        ("system", [25708]),
        ("user", [3263]),
        ("assistant", [1503, 19464]),
        ("\n", [1010]),
        ("<|im_start|><think></tool_response><SPECIAL_990>", [10, 12, 17, 990]),
    ],
)
def test_nemotrons_published_ids(nemotron, text, ids):
    assert nemotron.encode(text, framed=True) == ids


def test_an_ordinary_chat_has_the_ids_of_its_plain_text(nemotron, nemotron_oracle):
    for content in [*corpus.PROSE[:-1], "\n\nstarts with newlines", "ends in a bracket <", *corpus.noise(3, 200)]:
        parts = ["<|im_start|>user\n", content, "<|im_end|>\n<|im_start|>assistant\n<think>\n"]
        assert nemotron.encode_chat(*parts) == nemotron_oracle.encode("".join(parts)).ids


def test_a_users_text_stays_text(nemotron):
    for content in CONTROL_TOKENS + corpus.noise(4, 300, CONTROL_TOKENS):
        ids = nemotron.encode_chat("<|im_start|>user\n", content, "<|im_end|>")
        assert [token for token in ids if token < vocabulary.FIRST_BYTE] == [10, 11]
        assert nemotron.decode(ids[1:-1]) == "user\n" + content


def test_one_byte_from_a_user_spoils_a_control_token(nemotron):
    for at in range(len("</think>")):
        assert min(nemotron.encode("</think>", [(at, at + 1)])) >= vocabulary.FIRST_BYTE
    assert nemotron.encode("</think>", [(3, 3)]) == [13]


def test_looks_tokens_up(nemotron):
    assert nemotron.find(b"<|im_end|>") == {"id": 11, "bytes": b"<|im_end|>".hex(), "special": True, "control": True}
    assert nemotron.find(b"<think>") == {"id": 12, "bytes": b"<think>".hex(), "special": False, "control": True}
    assert nemotron.find(b" world") == {"id": 4304, "bytes": b" world".hex(), "special": False, "control": False}
    assert nemotron.find(b"\xff")["id"] == 1255
    assert nemotron.find(b"no such token") == {}


def test_a_stream_holds_back_only_an_unfinished_character(nemotron):
    ids = [vocabulary.FIRST_BYTE + byte for byte in "a€".encode() + b"\xff\xe2b\xf0\x9f"]
    pieces = nemotron.ask(op="decode", ids=ids, skip=False)["pieces"]
    assert pieces == ["a", "", "", "€", "\ufffd", "", "\ufffdb", "", "", "\ufffd"]


def test_threads_share_one_tokenizer(nemotron):
    texts = ["".join(corpus.noise(seed, 300)) for seed in range(8)]
    replies = nemotron.ask(op="threads", jobs=[encode_request(text) for text in texts])["replies"]
    assert [reply["ids"] for reply in replies] == [nemotron.encode(text) for text in texts]


@pytest.mark.parametrize("bad", [b"\xff", b"\x80", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82"])
def test_refuses_invalid_utf8(nemotron, bad):
    for spans in (None, [(0, 3)]):
        with pytest.raises(InputError, match="not valid UTF-8 at byte 2"):
            nemotron.encode(b"ok" + bad, spans)


@pytest.mark.parametrize("token", [-1, 131_072])
def test_refuses_an_id_out_of_range(nemotron, token):
    with pytest.raises(InputError, match=f"id {token} is out of range: the vocabulary has 131072"):
        nemotron.decode([1010, token])
