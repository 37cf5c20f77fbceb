import pytest

from reference import vae_standin
from reference.vae_cli import VaeCli


@pytest.fixture
def cli(build_dir, tmp_path):
    return VaeCli(build_dir, tmp_path)


@pytest.fixture(scope="session")
def toy_vae(tmp_path_factory):
    return vae_standin.write(vae_standin.TOY, vae_standin.draw(vae_standin.TOY), tmp_path_factory.mktemp("vae") / "toy")


@pytest.fixture(scope="session")
def speck_vae(tmp_path_factory):
    vae = vae_standin.SPECK
    return vae_standin.write(vae, vae_standin.draw(vae), tmp_path_factory.mktemp("vae") / "speck")
