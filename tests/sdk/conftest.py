import re
import subprocess

import pytest

from reference.outsider import Outsider, folders_of


@pytest.fixture(scope="session")
def prefix(build_dir, tmp_path_factory):
    """An installation, which has been moved."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", build_dir, "--prefix", folder / "first"], check=True, capture_output=True)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def home(prefix):
    """The folder that holds bin/."""
    return prefix


@pytest.fixture
def outsider(build_dir, prefix, home, tmp_path):
    # A sanitized SDK links only into a sanitized plugin.
    cache = dict(re.findall(r"^CMAKE_CXX_(\w+):\w+=(.*)$", (build_dir / "CMakeCache.txt").read_text(), re.MULTILINE))
    return Outsider(tmp_path, home / "bin", **folders_of(prefix), CXX=cache["COMPILER"], CXXFLAGS=cache["FLAGS"])
