"""The stand-ins have the published layout, and the properties that tests and benchmarks rely on."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from reference import pools, standin
from reference.decoding import read_weights
from reference.geometry import FULL, FULL_SUPER, TOY, TOY_SUPER
from reference.layout import Layout
from reference.oracle import BoltOracle
from reference.vocabulary import FIRST_BYTE, FIRST_WORD, tokenizer_json


def test_the_full_layout_has_the_published_counts():
    layout = Layout(FULL, np.random.default_rng(0))
    shards = standin.split_into_shards(layout, FULL.shards)
    names = {tensor.name for tensors in shards.values() for tensor in tensors}
    assert len(shards) == 90
    assert all(shards.values())
    assert len(names) == 28_885
    assert sum(not name.startswith("language_model.") for name in names) == 394
    assert sum(tensor.parameters for tensor in layout.tensors()) == 74_042_720_768
    assert Counter(layout.formats.values()) == {"IQ2_XXS": 27_728, "Q8_0": 113, "NVFP4": 80}


def test_the_full_super_has_the_published_sizes():
    layout = Layout(FULL_SUPER, np.random.default_rng(0))
    shards = standin.split_into_shards(layout, FULL_SUPER.shards)
    assert len(shards) == 88
    assert all(shards.values())

    def gigabytes(*prefixes):
        return sum(tensor.nbytes for tensor in layout.tensors() if tensor.name.startswith(prefixes)) / 1e9

    assert gigabytes("language_model.backbone.", "language_model.lm_head.") == pytest.approx(71.53, abs=0.005)
    assert gigabytes("language_model.mtp.") == pytest.approx(1.77, abs=0.005)
    assert gigabytes("") == pytest.approx(75.0, abs=0.05)
    assert {tensor.shape for tensor in layout.tensors() if tensor.name.endswith("input_scale")} == {(), (1,)}


def test_the_seed_decides_every_byte(tmp_path):
    def shards(name, seed):
        return [path.read_bytes() for path in sorted(standin.write("toy", tmp_path / name, seed).glob("*.safetensors"))]

    assert shards("first", 1) == shards("again", 1) != shards("other", 2)


@pytest.mark.parametrize("geometry", [TOY, TOY_SUPER], ids=["bolt", "super"])
def test_tiled_matrices_keep_their_scale_and_repeat_no_row(tmp_path, monkeypatch, geometry):
    monkeypatch.setattr(pools, "POOL_BYTES", 80_000)
    weights = read_weights(standin.write(geometry, tmp_path), "cpu")
    for name, values in weights.items():
        if values.ndim == 2:
            assert len(values.unique(dim=0)) == len(values), name
        if name.endswith(("in_proj.weight", "up_proj.weight", "k_proj.weight", "gate.weight")):
            assert float(values.std()) * values.shape[1] ** 0.5 == pytest.approx(1, rel=0.15), name


def test_the_full_vocabulary_is_printable_and_has_nemotrons_ids():
    tokenizer = Tokenizer.from_str(json.dumps(tokenizer_json(FULL.vocab)))
    assert tokenizer.get_vocab_size() == 131_072
    assert tokenizer.encode("<|im_start|>\n<think>!<|im_end|>").ids == [10, 1010, 12, 1033, 11]
    texts = tokenizer.decode_batch([[token] for token in range(FULL.vocab)], skip_special_tokens=False)
    assert all(text.isascii() and text.isprintable() for text in texts[:FIRST_BYTE] + texts[FIRST_WORD:])
    text = "Grüße aus 東京, 2048 times\r\n  over\x00"
    assert tokenizer.decode(tokenizer.encode(text).ids) == text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("full", "greedy"), [(FULL, True), (FULL, False), (FULL_SUPER, True)], ids=["greedy", "sampled", "super"]
)
def test_routing_spreads_through_all_88_blocks(tmp_path, full, greedy):
    """The full stand-in's blocks, scales and expert counts, made narrow; 16 streams decode side by side."""
    streams, steps = 16, 48
    narrow = replace(
        full,
        experts=tuple((count, 32) for count, _ in full.experts),
        quantized=False,
        tower=None,
        vocab=32768,
        hidden=512,
        mamba_heads=16,
        mamba_head_dim=16,
        mamba_groups=1,
        heads=4,
        head_dim=64,
        latent=32,
        shared_width=256,
    )
    model = BoltOracle(standin.write(narrow, tmp_path)).model
    distinct = {block: [] for block in narrow.experts_by_block()}
    for block, counts in distinct.items():
        router = model.model.layers[block].mixer.gate
        router.register_forward_hook(lambda _router, _rows, out, counts=counts: counts.append(len(out[2].unique())))
    sizes = []
    model.model.norm_f.register_forward_pre_hook(lambda _norm, rows: sizes.append(float(rows[0].std())))

    torch.manual_seed(0)
    tokens, cache, replies = torch.randint(FIRST_WORD, narrow.vocab, (streams, 8)), None, []
    for _ in range(1 + steps):
        output = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
        cache, logits = output.past_key_values, output.logits[:, -1]
        tokens = logits.argmax(1, keepdim=True) if greedy else logits.softmax(1).multinomial(1)
        replies += tokens.flatten().tolist()

    shares = [
        np.mean(distinct[block][1:]) / (count * (1 - (1 - narrow.top_k / count) ** streams))
        for block, (count, _) in narrow.experts_by_block().items()
    ]
    print(f"experts touched, over uniform routing's: {min(shares):.3f} to {max(shares):.3f}")
    print(f"{len(set(replies))} distinct tokens of {len(replies)}; residual RMS {min(sizes):.1f} to {max(sizes):.1f}")
    assert all(0.9 < share < 1.1 for share in shares), shares
    assert all(1.05 < size / narrow.embedding_rms < 1.2 for size in sizes)
    assert len(set(replies)) > 0.8 * len(replies), "streams loop, or meet"
    assert min(replies) >= FIRST_WORD
