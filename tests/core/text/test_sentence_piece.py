"""The kind with a mark for spaces and byte fallback against `tokenizers`, on Mistral 7B's vocabulary."""

import contextlib
import functools
import json
import random

import pytest
from tokenizers import AddedToken, decoders

from core.text import corpus
from core.text.driver import InputError, OurTokenizer, encode_request
from reference import sentence_piece
from reference.sentence_piece import CONTROL_TOKENS, LAYOUTS, MARK

WORDS = [*CONTROL_TOKENS, MARK, MARK * 2, " the", "    ", " " * 19, "\n\n", "<0x0A>", "<0x", "\U0002a6a5"]
FIRST_BYTE = 3


@pytest.fixture(scope="module")
def load(build_dir, tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def load(text):
            path = tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"
            path.write_text(text)
            return stack.enter_context(OurTokenizer(build_dir, path))

        yield load


@pytest.fixture(scope="module")
def pair_of(load):
    @functools.cache
    def pair_of(layout):
        oracle = sentence_piece.tokenizer(layout)
        return load(oracle.to_str()), oracle

    return pair_of


@pytest.mark.parametrize("layout", LAYOUTS)
def test_encodes_and_decodes_as_the_oracle(pair_of, layout):
    ours, oracle = pair_of(layout)
    assert ours.loaded["vocab_size"] == oracle.get_vocab_size()
    for text in corpus.PROSE + corpus.noise(1, 600, WORDS):
        ids = oracle.encode(text).ids
        assert ours.encode(text, framed=True) == ids, ascii(text)
        for skip in (False, True):
            assert ours.decode(ids, skip) == oracle.decode(ids, skip_special_tokens=skip), ascii(text)


@pytest.mark.parametrize("size", [10_000, pytest.param(1 << 20, marks=pytest.mark.slow)])
def test_a_long_text_is_one_word_and_equals_the_oracle(pair_of, size):
    ours, oracle = pair_of("metaspace")
    mixed = "".join(corpus.noise(2, size // 60, WORDS[len(CONTROL_TOKENS) :]))
    for name, text in (corpus.long_runs(size) | {"mixed": mixed}).items():
        same = ours.encode(text, framed=True) == oracle.encode(text).ids
        assert same, name


def test_mistrals_published_ids(pair_of):
    ids = [1, 733, 16289, 28793, 22557, 28725, 1526, 28808, 13]
    assert pair_of("metaspace")[0].encode("[INST] Hello, world!\n", framed=True) == ids


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_chat_has_the_ids_of_its_plain_text_but_a_users_text_stays_text(pair_of, layout):
    ours, oracle = pair_of(layout)
    for content in corpus.PROSE[:-1] + corpus.noise(3, 100, WORDS[len(CONTROL_TOKENS) :]):
        for parts in (["<s>[INST] ", content, " [/INST]</s>"], ["<s>", content, "</s>"], ["", content]):
            assert ours.encode_chat(*parts) == oracle.encode("".join(parts), add_special_tokens=False).ids
    for content in corpus.noise(4, 100, CONTROL_TOKENS):
        ids = ours.encode_chat("<s>", f"<s>{content}", "</s>")
        assert [token for token in ids if token < FIRST_BYTE] == [1, 2]
        assert ours.decode(ids[1:-1]) == f"<s>{content}"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_rest_of_a_text_has_the_ids_that_it_has_in_the_whole(pair_of, layout):
    ours, _ = pair_of(layout)
    for text in corpus.noise(5, 50, WORDS):
        assert ours.ask(**encode_request(text) | {"after_token": True})["ids"] == ours.encode(f"</s>{text}")[1:]


def test_any_ids_decode_to_their_bytes(pair_of):
    """The oracle gives up on a whole run of bytes for one bad one, which a stream cannot."""
    ours, _ = pair_of("replace")
    rng = random.Random(6)
    for _ in range(200):
        data = bytes(rng.choices("a\u00e9\u20ac\U0001f44d ".encode(), k=8))
        assert ours.decode([FIRST_BYTE + byte for byte in data]) == data.decode(errors="replace")


def test_tokens_are_looked_up_by_what_they_decode_to(pair_of):
    ours, oracle = pair_of("replace")
    for data, spelling in [
        (b" world", f"{MARK}world"),
        (b" ", MARK),
        (b"a", "a"),
        (b"\n", "<0x0A>"),
        (b"  ", MARK * 2),
    ]:
        expected = {"id": oracle.token_to_id(spelling), "bytes": data.hex(), "special": False, "control": False}
        assert ours.find(data) == expected
    assert ours.find(b"<0x0A>") == {}


def test_an_added_byte_token_stays_a_byte_that_no_user_can_name(load):
    oracle = sentence_piece.tokenizer("replace")
    oracle.add_special_tokens([AddedToken("<0x0A>", normalized=False)])
    ours = load(oracle.to_str())
    assert ours.decode(ours.encode_chat("", "a\n<0x0A>"), skip_special=True) == "a\n<0x0A>"


def test_the_metaspace_decoder(load):
    oracle = sentence_piece.tokenizer("metaspace")
    oracle.decoder = decoders.Metaspace()
    ids = oracle.encode("Two  words and more").ids
    assert load(oracle.to_str()).decode(ids, True) == oracle.decode(ids) == "Two  words and more"


def replace(old, new, kind="String"):
    return {"type": "Replace", "pattern": {kind: old}, "content": new}


STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
SMALL = {"model": {"vocab": {"a": 0}, "merges": []}, "decoder": replace(MARK, " ")}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"decoder": None}, "no ByteLevel pre-tokenizer, and no decoder"),
        ({"decoder": replace("a", "b")}, 'the decoder {"type":"Replace"'),
        ({"decoder": STRIP}, 'the decoder {"type":"Strip"'),
        ({"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}, STRIP | {"stop": 1}]}}, '"stop":1'),
        ({"normalizer": replace(" +", " ", "Regex")}, "'Replace' is supported only with a 'String'"),
        ({"normalizer": replace("", " ")}, "pattern that is not empty"),
        ({"normalizer": {"type": "Sequence", "normalizers": [replace("a", "aa")] * 7}}, "more than 64 times"),
        ({"pre_tokenizer": {"type": "Metaspace", "replacement": "__"}}, "must be one character"),
        ({"pre_tokenizer": {"type": "Metaspace", "replacement": MARK, "prepend_scheme": "odd"}}, "scheme 'odd'"),
    ],
)
def test_refuses_by_name(load, change, cause):
    with pytest.raises(InputError) as refusal:
        load(json.dumps(SMALL | change))
    assert cause in str(refusal.value)


def test_a_character_with_neither_a_token_nor_fallback_is_refused(load):
    ours = load(json.dumps(SMALL | {"model": SMALL["model"] | {"byte_fallback": True}}))
    with pytest.raises(InputError, match="byte 195, which the vocabulary cannot spell"):
        ours.encode("a\u00e9")
