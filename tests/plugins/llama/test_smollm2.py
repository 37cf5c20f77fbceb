"""A published Llama through the host, by its name and as a GGUF, against transformers."""

import re
import subprocess
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoTokenizer, LlamaForCausalLM

from reference import gguf_writer, llama_standin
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
