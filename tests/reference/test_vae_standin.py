"""A safetensors file's size depends on every name, shape and dtype in it, so these sizes vouch for the layouts."""

import pytest

from reference import vae_standin
from reference.vae_standin import FLUX1, FLUX2, SD, SMALL_DECODER


@pytest.mark.parametrize(
    ("vae", "layout", "dtype", "published_bytes"),
    [
        pytest.param(FLUX2, "diffusers", "BF16", 168_120_878, id="FLUX.2-klein-4B"),
        pytest.param(FLUX2, "diffusers", "F32", 336_213_556, id="FLUX.2-dev"),
        pytest.param(FLUX2, "native", "F32", 336_211_292, id="flux2-vae"),
        pytest.param(SMALL_DECODER, "native", "F32", 249_519_092, id="FLUX.2-small-decoder"),
        pytest.param(FLUX1, "diffusers", "BF16", 167_666_902, id="FLUX.1-schnell"),
        pytest.param(SD, "legacy", "F32", 334_643_276, id="sd-vae-ft-mse"),
    ],
)
def test_a_stand_in_has_the_published_size(tmp_path, vae, layout, dtype, published_bytes):
    vae_standin.write(vae, vae_standin.draw(vae, dtype=dtype), tmp_path, layout)
    (file,) = tmp_path.glob("*.safetensors")
    size = file.stat().st_size
    file.unlink()
    assert size == published_bytes
