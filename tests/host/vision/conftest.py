from contextlib import contextmanager

import pytest

from reference.server import Server

openai = pytest.importorskip("openai")


@pytest.fixture(scope="session")
def serve(build_dir, target):
    """`with serve(*flags) as server:` gives a server with an `openai` client, and a short way to chat through it."""

    @contextmanager
    def start(*flags):
        with (
            Server(build_dir, "--target", target, *flags) as server,
            openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as client,
        ):

            def chat(*messages, max_tokens=12, **fields):
                extra = {"ignore_eos": True, "return_token_ids": True, **fields}
                return client.chat.completions.create(
                    model="any", messages=messages, max_tokens=max_tokens, seed=5, extra_body=extra
                )

            server.client, server.chat = client, chat
            server.tower_runs = lambda: server.health()["counters"]["tower_runs"]
            yield server

    return start
