import functools

import pytest

from reference import gguf_writer, qwen_toys


@pytest.fixture(scope="session")
def toy_qwen(tmp_path_factory):
    """Gives the folder of a kind of toy, written once."""
    return functools.cache(lambda kind: qwen_toys.write(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture
def qwen_gguf(toy_qwen, tmp_path):
    def write(kind, keys=(), name="toy.gguf", keeps=lambda _tensor: True, **options):
        metadata, tensors = qwen_toys.as_gguf(kind, toy_qwen(kind), **options)
        kept = {tensor: stored for tensor, stored in tensors.items() if keeps(tensor)}
        return gguf_writer.write(tmp_path / name, metadata | dict(keys), kept)[0]

    return write
