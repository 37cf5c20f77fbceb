import pytest

from host.api.scripted import ScriptedServer
from host.api.talks import TALKS
from reference.server import Server


@pytest.fixture(scope="session")
def scripted(build_dir, tmp_path_factory):
    with ScriptedServer(build_dir, tmp_path_factory.mktemp("script")) as running:
        yield running


@pytest.fixture(scope="session")
def demo(build_dir, target):
    """The bundled model."""
    with Server(build_dir, "--target", target, "--temperature", 0) as running:
        yield running


@pytest.fixture(params=TALKS)
def dialect(request):
    return TALKS[request.param]


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
