"""The same files in llama.cpp: token ids and logits. `pytest -s` prints each error and its bound."""

from dataclasses import replace

import numpy as np
import pytest

from reference import gguf_blocks, gguf_standin, gguf_tiny, gguf_writer, llama_standin, sentence_piece, tekken
from reference.bounds import Bounds
from reference.geometry import BLOCK_TYPES
from reference.llama_cpp import EightBitBounds, LlamaCpp, UnavailableError
from reference.probe import Script, Window
from reference.server import Server

pytestmark = pytest.mark.slow

TEXT = "The ferry didn't leave until 7:45, so we've waited on the quay and counted 12 gulls, twice over. " * 2

# This llama.cpp loads neither per-layer expert counts nor an MTP head, so Bolt's layers are all alike here.
UNIFORM = replace(gguf_standin.KINDS["super"], mtp=False)
MODELS = {
    "super": (UNIFORM, gguf_blocks.TYPES),
    "uniform-bolt": (replace(UNIFORM, latent=256), ("IQ2_XXS", "NVFP4", "Q8_0")),
    "lightning": (gguf_standin.KINDS["lightning"], gguf_blocks.TYPES),
    "dense": (replace(gguf_standin.KINDS["dense"], hidden=512), gguf_blocks.TYPES),
}


@pytest.fixture(scope="module")
def llama(build_dir):
    try:
        return LlamaCpp(build_dir)
    except UnavailableError as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="module", params=MODELS)
def pair(request, tmp_path_factory):
    geometry, types = MODELS[request.param]
    return gguf_standin.write(geometry, tmp_path_factory.mktemp(request.param), types)


def kinds_of(pair):
    return [BLOCK_TYPES[letter] for letter in pair.geometry.pattern]


def assert_logits_match(build_dir, llama, tensors, kinds, ours, theirs, bounds_type):
    tokens, expected = llama.logits(theirs, TEXT)
    script = Script(lanes=1, context=512)
    stream = script.open(0)
    for first in range(0, len(tokens), 32):
        script.round(Window(stream, tokens[first : first + 32]))
    trace = script.run(build_dir, ours, "cpu", trace=True).trace(stream)

    def power(values):
        return float(np.square(values).mean())

    residuals = [tensors["token_embd.weight"].values()[tokens], *(trace.outputs[i] for i in sorted(trace.outputs))]
    blocks = [
        (kind, power(before), power(after - before))
        for kind, before, after in zip(kinds, residuals, residuals[1:], strict=False)
    ]
    longest_sum = max(stored.values().shape[-1] for stored in tensors.values())
    integers = any(stored.type.startswith("Q") for stored in tensors.values())
    bound = bounds_type("cpu", longest_sum, integers).logits(blocks, power(residuals[-1]))
    errors = np.sqrt(np.square(trace.logits - expected).mean(1) / power(expected))
    print(f"{len(tokens)} rows: median error {np.median(errors):.2e}, worst {errors.max():.2e}, bound {bound:.2e}")
    # A near-tie flips an expert in some rows, and llama.cpp does not say which it chose.
    assert (np.median(errors) if "moe" in kinds else errors.max()) <= bound


def test_logits_match_within_its_8_bit_activations(build_dir, llama, pair, tmp_path):
    parts = gguf_writer.write(tmp_path / "split.gguf", pair.metadata, pair.tensors, tensors_per_part=20)
    assert_logits_match(build_dir, llama, pair.tensors, kinds_of(pair), parts[0], parts[0], EightBitBounds)


def test_logits_match_closely_when_it_reads_the_same_values_as_floats(build_dir, llama, pair, tmp_path):
    floats = {name: gguf_blocks.plain(stored.values()) for name, stored in pair.tensors.items()}
    (file,) = gguf_writer.write(tmp_path / "floats.gguf", pair.metadata, floats)
    assert_logits_match(build_dir, llama, pair.tensors, kinds_of(pair), pair.file, file, Bounds)


@pytest.mark.parametrize("kind", ["plain", "linear-biased", "llama3-tied"])
def test_a_llamas_logits_match(build_dir, llama, tmp_path, kind):
    # llama-results can only write logits that fill a multiple of 16 bytes.
    metadata, tensors = llama_standin.as_gguf(llama_standin.write(kind, tmp_path / "toy", vocab=1500), "F32")
    (file,) = gguf_writer.write(tmp_path / "llama.gguf", metadata, tensors)
    kinds = ["attention", "gated_mlp"] * metadata["llama.block_count"]
    assert_logits_match(build_dir, llama, tensors, kinds, file, file, Bounds)


@pytest.fixture(scope="module")
def real_vocabulary():
    return gguf_writer.tokenizer_metadata(tekken.tokenizer_json())


@pytest.mark.parametrize(
    "pre",
    [
        "tekken",
        "llama-bpe",
        "dbrx",
        "qwen2",
        "qwen35",
        "gpt-4o",
        "deepseek-v3",
        "smollm",
        "gpt-2",
        "olmo",
        "SentencePiece",
    ],
)
def test_token_ids_match(build_dir, llama, real_vocabulary, tmp_path, pre):
    keys = real_vocabulary | {"tokenizer.ggml.pre": pre, "tokenizer.ggml.add_bos_token": None}
    if pre == "SentencePiece":
        keys = sentence_piece.gguf_metadata()
    table = gguf_blocks.Stored("IQ2_XXS", np.zeros((len(keys["tokenizer.ggml.tokens"]), 2 * 66), np.uint8))
    tensors = gguf_tiny.tensors() | {"token_embd.weight": table}
    (file,) = gguf_writer.write(tmp_path / "tiny.gguf", gguf_tiny.metadata() | keys, tensors)
    text = (
        f"{TEXT}I'M SURE it's McAllister's iPhone, 1234567.\r\n\tdef f(x):  # ok\n\n\n// c/\n   trail  \n"
        "<|im_start|>user\nL'été à Besançon, вчера шёл снег, 今天下雨。👍🏽<|im_end|>\n<think></think><|im_start"
        f"</s>next{' ' * 37}line </s> \U0002a6a5"
    )
    with Server(build_dir, "--model", file, "--target", "cpu") as server:
        assert server.post("/tokenize", prompt=text)["tokens"] == llama.tokenize(file, text)
