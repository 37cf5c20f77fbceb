"""The GPT-2 example: its ops under the contract, a toy block by block, and a published model through the host."""

import json
import subprocess

import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from reference.parity import assert_within_bounds, compare
from reference.probe import mixed_script
from reference.server import Server
from reference.toys import VOCAB, ToyOracle, save_toy


@pytest.mark.parametrize("op", ["layer_norm", "add_positions"])
def test_an_op_keeps_the_contract(build_dir, op, target):
    command = [build_dir / "bin/tf-check", build_dir / "examples/gpt2.so", "--target", target, "--filter", op, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    passed = {line["gate"] for line in json.loads(done.stdout)["results"] if line["verdict"] == "PASS"}
    assert passed >= {"nonfinite", "repeat", "shapes", "rows"}


@pytest.mark.parametrize("tied", [True, False])
def test_toy_matches_transformers(build_dir, tmp_path, tied, target):
    ids = {"bos_token_id": 1, "eos_token_id": 2}
    config = GPT2Config(vocab_size=VOCAB, n_embd=192, n_head=3, n_inner=328, n_layer=2, tie_word_embeddings=tied, **ids)
    # Queries, keys and values share a matrix. This factor gives the scores a variance of 4.
    save_toy(tmp_path, config, {"c_attn.weight": 2**0.5})
    script, stream = mixed_script(VOCAB)
    trace = script.run(build_dir, tmp_path, target, trace=True, plugins="examples").trace(stream)
    assert_within_bounds(compare(trace, ToyOracle(tmp_path, trace), target))


PROMPTS = ["The capital of France is", "Zoë has 12 cats 🐈, and", "def add(a, b):\n    return"]


@pytest.mark.hub
def test_distilgpt2_completes_as_in_transformers(build_dir):
    """On the CPU alone: under CUDA's roundings a near-tie may go either way."""
    folder = snapshot_download(
        "distilbert/distilgpt2", allow_patterns=["*config.json", "tokenizer.json", "*.safetensors"]
    )
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32)
    with Server(build_dir, "--plugin", build_dir / "examples", "--model", folder, "--target", "cpu") as server:
        for prompt in PROMPTS:
            inputs = tokenizer(prompt, return_tensors="pt")
            count = inputs["input_ids"].shape[1]
            expected = model.generate(**inputs, do_sample=False, max_new_tokens=30)[0, count:].tolist()

            reply = server.post("/v1/completions", prompt=prompt, temperature=0, max_tokens=30, return_token_ids=True)
            assert reply["usage"]["prompt_tokens"] == count
            assert reply["choices"][0]["token_ids"] == expected
            assert reply["choices"][0]["text"] == tokenizer.decode(expected, skip_special_tokens=True)
