"""A served checkpoint is overwritten: the weights that were loaded serve on, or the failure is clear."""

import os
import shutil
from pathlib import Path

import pytest

from reference import media_parts, radio_standin, swapping, vae_standin
from reference.server import Server

CHANGED = "has changed on disk"
PICTURE = media_parts.data_url(media_parts.picture(0, 64, 64))
COMPLETION = {"prompt": "What is 17 + 25?", "max_tokens": 12, "temperature": 0}


def other_weights(file):
    data = bytearray(file.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    data[start::4] = bytes(byte & 0xFE for byte in data[start::4])
    return data


def cut_short(file):
    os.truncate(file, 0)


def overwrite(file):
    file.write_bytes(other_weights(file))


def overwrite_and_keep_the_time(file):
    before = file.stat()
    overwrite(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def weights_in(folder):
    return next(folder.glob("*.safetensors"))


def text_of(server):
    return server.post("/v1/completions", **COMPLETION)["choices"][0]["text"]


def assert_fails_and_exits(server, path, body):
    status, reply = server.request("POST", path, body)
    assert status >= 500
    assert CHANGED in reply["error"]["message"]
    assert server.process.wait(60) == 1


@pytest.fixture
def model(bundled_model, tmp_path):
    shutil.copytree(f"{bundled_model}-drafter", tmp_path / "demo-drafter")
    return shutil.copytree(bundled_model, tmp_path / "demo")


@pytest.mark.parametrize(
    ("change", "suffix"), [(cut_short, ""), (overwrite, ""), (overwrite_and_keep_the_time, ""), (cut_short, "-drafter")]
)
def test_a_language_model(build_dir, model, tmp_path, target, change, suffix):
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path / "plugins")
    builds.publish()
    # A cache's idle work could meet the changed file, and end the server, before the reload does.
    flags = ["--model", model, "--target", target, "--plugin", builds.path.parent, "--prompt-cache-gib", 0]
    with Server(build_dir, *flags, status=int(target == "cpu")) as server:
        before = text_of(server)
        change(weights_in(Path(f"{model}{suffix}")))
        builds.publish()
        assert CHANGED in swapping.reload(server)["error"]
        if target == "cpu":
            assert_fails_and_exits(server, "/v1/completions", COMPLETION)
        else:
            assert text_of(server) == before
    assert CHANGED in server.log


def test_a_file_that_is_replaced_by_renaming_serves_on(build_dir, model, tmp_path, target):
    builds = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path / "plugins")
    builds.publish()
    with Server(build_dir, "--model", model, "--target", target, "--plugin", builds.path.parent) as server:
        before = text_of(server)
        file = weights_in(model)
        file.chmod(0o600)
        (model / "new").write_bytes(other_weights(file))
        (model / "new").replace(file)
        builds.publish()
        swapping.swap(server)
        assert text_of(server) == before


def test_a_tower(build_dir, tmp_path, target):
    folder = radio_standin.write("toy-radio", tmp_path / "radio")
    with Server(build_dir, "--model", folder, "--target", target, status=int(target == "cpu")) as server:
        before = server.post("/v1/embeddings", input=PICTURE)["data"]
        cut_short(weights_in(folder))
        if target == "cpu":
            assert_fails_and_exits(server, "/v1/embeddings", {"input": PICTURE})
        else:
            assert server.post("/v1/embeddings", input=PICTURE)["data"] == before


def test_a_vae(build_dir, tmp_path, target):
    folder = vae_standin.write(vae_standin.SPECK, vae_standin.draw(vae_standin.SPECK), tmp_path / "vae")
    builds = swapping.Builds(build_dir / "plugins/idol.so", tmp_path / "plugins")
    builds.publish()
    with Server(build_dir, "--model", folder, "--target", target, "--plugin", builds.path.parent) as server:
        before = server.post("/v1/images/encode", image=PICTURE)
        overwrite(weights_in(folder))
        builds.publish()
        assert CHANGED in swapping.reload(server)["error"]
        assert server.post("/v1/images/encode", image=PICTURE) == before


def test_the_disk_cache_tells_apart_files_with_an_archives_time(build_dir, model, tmp_path):
    def cached_tokens():
        with Server(
            build_dir, "--model", model, "--target", "cpu", "--prompt-cache-disk", tmp_path / "cache"
        ) as server:
            usage = server.post("/v1/completions", prompt="one two three " * 100, max_tokens=1)["usage"]
            return usage["prompt_tokens_details"]["cached_tokens"]

    os.utime(weights_in(model), (1, 1))
    assert cached_tokens() == 0
    assert cached_tokens() > 0
    overwrite_and_keep_the_time(weights_in(model))
    assert cached_tokens() == 0
