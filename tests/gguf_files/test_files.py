"""Finding a GGUF, and refusing a damaged or unsupported one, through `tf-host plan`."""

import struct
import subprocess

import numpy as np
import pytest

from reference import gguf_blocks, gguf_tiny, gguf_writer

UP = "blk.0.ffn_up.weight"


@pytest.fixture
def write(tmp_path):
    def write(metadata=(), tensors=(), name="tiny.gguf", **options):
        stored = {key: value for key, value in (gguf_tiny.tensors() | dict(tensors)).items() if value is not None}
        return gguf_writer.write(tmp_path / name, gguf_tiny.metadata() | dict(metadata), stored, **options)

    return write


@pytest.fixture
def plan(build_dir):
    def plan(model, fails=True):
        command = [build_dir / "bin/tf-host", "plan", "--target", "cpu", "--model", model]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60, check=False)
        assert done.returncode >= 0, f"signal {-done.returncode}"
        assert (done.returncode != 0) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    return plan


def test_a_folder_stands_for_its_one_model(write, plan, tmp_path):
    (projector,) = write({"general.architecture": "clip", "general.type": "mmproj"}, name="mmproj-tiny.gguf")
    assert "no GGUF model" in plan(tmp_path)
    assert "multimodal projector (mmproj), not a model" in plan(projector)
    write({"general.alignment": 256, "general.description": b"not UTF-8: \xff", "general.odd": float("nan")})
    (tmp_path / "config.json").write_text("belongs to something else")
    assert "will serve text only" in plan(tmp_path, fails=False)
    write(name="other.gguf", tensors_per_part=3)
    assert "several GGUF models; name the file to load: other-00001-of-00002.gguf, tiny.gguf" in plan(tmp_path)


def test_a_file_needs_no_extension(write, plan):
    assert "nemotron_super" in plan(write(name="blob")[0], fails=False)


def test_parts_must_all_be_there_under_their_names(write, plan, tmp_path):
    first, second, third = write(tensors_per_part=2)
    third.write_bytes(second.read_bytes())
    assert f"{third}: its metadata makes it part 2 of 3" in plan(first)
    second.unlink()
    assert f"{second} is missing: it is part 2 of 3" in plan(third)
    assert "its name must end in -00001-of-00003.gguf" in plan(first.rename(tmp_path / "renamed.gguf"))


# What the field follows, its distance from the end of that, its layout, its new value, and the message.
DAMAGE = [
    ("", 0, "4s", b"<htm", "is not a GGUF file"),
    ("GGUF", 0, "<I", 1, "is GGUF version 1; the supported versions are 2 and 3"),
    ("GGUF", 0, ">I", 3, "big-endian"),
    ("GGUF", 4, "<Q", 2**60, f"claims {2**60} tensors"),
    ("GGUF", 12, "<Q", 2**60, f"claims {2**60} metadata keys"),
    ("GGUF", 20, "<Q", 2**64 - 1, "ends inside metadata key 1 of"),
    ("general.architecture", 0, "<I", 13, "general.architecture has the unknown value type 13"),
    ("tokenizer.ggml.tokens", 8, "<Q", 2**40, f"tokenizer.ggml.tokens claims {2**40} items"),
    ("tokenizer.ggml.bos", -3, "3s", b"eos", "tokenizer.ggml.eos_token_id appears twice"),
    ("general.alignment", 4, "<I", 0, "general.alignment is 0, not a power of two"),
    (UP, 0, "<I", 5, f"tensor {UP} has 5 dimensions"),
    (UP, 12, "<Q", 2**62, f"tensor {UP} has a shape that overflows"),
    (UP, 20, "<I", 99, f"tensor {UP} is ggml type 99; the supported GGUF types are"),
    (UP, 24, "<Q", 8, "not a multiple of the alignment 32"),
    (UP, 24, "<Q", 2**64 - 32, f"but tensor {UP} takes"),
    (UP, 24, "<Q", 32, f"tensors token_embd.weight and {UP} overlap"),
    ("blk.0.ffn_down.weight", 20, "<I", 12, "has rows of 32 values, but Q4_K comes in blocks of 256"),
]


@pytest.mark.parametrize("damage", DAMAGE, ids=lambda damage: damage[-1][:40])
def test_a_damaged_header_field_is_named(write, plan, damage):
    landmark, distance, layout, value, message = damage
    (file,) = write({"general.alignment": 32})
    data = bytearray(file.read_bytes())
    struct.pack_into(layout, data, data.index(landmark.encode()) + len(landmark) + distance, value)
    file.write_bytes(data)
    assert message in plan(file)


def test_a_file_cut_anywhere_is_called_truncated(write, plan):
    (file,) = write()
    data = file.read_bytes()
    tensors = data.index(b"token_embd")
    for length in (0, 3, 7, 20, 40, 700, tensors // 2, *range(tensors, tensors + 300, 23), len(data) - 1):
        file.write_bytes(data[:length])
        assert f"{file} is truncated" in plan(file)


@pytest.mark.parametrize("ggml_type", ["TQ1_0", "TQ2_0", "Q8_K", "I8"])
def test_any_other_type_is_refused_by_name(write, plan, ggml_type):
    values, size = gguf_blocks.block_size(ggml_type)
    stored = gguf_blocks.Stored(ggml_type, np.zeros((32, 512 // values * size), np.uint8))
    assert f"tensor {UP} is {ggml_type}; the supported GGUF types are F32" in plan(write(tensors={UP: stored})[0])


@pytest.mark.parametrize(
    ("metadata", "tensors", "message"),
    [
        ({"general.architecture": "gemma3"}, {}, 'it is a model of architecture "gemma3", and needs a plugin'),
        ({"nemotron_h.block_count": None}, {}, "GGUF metadata: nemotron_h.block_count is missing"),
        ({"nemotron_h.block_count": 2}, {}, "tensor blk.1.attn_norm.weight is missing"),
        ({}, {UP: gguf_blocks.plain(np.zeros((64, 512)))}, "ffn_down.weight has shape [512, 32], but [512, 64]"),
        ({}, {UP: None, "blk.0.ffn_down.weight": None}, "block 0 has no tensors of an MLP"),
        ({}, {UP: None}, f"tensor {UP} is missing"),
        ({}, {"blk.0.ffn_up.scale": gguf_blocks.plain(np.ones(32))}, "ffn_up.scale has shape [32], but [1]"),
        ({}, {"blk.0.ffn_up.bias": gguf_blocks.plain(np.ones(32))}, "with a bias are not supported"),
    ],
)
def test_a_model_that_cannot_be_bound_says_why(write, plan, metadata, tensors, message):
    assert message in plan(write(metadata, tensors)[0])


@pytest.mark.parametrize(("kind", "plugin"), [("bolt", "bolt"), ("super", "super"), ("lightning", "super")])
def test_the_metadata_chooses_the_plugin_and_every_tensor_is_known(plan, pair_of, kind, plugin):
    report = plan(pair_of(kind).file, fails=False)
    assert f"nemotron_{plugin}" in report
    assert "does not know" not in report
