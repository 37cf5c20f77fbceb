import functools

import pytest


@pytest.fixture(scope="session")
def pair_of(tmp_path_factory):
    """Gives a kind of stand-in as a GGUF and its twin, written once."""
    from reference import gguf_standin  # imports torch, which most tests here do without

    return functools.cache(lambda kind: gguf_standin.write(gguf_standin.KINDS[kind], tmp_path_factory.mktemp(kind)))
