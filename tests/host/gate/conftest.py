import pytest

from reference.operation import Thermostat
from reference.server import Server


@pytest.fixture
def thermostat(tmp_path):
    return Thermostat(tmp_path / "thermal")


@pytest.fixture
def serve(build_dir, thermostat):
    """`with serve(*flags) as server:` serves the bundled model under the thermostat."""

    def start(*flags, **options):
        small = ["--target", "cpu", "--context", 2048, "--no-vision"]
        return Server(build_dir, *small, *flags, **{"env": thermostat.env, **options})

    return start
