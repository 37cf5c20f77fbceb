"""A GGUF against transformers on the values that the `gguf` package reads from it."""

import numpy as np
import pytest

from reference import gguf_blocks, gguf_standin, gguf_writer
from reference.drafter_parity import MtpComparison
from reference.mtp import Mtp
from reference.oracle import BoltOracle
from reference.parity import assert_within_bounds, compare
from reference.probe import Script, Window, mixed_script
from reference.proposals import drafting_script


@pytest.mark.parametrize("kind", gguf_standin.KINDS)
def test_a_gguf_matches_transformers(build_dir, pair_of, kind, target):
    pair = pair_of(kind)
    script, stream = mixed_script(pair.geometry.vocab)
    trace = script.run(build_dir, pair.file, target, trace=True).trace(stream)
    assert_within_bounds(compare(trace, BoltOracle(pair.twin), target, integers=True))


def test_the_mtp_block_matches_its_model(build_dir, pair_of, target):
    pair = pair_of("super")
    script = drafting_script(pair.geometry.vocab, edge=64, max_depth=3, own_drafter=True)
    outputs = script.run(build_dir, pair.file, target, trace=True)
    assert_within_bounds(MtpComparison(Mtp(pair.twin), script.proposals, outputs, target, integers=True).findings())


@pytest.mark.parametrize("kind", ["bolt", "super"])
def test_the_stand_in_has_every_type(pair_of, kind):
    assert {stored.type for stored in pair_of(kind).tensors.values()} == set(gguf_blocks.TYPES)


def test_any_part_of_a_split_file_or_its_folder_gives_the_same_logits(build_dir, pair_of, tmp_path, target):
    pair = pair_of("bolt")
    parts = gguf_writer.write(tmp_path / "split.gguf", pair.metadata, pair.tensors, tensors_per_part=25)
    assert len(parts) == 3
    script = Script(lanes=1, context=64)
    stream = script.open(0)
    script.round(Window(stream, range(1300, 1308)))
    whole = script.run(build_dir, pair.file, target).kept(stream, "logits")
    for path in (parts[1], tmp_path):
        np.testing.assert_array_equal(script.run(build_dir, path, target).kept(stream, "logits"), whole)
