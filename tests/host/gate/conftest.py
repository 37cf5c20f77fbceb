import pytest

from reference.operation import Thermostat
from reference.server import Server


@pytest.fixture
def thermostat(tmp_path):
    return Thermostat(tmp_path / "thermal")


@pytest.fixture
def serve(build_dir, thermostat):
    """`serve(*flags)` is a Server of the bundled model under the thermostat, which a cached prompt would pass."""

    def start(*flags, cache_gib=0, **options):
        small = ["--target", "cpu", "--context", 2048, "--no-vision", "--prompt-cache-gib", cache_gib]
        return Server(build_dir, *small, *flags, **{"env": thermostat.env, **options})

    return start
