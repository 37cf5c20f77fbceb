import functools
import itertools
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from reference import radio_standin


@pytest.fixture(scope="session")
def tower(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str], Path]]:
    """Gives the folder of a kind of RADIO stand-in, written once."""
    root = tmp_path_factory.mktemp("towers")
    yield functools.cache(lambda kind: radio_standin.write(kind, root / kind))
    shutil.rmtree(root)


@pytest.fixture
def edited(tower: Callable[[str], Path], tmp_path: Path) -> Callable[..., Path]:
    """Gives a copy of a stand-in, after `config` and `tensors` have each changed their dict in place."""
    numbers = itertools.count()

    def copy(kind: str, config: Callable | None = None, tensors: Callable | None = None) -> Path:
        folder = shutil.copytree(tower(kind), tmp_path / f"{kind}-{next(numbers)}")
        if config:
            settings = json.loads((folder / "config.json").read_text())
            config(settings)
            (folder / "config.json").write_text(json.dumps(settings))
        if tensors:
            values = load_file(tower(kind) / "model.safetensors")
            tensors(values)
            save_file(values, folder / "model.safetensors")
        return folder

    return copy
