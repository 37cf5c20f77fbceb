"""The real Tekken vocabulary, which the mistral-common package ships, as a tokenizer.json in Nemotron's layout."""

import base64
import importlib.metadata
import json
from pathlib import Path
from typing import Any

from reference import vocabulary

SOURCE = "mistral_common/data/tekken_240911.json"


def _merges(ranks: dict[str, int]) -> list[list[str]]:
    """Tekken joins any two tokens that spell a third, by the third's rank; so every such cut of a token is a merge."""
    merges = []
    for token in ranks:
        cuts = [[token[:at], token[at:]] for at in range(1, len(token)) if token[:at] in ranks and token[at:] in ranks]
        merges += sorted(cuts, key=lambda cut: ranks[cut[0]])
    return merges


def tokenizer_json() -> dict[str, Any]:
    source = json.loads(Path(str(importlib.metadata.distribution("mistral-common").locate_file(SOURCE))).read_bytes())
    count = source["config"]["default_vocab_size"] - vocabulary.FIRST_BYTE
    symbols = vocabulary.byte_symbols()
    ranks = {
        "".join(symbols[byte] for byte in base64.b64decode(entry["token_bytes"])): entry["rank"]
        for entry in source["vocab"][:count]
    }

    document = vocabulary.tokenizer_json(vocabulary.FIRST_WORD)
    document["pre_tokenizer"]["pretokenizers"][0]["pattern"] = {"Regex": source["config"]["pattern"]}
    document["model"]["vocab"] |= {token: vocabulary.FIRST_BYTE + rank for token, rank in ranks.items()}
    document["model"]["merges"] = _merges(ranks)
    return document
