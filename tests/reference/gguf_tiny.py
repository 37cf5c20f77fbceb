"""The least GGUF that loads: one MLP block that adds nothing, so that its output is the token's embedding."""

from dataclasses import replace

import numpy as np

from reference import gguf_writer
from reference.geometry import TOY_NANO
from reference.gguf_blocks import Stored, plain
from reference.vocabulary import tokenizer_json

GEOMETRY = replace(TOY_NANO, pattern="-", hidden=512, mlp_width=32, vocab=1280)


def metadata() -> gguf_writer.Json:
    return gguf_writer.model_metadata(GEOMETRY) | gguf_writer.tokenizer_metadata(tokenizer_json(GEOMETRY.vocab))


def tensors() -> dict[str, Stored]:
    """The head is tied to the embeddings."""
    g = GEOMETRY
    return {
        "token_embd.weight": plain(np.random.default_rng(0).normal(size=(g.vocab, g.hidden)), "F16"),
        "output_norm.weight": plain(np.ones(g.hidden)),
        "blk.0.attn_norm.weight": plain(np.ones(g.hidden)),
        "blk.0.ffn_up.weight": plain(np.zeros((g.mlp_width, g.hidden))),
        "blk.0.ffn_down.weight": plain(np.zeros((g.hidden, g.mlp_width))),
    }
