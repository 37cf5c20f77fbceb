import contextlib
import functools
import os
import random

import pytest

from reference import swapping
from reference.server import Server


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


class QuirkyBuilds(swapping.Builds):
    """Of quirky_plugin.c."""

    def publish(self, quirks=""):
        names = "".join(f"{name}." for name in quirks.split())
        super().publish((b"quirks:" + b"-" * len(names), b"quirks:" + names.encode()))


@pytest.fixture(scope="session")
def quirky(build_dir, tmp_path_factory):
    """`with quirky(plugin, flags...) as (server, builds):` serves with the quirky wrapper in that plugin's place."""

    @contextlib.contextmanager
    def serve(plugin, *flags, quirks=""):
        builds = QuirkyBuilds(build_dir / "tests/bin/quirky/quirky.so", tmp_path_factory.mktemp("quirky"), plugin)
        builds.publish(quirks)
        env = os.environ | {"QUIRKY_PLUGIN": str(build_dir / "plugins" / f"{plugin}.so")}
        with Server(build_dir, "--plugin", builds.path.parent, *flags, env=env) as server:
            yield server, builds

    return serve
