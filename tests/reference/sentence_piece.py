"""Mistral 7B's real vocabulary, which the mistral-common package ships, as a tokenizer.json or a GGUF's keys."""

import functools
import importlib.metadata
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

SOURCE = "mistral_common/data/tokenizer.model.v1"
MARK = "\u2581"
NORMAL = 1
CONTROL_TOKENS = ("<unk>", "<s>", "</s>")
# Those of Llama 2, of Mistral and of Gemma, and Metaspace's defaults.
LAYOUTS = ("prepend", "metaspace", "replace", "metaspace-split")


class Piece(NamedTuple):
    text: str
    score: float
    type: int  # numbered as in a GGUF


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Of a protocol buffer, by number."""
    at = 0

    def varint() -> int:
        nonlocal at
        start = at
        while message[at] & 0x80:
            at += 1
        at += 1
        return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(message[start:at]))

    while at < len(message):
        number, wire_type = divmod(varint(), 8)
        if wire_type == 0:
            yield number, varint()
        else:
            size = varint() if wire_type == 2 else 4
            at += size
            yield number, message[at - size : at]


@functools.cache
def pieces() -> list[Piece]:
    model = Path(str(importlib.metadata.distribution("mistral-common").locate_file(SOURCE))).read_bytes()
    entries = [dict(_fields(value)) for number, value in _fields(model) if number == 1]
    return [Piece(entry[1].decode(), struct.unpack("<f", entry[2])[0], entry.get(3, NORMAL)) for entry in entries]


@functools.cache
def merges() -> list[tuple[str, str]]:
    """In the order that transformers gives them."""
    scores = {piece.text: piece.score for piece in pieces()}
    cuts = [(text[:at], text[at:]) for text in scores for at in range(1, len(text))]
    joined = [(left, right) for left, right in cuts if left in scores and right in scores]
    return sorted(joined, key=lambda cut: (scores["".join(cut)], *map(len, cut)), reverse=True)


def tokenizer(layout: str) -> Tokenizer:
    vocabulary = {piece.text: token for token, piece in enumerate(pieces())}
    made = Tokenizer(models.BPE(vocabulary, merges(), unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    made.add_special_tokens([AddedToken(text, normalized=False) for text in CONTROL_TOKENS])
    made.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    steps = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    if layout == "prepend":
        made.normalizer = normalizers.Sequence([normalizers.Prepend(MARK), normalizers.Replace(" ", MARK)])
    elif layout == "metaspace":
        made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    elif layout == "metaspace-split":
        made.pre_tokenizer = pre_tokenizers.Metaspace()
    else:
        made.normalizer = normalizers.Replace(" ", MARK)
        made.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
        made.add_tokens([AddedToken(text, normalized=False) for text in ("\n\n", MARK * 2, MARK * 4)])
        steps.pop()
    made.decoder = decoders.Sequence(steps)
    return made


def gguf_metadata() -> dict[str, Any]:
    texts, scores, types = map(list, zip(*pieces(), strict=True))
    keys: dict[str, Any] = {"model": "llama", "pre": "default", "tokens": texts, "scores": scores, "token_type": types}
    keys |= {"merges": None, "bos_token_id": 1, "eos_token_id": 2, "add_bos_token": None}
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
