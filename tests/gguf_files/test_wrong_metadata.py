"""Where a GGUF's metadata is wrong and its tensors are plain, the tensors count."""

import functools
import subprocess

import numpy as np
import pytest

from reference import gguf_blocks, gguf_writer, llama_standin
from reference.probe import Script, Window

SIZES = [
    *("embedding_length", "feed_forward_length", "moe_latent_size"),
    *(f"ssm.{key}" for key in ("conv_kernel", "state_size", "group_count", "inner_size", "time_step_rank")),
    *(f"expert_{key}" for key in ("count", "feed_forward_length", "shared_feed_forward_length", "shared_count")),
]
OLLAMAS_NAMES = {"ffn_latent_down": "ffn_latent_in", "ffn_latent_up": "ffn_latent_out"}


@pytest.fixture
def logits(build_dir, tmp_path):
    def logits(metadata, tensors, keys=()):
        prefix = metadata["general.architecture"]
        changed = metadata | {f"{prefix}.{key}": value for key, value in dict(keys).items()}
        script = Script(lanes=1, context=64)
        stream = script.open(0)
        script.round(Window(stream, range(1300, 1304)))
        (file,) = gguf_writer.write(tmp_path / "changed.gguf", changed, tensors)
        return script.run(build_dir, file, "cpu").kept(stream, "logits")

    return logits


def plan(build_dir, file):
    command = [build_dir / "bin/tf-host", "plan", "--target", "cpu", "--model", file]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("kind", ["super", "lightning", "dense"])
def test_a_nemotron_gives_the_same_logits(logits, pair_of, kind):
    pair = pair_of(kind)
    g = pair.geometry
    expected = logits(pair.metadata, pair.tensors)
    for keys in [
        {"attention.head_count_kv": [0] * (len(g.pattern) + g.mtp)},
        {"attention.head_count_kv": g.heads, "feed_forward_length": 0},
        {"attention.head_count": 0, "attention.head_count_kv": None},
        {"attention.key_length": g.head_dim // 2},
        dict.fromkeys(SIZES) | {"attention.key_length": None},
        dict.fromkeys(SIZES, 2) | {"expert_shared_count": None},
        {"nextn_predict_layers": None if g.mtp else 1},
        {"block_count": len(g.pattern) + (not g.mtp), "nextn_predict_layers": 1},
    ]:
        np.testing.assert_array_equal(logits(pair.metadata, pair.tensors, keys), expected, str(keys))


def test_ollamas_latent_projections(logits, pair_of):
    pair = pair_of("super")
    renamed = {
        functools.reduce(lambda name, names: name.replace(*names), OLLAMAS_NAMES.items(), name): stored
        for name, stored in pair.tensors.items()
    }
    assert renamed.keys() != pair.tensors.keys()
    renamed["mtp.layers.0.enorm.weight"] = gguf_blocks.plain(np.ones(pair.geometry.hidden))
    found = logits(pair.metadata, renamed, {"moe_latent_size": None})
    np.testing.assert_array_equal(found, logits(pair.metadata, pair.tensors))


def test_a_llama_gives_the_same_logits(logits, tmp_path):
    metadata, tensors = llama_standin.as_gguf(llama_standin.write("plain", tmp_path / "toy"))
    keys = {"attention.head_count_kv": 0, "feed_forward_length": 8, "embedding_length": None}
    np.testing.assert_array_equal(logits(metadata, tensors, keys), logits(metadata, tensors))


@pytest.mark.parametrize("keys", [{"key_length": 32}, {"key_length": None, "head_count": 0}])
def test_heads_that_the_tensors_do_not_settle_are_refused_by_their_keys(build_dir, pair_of, tmp_path, keys):
    pair = pair_of("dense")
    keys = {f"nemotron_h.attention.{key}": value for key, value in (keys | {"head_count_kv": 0}).items()}
    done = plan(build_dir, *gguf_writer.write(tmp_path / "changed.gguf", pair.metadata | keys, pair.tensors))
    assert done.returncode == 1
    assert all(word in done.stderr for word in ("attention.head_count is", "head_count_kv 0", "form heads"))
