"""What the encoder is given: pictures equal to Pillow's byte for byte, and noise."""

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

from reference.vae_pictures import cut_out, prepared_for_flux2, prepared_for_idol, scene


def prepare(cli, model, pixels, *flags):
    rows = cli.encode(model, pixels, "--save-prepared", "prepared.png", *flags)["rows"]
    return cli.load_picture("prepared.png"), rows


@pytest.mark.parametrize(
    ("pixels", "max_pixels"),
    [
        pytest.param(scene(103, 77), 1 << 20, id="cropped"),
        pytest.param(scene(331, 207), 20_000, id="scaled"),
        pytest.param(scene(129, 700), 90_000, id="scaled a little"),
        pytest.param(scene(900, 700), 4096, id="scaled much"),
        pytest.param(cut_out(200, 150, (0.5, 0.5), (0.3, 0.3)), 10_000, id="over white"),
    ],
)
def test_flux2(cli, speck_vae, pixels, max_pixels):
    prepared, rows = prepare(cli, speck_vae, pixels, "--max-pixels", max_pixels)
    np.testing.assert_array_equal(prepared, prepared_for_flux2(pixels, max_pixels))
    assert rows.shape == (prepared.size // 3 // 256, 128)


def test_what_was_made_transparent_stays_hidden(cli, speck_vae):
    first = np.dstack([scene(96, 64), np.tile(np.arange(0, 288, 3).clip(32, 287) - 32, (64, 1))]).astype(np.uint8)
    second = first.copy()
    second[first[..., 3] == 0, :3] ^= 255
    prepared, rows = prepare(cli, speck_vae, first)
    np.testing.assert_array_equal(prepared, prepared_for_flux2(first))
    np.testing.assert_array_equal(prepare(cli, speck_vae, second)[1], rows)


def test_the_area_is_capped_unless_a_flag_raises_it(cli, speck_vae):
    pixels = scene(1200, 912)
    np.testing.assert_array_equal(prepare(cli, speck_vae, pixels)[0], prepared_for_flux2(pixels))
    np.testing.assert_array_equal(prepare(cli, speck_vae, pixels, "--max-pixels", 1200 * 912)[0], pixels)


@pytest.mark.parametrize(
    ("pixels", "flags", "margin"),
    [
        pytest.param(cut_out(301, 217, (0.4, 0.55), (0.2, 0.35)), ["--idol"], 1.2, id="enlarged"),
        pytest.param(cut_out(1100, 1350, (0.1, 0.9), (0.5, 0.3)), ["--idol"], 1.2, id="reduced, past a corner"),
        pytest.param(cut_out(1024, 1024, (0.5, 0.4), (0.45, 0.4)), ["--recipe", "idol-real"], 1.7, id="wide margin"),
    ],
)
def test_idol(cli, speck_vae, pixels, flags, margin):
    prepared, rows = prepare(cli, speck_vae, pixels, *flags)
    np.testing.assert_array_equal(prepared, prepared_for_idol(pixels, margin))
    assert rows.shape == (4101, 128)
    assert not rows[:5].any()
    assert rows[5:].any(axis=1).all()


def test_a_prepared_picture_passes_as_it_is(cli, speck_vae):
    pixels = scene(1024, 1024)
    np.testing.assert_array_equal(prepare(cli, speck_vae, pixels, "--idol")[0], pixels)
    with safe_open(cli.folder / "rows.safetensors", "np") as file:
        assert file.metadata().items() >= {"tf_latent_version": "1", "recipe": "idol", "leading_rows": "5"}.items()
    assert cli.decode(speck_vae).shape == (1024, 1024, 3)


def test_only_the_plain_recipe_turns_a_picture_upright(cli, speck_vae):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(scene(96, 64)).save(cli.folder / "turned.jpg", exif=exif)
    for flags, shape in (([], (96, 64, 3)), (["--recipe", "idol-prepared"], (64, 96, 3))):
        cli.succeed("encode", "--model", speck_vae, "turned.jpg", "-o", "rows", "--save-prepared", "seen.png", *flags)
        assert cli.load_picture("seen.png").shape == shape


def test_a_seed_draws_standard_normal_noise(cli, speck_vae):
    def rows(*flags):
        return cli.encode(speck_vae, scene(256, 256), "--recipe", "idol-prepared", *flags)["rows"][5:]

    mean, shifted = (rows("--noise", cli.save_tensor("noise", np.full((32, 32, 32), n, np.float32))) for n in (0, 1))
    first, second = (((rows("--seed", seed) - mean) / (shifted - mean)).ravel() for seed in (42, 43))
    five_sigma = 5 / np.sqrt(first.size)
    assert abs(first.mean()) < five_sigma
    assert abs(first.std() - 1) < five_sigma
    assert abs((np.abs(first) < 1).mean() - 0.6827) < five_sigma / 2
    assert abs((first * second).mean()) < five_sigma
    assert rows().tobytes() == rows("--seed", 42).tobytes()
