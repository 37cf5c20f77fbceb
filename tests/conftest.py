"""Fixtures shared by every Python test, and the rule that GPU tests skip where they cannot run."""

import ctypes
import functools
import os
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD_DIR = Path(os.environ.get("TF_BUILD_DIR", ROOT / "build-cpu")).resolve()


def gpu_count() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return 0
    return count.value


@functools.cache
def why_no_cuda() -> str | None:
    if gpu_count() == 0:
        return "no NVIDIA GPU on this machine"
    # A build copied from another machine may come without its CMake cache; it is then taken on trust.
    cache = BUILD_DIR / "CMakeCache.txt"
    if cache.exists() and "TF_CUDA:BOOL=OFF" in cache.read_text():
        return f"{BUILD_DIR} was built without CUDA"
    return None


@functools.cache
def nvcc_of_build() -> str | None:
    cache = BUILD_DIR / "CMakeCache.txt"
    settings = cache.read_text() if cache.exists() else ""
    compiler = re.search(r"^CMAKE_CUDA_COMPILER:\w+=(.+)$", settings, re.MULTILINE)
    return compiler[1] if compiler and "TF_CUDA:BOOL=ON" in settings else None


def keep_off_the_hub(offline: bool) -> None:
    os.environ["HF_HUB_OFFLINE"] = str(int(offline))
    # The library reads the variable only as it is imported.
    if constants := sys.modules.get("huggingface_hub.constants"):
        vars(constants)["HF_HUB_OFFLINE"] = offline


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "build_dir" in getattr(item, "fixturenames", ()):
            item.add_marker("native")


def pytest_runtest_setup(item: pytest.Item) -> None:
    keep_off_the_hub(item.get_closest_marker("hub") is None)
    if item.get_closest_marker("gpu") and (reason := why_no_cuda()):
        pytest.skip(reason)
    if item.get_closest_marker("nvcc") and nvcc_of_build() is None:
        pytest.skip(f"{BUILD_DIR} was not built here with CUDA")


@pytest.fixture(scope="session")
def nvcc() -> str:
    """For tests marked `nvcc`."""
    return str(nvcc_of_build())


@pytest.fixture(scope="session")
def build_dir() -> Path:
    """Programs are in bin/, plugins in plugins/, example plugins in examples/ and test programs in tests/bin/."""
    return BUILD_DIR


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def target(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def bundled_model() -> Path:
    return ROOT / "models" / "demo"
