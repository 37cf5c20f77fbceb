"""Weights that go to a GPU which shares the host's memory leave the page cache, and all others stay."""

import ctypes
import mmap
import os

import numpy as np
import pytest

from reference import radio_standin, standin, swapping, vae_standin
from reference.server import Server


def cached_share(folder):
    flags = []
    for file in folder.glob("*.safetensors"):
        mapping = np.memmap(file, mode="r")
        flags.append(np.zeros(-(-mapping.size // mmap.PAGESIZE), np.uint8))
        status = ctypes.CDLL(None).mincore(
            mapping.ctypes._as_parameter_, ctypes.c_size_t(mapping.size), flags[-1].ctypes
        )
        assert status == 0
    return (np.concatenate(flags) & 1).mean()


def evict(folder):
    for file in folder.glob("*.safetensors"):
        with file.open("rb") as opened:
            os.fsync(opened)
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_share(folder) > 0.01:
        pytest.skip("this file system keeps its files in memory")


def gpu_is_integrated():
    integrated, attribute = ctypes.c_int(), 18  # CU_DEVICE_ATTRIBUTE_INTEGRATED
    assert ctypes.CDLL("libcuda.so.1").cuDeviceGetAttribute(ctypes.byref(integrated), attribute, 0) == 0
    return integrated.value != 0


def write_vae(folder):
    return vae_standin.write(vae_standin.FLUX2, vae_standin.draw(vae_standin.FLUX2), folder)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("plugin", "write"),
    [
        ("nemotron_bolt", lambda folder: standin.write("five-block", folder)),
        ("radio", lambda folder: radio_standin.write("radio-h", folder)),
        ("idol", write_vae),
    ],
    ids=["language", "tower", "VAE"],
)
def test_only_an_integrated_gpu_empties_the_page_cache(build_dir, tmp_path, plugin, write):
    """What stays is the headers, a language model's vectors, and the rest of their folios."""
    folder = write(tmp_path / "model")
    evict(folder)
    builds = swapping.Builds(build_dir / f"plugins/{plugin}.so", tmp_path / "plugins")
    builds.publish()
    with Server(build_dir, "--model", folder, "--target", "cuda", "--plugin", builds.path.parent) as server:
        assert cached_share(folder) < 0.1 if gpu_is_integrated() else cached_share(folder) > 0.9
        builds.publish()
        assert swapping.swap(server)["reused_bytes"] > 0
        assert cached_share(folder) < 0.1 if gpu_is_integrated() else cached_share(folder) > 0.9


def test_a_cpu_keeps_its_weights_cached(build_dir, tmp_path):
    folder = standin.write("toy-nano", tmp_path / "model")
    evict(folder)
    with Server(build_dir, "--model", folder, "--target", "cpu") as server:
        server.post("/v1/completions", prompt=list(range(2048)), max_tokens=1)
        assert cached_share(folder) > 0.9
