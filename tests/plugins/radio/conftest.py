import functools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from reference import radio_standin


@pytest.fixture(scope="session")
def tower(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str], Path]]:
    """Gives the folder of a kind of RADIO stand-in, written once."""
    root = tmp_path_factory.mktemp("towers")
    yield functools.cache(lambda kind: radio_standin.write(kind, root / kind))
    shutil.rmtree(root)
