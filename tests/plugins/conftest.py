import functools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from reference import standin


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str], Path]]:
    """Gives the folder of a kind of stand-in, written once. The five-block ones take gigabytes, so none is kept."""
    root = tmp_path_factory.mktemp("stand-ins")
    yield functools.cache(lambda kind: standin.write(kind, root / kind))
    shutil.rmtree(root)
