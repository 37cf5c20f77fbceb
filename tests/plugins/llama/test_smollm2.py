"""A published Llama, by its name and as a GGUF, against transformers; and quantized, against llama.cpp."""

import re
import subprocess
from pathlib import Path

import gguf
import pytest
import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoTokenizer, LlamaForCausalLM

from reference import gguf_writer, llama_standin
from reference.llama_cpp import LlamaCpp, UnavailableError
from reference.probe import Script, Window
from reference.server import Server

pytestmark = pytest.mark.hub

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "In 2024,  1234567 cats (½ of them ٣) I'M SURE it's\r\n\tdef f(x):   12\n\n  вчера 今天 👍🏽<|im_end|><|im_start"
CHATS = [
    [{"role": "user", "content": "What is the capital of France?"}],
    [
        {"role": "system", "content": "You answer briefly."},
        {"role": "user", "content": "My name is Zoë, and I have 12 cats. 🐈"},
        {"role": "assistant", "content": "Nice to meet you."},
        {"role": "user", "content": "What is my name?"},
    ],
    [{"role": "user", "content": "Write a Python function that adds two numbers."}],
]

PASSAGE = """The harbour town woke slowly in winter. Fishermen came down to the quay before dawn, checked their nets \
by lamplight, and waited for the tide to turn. The baker opened her shop at six, and the smell of bread drifted \
along the narrow streets. Children walked to school in pairs, stopping to watch the boats leave one after another.

A tide is the rise and fall of the sea, and it is caused by the gravity of the Moon and the Sun. Most coasts have two \
high tides and two low tides each day. When the Sun and the Moon are in line, their forces add up and the tides are \
larger than usual; these are called spring tides. A week later the two pull at right angles, and the tides are small.

To make bread, mix flour, water, salt and yeast in a large bowl. Knead the dough for ten minutes, until it is smooth, \
then cover it and leave it in a warm place for an hour. Shape it into a loaf, let it rise again, and bake it in a hot \
oven until the crust is brown. Let it cool before you cut it.

In the evening the boats came home, and the catch was weighed and sold. The old men sat by the fire and told the same \
stories that they had told the night before, and nobody minded. Outside, the wind rose, and it began to rain."""
# Each of llama-quantize's mixes, and a type that it must hold. Only the MLP's down projections have rows of whole
# 256-value blocks; the other matrices fall back on the types of 32 values.
MIXES = {
    **{name: name for name in ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q6_K", "IQ4_NL", "IQ4_XS")},
    **{name: name for name in ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ3_S")},
    **{"IQ2_M": "IQ2_S", "Q2_K_S": "Q2_K", "Q2_K": "Q3_K", "Q3_K_M": "Q4_K", "Q4_K_S": "Q4_K", "Q4_K_M": "Q6_K"},
    **{"Q5_K_M": "Q5_K", "MXFP4_MOE": "MXFP4"},
}


@pytest.fixture(scope="module")
def folder():
    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"]))


@pytest.fixture(scope="module")
def tokenizer(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def turns(folder, tokenizer):
    """Each chat with its prompt and greedy reply."""
    model = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    turns = []
    for messages in CHATS:
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        prompt = inputs["input_ids"][0].tolist()
        reply = model.generate(**inputs, do_sample=False, max_new_tokens=40)[0, len(prompt) :].tolist()
        turns.append((messages, prompt, reply))
    return turns


@pytest.fixture(scope="module")
def converted(folder, tokenizer, tmp_path_factory):
    metadata, tensors = llama_standin.as_gguf(folder)
    metadata |= {
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.add_bos_token": None,
        "tokenizer.ggml.bos_token_id": tokenizer.bos_token_id,
        "tokenizer.ggml.eos_token_id": tokenizer.eos_token_id,
        "tokenizer.chat_template": tokenizer.chat_template,
    }
    (file,) = gguf_writer.write(tmp_path_factory.mktemp("smollm2") / "smollm2.gguf", metadata, tensors)
    yield file
    file.unlink()


def run(build_dir, *arguments):
    done = subprocess.run(
        [build_dir / "bin/tf-host", *arguments], input="", capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("form", ["name", "gguf"])
def test_it_is_served_as_in_transformers(build_dir, folder, tokenizer, turns, form, target, request):
    model = MODEL if form == "name" else request.getfixturevalue("converted")
    # transformers builds a GPT-2 tokenizer of its own, without this file's step that parts digits.
    published = Tokenizer.from_file(str(folder / "tokenizer.json"))
    with Server(build_dir, "--model", model, "--target", target) as server:
        assert server.post("/tokenize", prompt=TEXT)["tokens"] == published.encode(TEXT).ids
        for messages, prompt, expected in turns:
            assert server.post("/tokenize", messages=messages)["tokens"] == prompt
            reply = server.post(
                "/v1/chat/completions", messages=messages, temperature=0, max_tokens=40, return_token_ids=True
            )
            assert reply["usage"]["prompt_tokens"] == len(prompt)
            assert reply["choices"][0]["token_ids"] == expected
            assert reply["choices"][0]["message"]["content"] == tokenizer.decode(expected, skip_special_tokens=True)


def test_it_chats_with_no_other_flag(build_dir):
    """The reply is sampled, so any words will do."""
    assert re.search(r"\w", run(build_dir, "chat", "--model", MODEL, "Hello"))


def test_verify_passes_with_the_perplexity_that_the_manual_gives(build_dir, target):
    report = run(build_dir, "verify", "--model", MODEL, "--target", target)
    print(report)
    assert "FAULT" not in report
    assert round(float(re.search(r"([\d.]+) over \d+ tokens", report)[1]), 1) == 18.3


@pytest.fixture(scope="module")
def llama_cpp(build_dir):
    try:
        return LlamaCpp(build_dir)
    except UnavailableError as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="module")
def importance(llama_cpp, converted):
    return llama_cpp.importance(converted, PASSAGE, converted.with_name("importance.gguf"))


@pytest.fixture(scope="module", params=MIXES)
def quantized(llama_cpp, converted, importance, request):
    mix = request.param
    # The quantizer is many times slower with an importance matrix, and gives MXFP4 to experts alone unless told to.
    flags = ["--imatrix", importance] if mix.startswith(("IQ1", "IQ2", "IQ3_XXS", "Q2_K_S")) else []
    flags += ["--tensor-type", "ffn_down=mxfp4"] if mix == "MXFP4_MOE" else []
    file = llama_cpp.quantize(converted, mix, converted.with_name(f"{mix}.gguf"), *flags)
    assert MIXES[mix] in {tensor.tensor_type.name for tensor in gguf.GGUFReader(file).tensors}
    yield file
    file.unlink()


@pytest.mark.slow
def test_a_quantized_file_has_the_perplexity_that_llama_cpp_finds(build_dir, llama_cpp, quantized, target):
    tokens, theirs = llama_cpp.logits(quantized, PASSAGE)
    script = Script(lanes=1, context=512)
    stream = script.open(0)
    for first in range(0, len(tokens), 32):
        script.round(Window(stream, tokens[first : first + 32]))
    ours = script.run(build_dir, quantized, target).kept(stream, "logits")

    def perplexity(logits):
        return torch.nn.functional.cross_entropy(torch.tensor(logits[:-1]), torch.tensor(tokens[1:])).exp().item()

    print(f"{quantized.stem}: {perplexity(ours):.3f}, and {perplexity(theirs):.3f} in llama.cpp")
    assert perplexity(ours) == pytest.approx(perplexity(theirs), rel=0.02)
