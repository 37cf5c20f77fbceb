import contextlib
import functools
import random
import subprocess

import pytest

from reference import standin, swapping
from reference.faults import QuirkyBuilds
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


@pytest.fixture(scope="session")
def streams():
    """`with streams(server):` keeps requests of all kinds running, and holds them to their undisturbed replies."""

    @contextlib.contextmanager
    def run(server, count=4, observe=lambda reply: reply["tokens"], **more):
        def ask(index):
            dice = random.Random(index)
            prompt = [dice.randrange(32, 127) for _ in range((5, 150, 64, 30)[index % 4])]
            # Cool replies have their drafts accepted, and hot ones show any slip in the state.
            fields = {"prompt": prompt, "max_tokens": 70, "temperature": (0.6, 3)[index % 2], "top_p": 1, "seed": index}
            return observe(swapping.completion(server, **fields | more))

        requests = [functools.partial(ask, index) for index in range(count)]
        with swapping.traffic(requests, [request() for request in requests]) as counts:
            yield counts

    return run


@pytest.fixture(scope="session")
def quirky_builds(build_dir, tmp_path_factory):
    def make(plugin, quirks=""):
        builds = QuirkyBuilds(build_dir, tmp_path_factory.mktemp("quirky"), plugin)
        builds.publish_with(quirks)
        return builds

    return make


@pytest.fixture(scope="session")
def quirky(build_dir, quirky_builds):
    """`with quirky(plugin, flags...) as (server, builds):` serves with the quirky wrapper in that plugin's place."""

    @contextlib.contextmanager
    def serve(plugin, *flags, quirks="", status=0):
        builds = quirky_builds(plugin, quirks)
        with Server(build_dir, "--plugin", builds.path.parent, *flags, env=builds.env, status=status) as server:
            yield server, builds

    return serve
