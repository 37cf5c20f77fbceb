import subprocess

import pytest

from reference import standin
from reference.server import Server


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """Random weights, whose replies are full of special tokens and broken characters."""
    return standin.write("toy", tmp_path_factory.mktemp("host") / "toy")


@pytest.fixture(scope="session")
def server(build_dir, toy, target):
    with Server(build_dir, "--model", toy, "--target", target, "--parallel", 4) as running:
        yield running


@pytest.fixture(scope="session")
def tf_host(build_dir):
    """Runs the program to its end."""

    def run(*flags, stdin=""):
        command = [build_dir / "bin" / "tf-host", *map(str, flags)]
        # In bytes, since text mode would turn a reply's carriage returns into newlines.
        done = subprocess.run(command, input=stdin.encode(), capture_output=True, timeout=300, check=False)
        return subprocess.CompletedProcess(command, done.returncode, done.stdout.decode(), done.stderr.decode())

    return run
