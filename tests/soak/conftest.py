import os
from contextlib import ExitStack

import pytest

from reference.server import Server


@pytest.fixture
def serve(build_dir):
    """`serve(*flags)` starts a server on one core, where its CPU time is its work and not its threads' waiting."""
    with ExitStack() as stack:

        def start(*flags):
            cores = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {max(cores)})
            try:
                server = stack.enter_context(Server(build_dir, "--target", "cpu", *flags))
            finally:
                os.sched_setaffinity(0, cores)
            server.descriptors = lambda: len(os.listdir(f"/proc/{server.process.pid}/fd"))
            return server

        yield start
