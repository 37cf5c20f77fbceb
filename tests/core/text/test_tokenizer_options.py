"""Each option of tokenizer.json, on a small vocabulary trained here: equal to `tokenizers`, or refused by name."""

import contextlib
import copy
import itertools
import json

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from core.text import corpus
from core.text.driver import InputError, OurTokenizer

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
FLAGS = ("single_word", "lstrip", "rstrip", "normalized")


@pytest.fixture(scope="module")
def trained():
    """Trained on unsplit text, so that its merges cross every place where a pre-tokenizer might wrongly cut."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=3000, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(corpus.PROSE + corpus.noise(0, 300) + 500 * ["<x>"], trainer)
    return json.loads(tokenizer.to_str()) | {"decoder": BYTE_LEVEL}


@pytest.fixture
def document(trained):
    return copy.deepcopy(trained)


@pytest.fixture
def load(build_dir, tmp_path):
    with contextlib.ExitStack() as stack:

        def load(document):
            path = tmp_path / "tokenizer.json"
            path.write_text(document if isinstance(document, str) else json.dumps(document))
            return stack.enter_context(OurTokenizer(build_dir, path))

        yield load


def assert_equals_oracle(ours, words=()):
    oracle = Tokenizer.from_file(str(ours.path))
    for text in corpus.PROSE + corpus.noise(5, 300, words):
        assert ours.encode(text, framed=True) == oracle.encode(text).ids, ascii(text)


def split(pattern, behavior="Isolated", invert=False, kind="Regex"):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": list(steps)}


def add_token(document, content, special=False, **flags):
    vocab, added = document["model"]["vocab"], document["added_tokens"]
    token = vocab.get(content, len(vocab) + sum(entry["content"] not in vocab for entry in added))
    added.append({"id": token, "content": content, "special": special, **dict.fromkeys(FLAGS, False), **flags})
    return token


@pytest.mark.parametrize(
    "steps",
    [
        [BYTE_LEVEL | {"use_regex": True, "add_prefix_space": True}],
        [{"type": "Digits", "individual_digits": True}, BYTE_LEVEL | {"use_regex": True}],
        [{"type": "Digits", "individual_digits": False}, BYTE_LEVEL | {"add_prefix_space": True}],
        [split(r"(?i:'s|'ll|'m)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"), BYTE_LEVEL],
        [split(r"\p{Han}+|[\p{Hiragana}\p{Katakana}]+"), split(r"[\p{P}\p{S}]+|\d+"), BYTE_LEVEL],
        [split(r"\s+$|^.|[\u0430-\u044f]+|\v"), BYTE_LEVEL],
        [split(r"\s", "Removed"), BYTE_LEVEL],
        [split(r"\S+", "Removed", invert=True), BYTE_LEVEL],
        [split(r"\p{N}*"), BYTE_LEVEL],
        [split(".", kind="String"), BYTE_LEVEL],
        *[
            [split(r"[\se]", behavior, invert), BYTE_LEVEL]
            for behavior in ("MergedWithPrevious", "MergedWithNext")
            for invert in (False, True)
        ],
        [split(r"\d"), {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first", "split": True}, BYTE_LEVEL],
    ],
)
def test_pre_tokenizers(load, document, steps):
    assert_equals_oracle(load(document | {"pre_tokenizer": sequence(*steps)}))


def test_a_pattern_that_outgrows_the_jit_stack(load, document):
    ours = load(document | {"pre_tokenizer": sequence(split(r"(?:a|bc)+|."), BYTE_LEVEL)})
    text = "abc" * 20_000 + "d"
    assert ours.encode(text) == Tokenizer.from_file(str(ours.path)).encode(text).ids


def test_a_runaway_pattern_fails_one_text_only(load, document):
    ours = load(document | {"pre_tokenizer": sequence(split(r"(?:a|aa)+\d"), BYTE_LEVEL)})
    with pytest.raises(InputError, match="split pattern gave up"):
        ours.encode("a" * 80)
    assert ours.decode(ours.encode("aa1")) == "aa1"


@pytest.mark.parametrize("forms", [["NFC"], ["NFD"], ["NFKC"], ["NFKD"], ["NFKD", "NFC"], []])
def test_normalizers(load, document, forms):
    normalizer = {"type": "Sequence", "normalizers": [{"type": form} for form in forms]}
    assert_equals_oracle(load(document | {"normalizer": normalizer}), ["e", "\u0301", "\u0323", "\u1100", "\u1161"])


@pytest.mark.parametrize("values", list(itertools.product([False, True], repeat=len(FLAGS))))
def test_added_token_flags(load, document, values):
    words = ["<yz>", "<yz>y", "yz>", "caf\u00e9s", "[\ufb01]"]
    assert not set(words) & set(document["model"]["vocab"])  # or the oracle's merges would yield control tokens
    for word in words:
        add_token(document, word, **dict(zip(FLAGS, values, strict=True)))
    add_token(document, "   ", normalized=not values[-1])
    ours = load(document | {"normalizer": {"type": "NFKC"}})
    assert_equals_oracle(ours, [*words, "cafe\u0301s", "[fi]", "＜yz＞", " ", "_"])


def test_merges_as_strings(load, document):
    document["model"]["merges"] = [" ".join(merge) for merge in document["model"]["merges"]]
    assert_equals_oracle(load(document))


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_ignore_merges(load, document, ignore_merges):
    token = document["model"]["vocab"]["unmergeable"] = len(document["model"]["vocab"])
    document["model"]["ignore_merges"] = ignore_merges
    assert (load(document).encode("unmergeable") == [token]) == ignore_merges


def test_the_post_processor_frames_on_request(load, document):
    ids = {name: add_token(document, name, special=True) for name in ("<bos>", "<eos>")}
    bos, eos = ({"SpecialToken": {"id": name, "type_id": 0}} for name in ids)
    single = [bos, {"Sequence": {"id": "A", "type_id": 0}}, eos]
    named = {name: {"id": name, "ids": [token], "tokens": [name]} for name, token in ids.items()}
    template = {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": named}
    ours = load(document | {"post_processor": {"type": "Sequence", "processors": [BYTE_LEVEL, template]}})
    assert_equals_oracle(ours)
    assert ours.encode("hi", framed=True) == [ids["<bos>"], *ours.encode("hi"), ids["<eos>"]]


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_merging_never_yields_a_control_token(load, document, ignore_merges):
    document["model"]["ignore_merges"] = ignore_merges
    (token,) = load(document).encode("<x>")
    assert add_token(document, "<x>") == token
    ours = load(document)
    ids = ours.encode_chat("", "<x>")
    assert token not in ids
    assert ours.decode(ids) == "<x>"
    assert ours.encode("<x>") == [token]


def test_normalizing_never_yields_a_control_token(load, document):
    token = add_token(document, "<y>", normalized=True)
    ours = load(document | {"normalizer": {"type": "NFKC"}})
    assert ours.encode("＜y＞") == [token]
    ids = ours.encode_chat("ﷺ<y>", "\u0338ﷺ＜y＞", "<y>")
    assert ids.count(token) == 2
    assert ids[-1] == token


def test_users_may_spell_added_words_and_white_space(load, document):
    word, indent = add_token(document, "zebra"), add_token(document, "\t\t\t")
    special_word = add_token(document, "HALT", special=True)
    ours = load(document)
    assert ours.encode_chat("", "\t\t\tzebra") == [indent, word]
    assert special_word not in ours.encode_chat("", "HALT")


def test_a_byte_that_the_vocabulary_lacks(load, document):
    model = document["model"]
    model["vocab"] = {"a": 0, "aa": 1, "<unk>": 2}
    model["merges"] = [["a", "a"]]
    assert_equals_oracle(load(document))
    model["unk_token"] = "<unk>"
    with pytest.raises(InputError, match="byte 98, which the vocabulary cannot spell"):
        load(document).encode("ab")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": None}, "'model' is missing"),
        ({"model": {"type": "Unigram"}}, "model 'Unigram'"),
        ({"model": {"dropout": 0.1}}, "'dropout'"),
        ({"model": {"end_of_word_suffix": "</w>"}}, "'end_of_word_suffix'"),
        ({"model": {"vocab": []}}, "'vocab' must be of type object"),
        ({"model": {"vocab": {"a": -1}}}, "id of 'a'"),
        ({"model": {"vocab": {"a": 0, "b": 0}}}, "two tokens have the id 0"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a a"]}}, "needs 'aa'"),
        ({"model": {"vocab": {"a": 0}, "merges": [["a"]]}}, "not a pair"),
        ({"added_tokens": [{"content": "<y>", "id": 1 << 40}]}, "id of '<y>'"),
        ({"normalizer": {"type": "Lowercase"}}, "normalizer 'Lowercase'"),
        ({"pre_tokenizer": None}, "no ByteLevel"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "pre-tokenizer 'Whitespace'"),
        ({"pre_tokenizer": sequence(BYTE_LEVEL, split("a"))}, "'Split' is not supported after ByteLevel"),
        ({"pre_tokenizer": sequence(split("a", "Contiguous"), BYTE_LEVEL)}, "behavior 'Contiguous'"),
        ({"pre_tokenizer": sequence(split("(a"), BYTE_LEVEL)}, "does not compile"),
        ({"pre_tokenizer": sequence(split(r"\h"), BYTE_LEVEL)}, r"'\h' in a split pattern"),
        ({"pre_tokenizer": sequence(split("[a-z&&b]"), BYTE_LEVEL)}, "'&&' in a split pattern"),
        ({"pre_tokenizer": sequence(split("a{1,3}+"), BYTE_LEVEL)}, "'}+' in a split pattern"),
        ({"post_processor": {"type": "BertProcessing"}}, "post-processor 'BertProcessing'"),
        ({"decoder": {"type": "WordPiece"}}, "decoder 'WordPiece'"),
        (None, "malformed JSON"),
    ],
)
def test_refuses_by_name(load, trained, change, cause):
    with pytest.raises(InputError, match=r"^tokenizer\.json: ") as refusal:
        load(trained | change if change else json.dumps(trained)[:-1])
    assert cause in str(refusal.value)
