import functools

import pytest

from reference import llama_standin


@pytest.fixture(scope="session")
def toy_llama(tmp_path_factory):
    """Gives the folder of a kind of toy, written once."""
    return functools.cache(lambda kind: llama_standin.write(kind, tmp_path_factory.mktemp(kind)))
