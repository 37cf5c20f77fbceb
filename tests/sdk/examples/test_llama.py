"""The example plugin against transformers: a toy block by block, and a published model through the host."""

import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

from reference.oracle import LlamaOracle
from reference.parity import assert_within_bounds, compare
from reference.probe import mixed_script
from reference.server import Server

VOCAB = 1499
ROPES = {
    "default": {},
    "linear": {"factor": 4.0},
    "llama3": {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 256},
}


def write_toy(folder, rope, tied, activation):
    """Scaled as the Bolt stand-ins are, which the bounds assume."""
    config = LlamaConfig(
        vocab_size=VOCAB,
        hidden_size=200,
        intermediate_size=328,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=64,
        rope_parameters={"rope_type": rope, "rope_theta": 50000.0, **ROPES[rope]},
        hidden_act=activation,
        tie_word_embeddings=tied,
    )
    torch.manual_seed(0)
    model = LlamaForCausalLM(config).requires_grad_(False)
    for name, weights in model.named_parameters():
        if weights.ndim == 1:
            weights.uniform_(0.5, 1.4)
        elif "embed_tokens" in name:
            weights.normal_()
        else:
            weights.normal_(std=(2 if "q_proj" in name else 1) * weights.shape[1] ** -0.5)
    model.bfloat16().save_pretrained(folder)


@pytest.mark.parametrize(
    ("rope", "tied", "activation"),
    [("default", False, "silu"), ("linear", False, "gelu_pytorch_tanh"), ("llama3", True, "silu")],
)
def test_toy_matches_transformers(build_dir, tmp_path, rope, tied, activation, target):
    write_toy(tmp_path, rope, tied, activation)
    script, stream = mixed_script(VOCAB)
    trace = script.run(build_dir, tmp_path, target, trace=True, plugins="examples").trace(stream)
    assert_within_bounds(compare(trace, LlamaOracle(tmp_path), target))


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


@pytest.mark.hub
def test_smollm2_chats_as_in_transformers(build_dir, target):
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"])
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with Server(build_dir, "--plugin", build_dir / "examples", "--model", folder, "--target", target) as server:
        for messages in CHATS:
            inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
            prompt = inputs["input_ids"][0].tolist()
            expected = model.generate(**inputs, do_sample=False, max_new_tokens=40)[0, len(prompt) :].tolist()

            assert server.post("/tokenize", messages=messages)["tokens"] == prompt
            reply = server.post(
                "/v1/chat/completions", messages=messages, temperature=0, max_tokens=40, return_token_ids=True
            )
            assert reply["usage"]["prompt_tokens"] == len(prompt)
            assert reply["choices"][0]["token_ids"] == expected
            assert reply["choices"][0]["message"]["content"] == tokenizer.decode(expected, skip_special_tokens=True)
