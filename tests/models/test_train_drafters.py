"""The drafters' training networks are the float64 models, on the files that they are saved to."""

import pytest
import torch
from tokenizers import Tokenizer

from models.train import checkpoint
from models.train.batches import IGNORED, Batches
from models.train.lilicorr import DEMO_DRAFTER, Drafter
from models.train.network import DEMO, GAP, PAD, TOY_SUPER, Boundaries, Network
from models.train.objectives import Drafts, NextTokens
from models.train.packer import Packer
from models.train.trainer import Budget, train
from reference.bounds import Bounds
from reference.lilicorr import LiLiCorr
from reference.mtp import Mtp

# Nothing is bf16 on either side, so no sublayer may differ by more than a Mamba block's float32 bound.
SUBLAYER_BOUND = Bounds("cpu", longest_sum=1024).block("mamba")
START = 50 + GAP  # of the row's second conversation


@pytest.fixture(scope="module")
def tokenizer(bundled_model):
    return Tokenizer.from_file(str(bundled_model / "tokenizer.json"))


@pytest.fixture(scope="module")
def row():
    tokens = torch.randint(1, DEMO.vocab, (1, 128), generator=torch.Generator().manual_seed(1))
    tokens[0, START - GAP : START] = PAD
    return tokens


def train_a_little(packer, objective, tokenizer):
    """Noise first, so that no parameter keeps a first value that would hide a mistake."""
    with torch.no_grad():
        for parameter in packer.network.parameters():
            if parameter.ndim != 2 or not parameter.any():
                parameter.add_(torch.randn_like(parameter) * (parameter.abs().mean() if parameter.any() else 1) / 4)
    train(packer, objective, iter(Batches(tokenizer, rows=1, sees=False).first(3)), Budget(steps=2, seconds=0))


def assert_close(ours, expected, sublayers):
    assert ((ours - expected).norm(dim=-1) / expected.norm(dim=-1)).max() < sublayers * SUBLAYER_BOUND


def test_lilicorr_drafts_in_a_packed_row_as_its_model_does(bundled_model, tokenizer, row, tmp_path):
    torch.manual_seed(0)
    target = checkpoint.load(bundled_model).requires_grad_(False)
    drafter = Drafter()
    packer = Packer(drafter, checkpoint.drafter_format)
    train_a_little(packer, Drafts(drafter, target), tokenizer)
    checkpoint.save_drafter(packer, DEMO_DRAFTER, tmp_path)

    places = [START + 1, START + 60]
    ours = checkpoint.load_drafter(tmp_path, DEMO_DRAFTER).requires_grad_(False)(target, row, torch.tensor([places]))
    residuals = target.backbone.residuals(target.backbone.embeddings(row), Boundaries.of(row))
    model = LiLiCorr(tmp_path, bundled_model)
    for block, place in enumerate(places):
        context = model.context({index: rows[0, START:place].double() for index, rows in enumerate(residuals)})
        x = model.block(int(row[0, place]))
        for index in range(DEMO_DRAFTER.layers):
            x = x + model.attention(index, x, context)
            x = x + model.mlp(index, x)
        slots = model.normed(x)[1:]
        logits = model.logits(slots)
        assert_close(ours.log_probabilities[0, block], logits.log_softmax(1), sublayers=6)

        candidates = ours.candidates[0, block]
        logs = model.log_probabilities(logits, candidates)
        nodes = model.nodes(candidates, logs, slots)
        for index in range(DEMO_DRAFTER.corrector_layers):
            nodes = nodes + model.corrector_attention(index, nodes)
            nodes = nodes + model.corrector_mlp(index, nodes)
        anchor = model.anchor(context)
        incoming, outgoing = (vectors.unflatten(0, candidates.shape) for vectors in model.factors(nodes, anchor))
        path = ours.factors.walk()
        previous = [model.start(anchor), *(outgoing[slot, rank] for slot, rank in enumerate(path[0, block, :-1]))]
        scores = torch.stack(list(map(model.scores, previous, incoming, logs)))
        assert_close(ours.factors.scores(path)[0, block].flatten(), scores.flatten(), sublayers=12)
        assert scores.argmax(1).tolist() == path[0, block].tolist()


def test_the_mtp_head_drafts_in_a_packed_row_as_its_model_does(tokenizer, row, tmp_path):
    torch.manual_seed(0)
    network = Network(TOY_SUPER)
    network.tie_head()
    packer = Packer(network, checkpoint.super_format)
    train_a_little(packer, NextTokens(network), tokenizer)
    checkpoint.save(packer, TOY_SUPER, tokenizer, tmp_path)

    saved, boundaries = checkpoint.load(tmp_path, TOY_SUPER).requires_grad_(False), Boundaries.of(row)
    last = saved.backbone.residuals(saved.backbone.embeddings(row), boundaries)[-1]
    ours = saved.lm_head(saved.look_ahead(saved.backbone.norm_f(last), row, 1, boundaries))
    model = Mtp(tmp_path)
    inputs = model.inputs(model.target_rows(last[0, START:-1].double()), row[0, START + 1 :].tolist())
    for count in (1, 2, len(inputs)):
        x = inputs[count - 1] + model.attention(inputs[:count])
        x = x + model.moe(x, model.routing(x)[1][0].topk(TOY_SUPER.top_k).indices.tolist())
        assert_close(ours[0, START + count - 1], model.logits(model.own_rows(x)), sublayers=4)


def test_a_block_learns_the_tokens_after_its_pending_one_until_the_reply_ends(tokenizer):
    batch = Batches(tokenizer, rows=2, sees=False)[0]
    tokens, pending, wanted = Drafts(Drafter(), Network()).inputs(batch)
    for reply in batch.replies:
        for place, following in zip(pending[reply.row], wanted[reply.row].tolist(), strict=True):
            if reply.start - 1 <= place < reply.end - 1:
                assert following == (tokens[reply.row, place + 1 : reply.end].tolist() + [IGNORED] * 7)[:7]
    assert (wanted[..., 0] != IGNORED).all()
