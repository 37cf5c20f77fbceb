"""The training script: its network is Bolt's, its packing keeps conversations apart, and it saves what it trained."""

import pytest
import torch
from transformers import PreTrainedTokenizerFast

from models.train import checkpoint
from models.train.batches import IGNORED, Batches
from models.train.network import DEMO, PAD, Network
from models.train.objectives import NextTokens
from models.train.packer import Packer
from models.train.quantize import ENCODERS
from models.train.tokenizer import train_tokenizer
from models.train.trainer import Budget, train
from reference.bounds import Bounds
from reference.oracle import BoltOracle


@pytest.fixture(scope="module")
def tokenizer():
    return train_tokenizer(DEMO.vocab)


@pytest.fixture(scope="module")
def trained(tokenizer, tmp_path_factory):
    """A network after enough steps to have frozen both coarse formats, and the folder that it was saved to."""
    torch.manual_seed(0)
    network = Network()
    network.tie_head()
    packer = Packer(network, checkpoint.bolt_format)
    batches = Batches(tokenizer, rows=1, sees=True)
    train(packer, NextTokens(network), (batches[index] for index in range(7)), Budget(steps=6, seconds=0))
    folder = tmp_path_factory.mktemp("trained")
    checkpoint.save(packer, DEMO, tokenizer, folder)
    return network, folder


def test_packed_conversations_get_the_logits_that_transformers_gives_each_alone(trained):
    _, folder = trained
    oracle = BoltOracle(folder)
    generator = torch.Generator().manual_seed(1)
    streams = [torch.randint(1, DEMO.vocab, (length,), generator=generator) for length in (70, 150, 27)]
    row = torch.cat([torch.nn.functional.pad(stream, (0, 3), value=PAD) for stream in streams])
    with torch.no_grad():
        ours = checkpoint.load(folder)(row[None])[0, row != PAD]

    expected = []
    for stream in streams:
        residual = oracle.model.get_input_embeddings()(stream)
        for index in range(len(oracle.kinds)):
            residual = oracle.block(index, residual)
        expected.append(oracle.head(residual))
    expected = torch.cat(expected)
    # Both sides are float32 throughout, so no block may differ by more than a Mamba block's float32 bound.
    bound = (len(oracle.kinds) + 1) * Bounds("cpu", longest_sum=512).block("mamba")
    assert ((ours - expected).norm(dim=1) / expected.norm(dim=1)).max() < bound


def test_frozen_weights_are_saved_as_they_were_trained(trained):
    network, folder = trained
    saved = checkpoint.load(folder).state_dict()
    frozen = {name: values for name, values in network.state_dict().items() if ".experts." in name or "in_proj" in name}
    assert len(frozen) == 9
    for name, values in frozen.items():
        # NVFP4's three factors may be multiplied in either order.
        torch.testing.assert_close(saved[name], values, rtol=2**-22, atol=0)


# On normal values no code of b bits does better than 2^-b; each format stays within a factor of 2.5 of that.
# FP8 spends three of its bits on a range that such values do not use.
@pytest.mark.parametrize(("stored", "bits"), [("Q8_0", 8), ("FP8", 5), ("NVFP4", 4), ("IQ2_XXS", 2)])
def test_encoders_use_their_bits(stored, bits):
    matrix = torch.randn(32, 512, generator=torch.Generator().manual_seed(2))
    assert (ENCODERS[stored](matrix).values - matrix).norm() / matrix.norm() < 2.5 * 2**-bits


@pytest.mark.parametrize("thinking", [True, False])
def test_training_starts_where_a_prompt_ends(trained, tokenizer, thinking):
    served = PreTrainedTokenizerFast.from_pretrained(trained[1])
    prompt = served.apply_chat_template(
        [{"role": "user", "content": "Hi"}], add_generation_prompt=True, enable_thinking=thinking, return_dict=False
    )
    batch = Batches(tokenizer, rows=4, sees=True)[0]
    replies = [reply for reply in batch.replies if reply.skill.endswith("thinking") == thinking]
    assert replies
    for reply in replies:
        assert batch.tokens[reply.row, reply.start - 4 : reply.start].tolist() == prompt[-4:]
        assert batch.targets[reply.row, reply.start - 2] == IGNORED
        assert batch.targets[reply.row, reply.end - 2] == served.eos_token_id


def test_a_word_has_the_same_tokens_wherever_it_stands(tokenizer):
    alone = tokenizer.encode("Wellington").ids
    for before in ' "\n(':
        assert tokenizer.encode(f"{before}Wellington").ids[1:] == alone
