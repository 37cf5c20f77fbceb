"""A synthetic tokenizer.json laid out as Nemotron's: 1,000 added tokens, 256 bytes, then merged tokens."""

import itertools
import string
from collections.abc import Iterator
from typing import Any

FIRST_BYTE = 1000
FIRST_WORD = FIRST_BYTE + 256

NAMED_TOKENS = {
    0: "<unk>",
    1: "<s>",
    2: "</s>",
    10: "<|im_start|>",
    11: "<|im_end|>",
    12: "<think>",
    13: "</think>",
    14: "<tool_call>",
    15: "</tool_call>",
    16: "<tool_response>",
    17: "</tool_response>",
    18: "<image>",
    19: "<img>",
    20: "</img>",
}
NOT_SPECIAL = range(12, 18)

TEKKEN_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def byte_symbols() -> list[str]:
    """Byte-level BPE's character for each byte: itself if visible, else the next one from U+0100 up."""
    spare = itertools.count(256)
    return [chr(byte if chr(byte).isprintable() and byte != ord(" ") else next(spare)) for byte in range(256)]


def _words(space: str) -> Iterator[str]:
    """Runs of small letters, shortest first, with and without a leading space. Each extends an earlier one."""
    for length in itertools.count(1):
        for first in space + string.ascii_lowercase:
            for rest in itertools.product(string.ascii_lowercase, repeat=length):
                yield first + "".join(rest)


def tokenizer_json(size: int) -> dict[str, Any]:
    added = [NAMED_TOKENS.get(token, f"<SPECIAL_{token}>") for token in range(FIRST_BYTE)]
    symbols = byte_symbols()
    words = list(itertools.islice(_words(symbols[ord(" ")]), size - FIRST_WORD))
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
    split = {"type": "Split", "pattern": {"Regex": TEKKEN_PATTERN}, "behavior": "Isolated", "invert": False}
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": token, "content": text, **flags, "special": token not in NOT_SPECIAL}
            for token, text in enumerate(added)
        ],
        "normalizer": None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, byte_level]},
        "post_processor": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "dropout": None,
            "unk_token": None,
            "continuing_subword_prefix": None,
            "end_of_word_suffix": None,
            "fuse_unk": False,
            "byte_fallback": False,
            "ignore_merges": True,
            "vocab": {text: token for token, text in enumerate(added + symbols + words)},
            "merges": [[word[:-1], word[-1]] for word in words],
        },
    }
