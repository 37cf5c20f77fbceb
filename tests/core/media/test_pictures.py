"""Pictures against Pillow, used as vLLM uses it: upright, then over white."""

import io
import random
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

FORMATS = ["PNG", "JPEG", "WEBP"]
MORE_FORMATS = ["GIF", "BMP", "TIFF", "AVIF"]
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]


def noise(mode="RGB", size=(71, 37)):
    rgba = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 4), np.uint8)
    if mode == "CMYK":
        return Image.frombytes(mode, size, rgba.tobytes())
    return Image.fromarray(rgba).convert("RGB").convert("P") if mode == "P" else Image.fromarray(rgba).convert(mode)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def by_pillow(file):
    rgba = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    white = Image.new("RGB", rgba.size, "white")
    white.paste(rgba, mask=rgba.getchannel("A"))
    return np.asarray(white)


def assert_like_pillow(media, file):
    np.testing.assert_array_equal(media.picture(file), by_pillow(file))


def exif(orientation, endian=">"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x10F] = "a camera"
    tags[0x112] = orientation
    return tags.tobytes()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_of(samples, interlaced=False, before=b"", after=b""):
    """The forms that Pillow cannot write. `samples` is [height, width, channels]."""
    height, width, channels = samples.shape
    passes = [samples[y::dy, x::dx] for x, y, dx, dy in ADAM7] if interlaced else [samples]
    lines = b"".join(b"\0" + line.astype(f">u{samples.itemsize}").tobytes() for part in passes for line in part)
    header = struct.pack(">IIBBBBB", width, height, 8 * samples.itemsize, [0, 4, 2, 6][channels - 1], 0, 0, interlaced)
    chunks = [chunk(b"IHDR", header), before, chunk(b"IDAT", zlib.compress(lines)), after, chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]],
        ("PNG", "P", {"transparency": bytes(range(256))}),
        ("PNG", "P", {"bits": 4, "transparency": 0}),
        ("PNG", "L", {"transparency": noise("L").getpixel((0, 0))}),
        ("PNG", "RGB", {"transparency": noise().getpixel((0, 0))}),
        *[("JPEG", mode, {"progressive": on}) for mode in ["L", "RGB", "CMYK"] for on in [False, True]],
        *[("JPEG", "RGB", {"subsampling": kind}) for kind in ["4:4:4", "4:2:2"]],
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "RGB", {"restart_marker_blocks": 2}),
        *[("WEBP", mode, {"lossless": on}) for mode in ["RGB", "RGBA"] for on in [False, True]],
        *[(kind, "RGB", {"save_all": True, "append_images": [noise().rotate(180)]}) for kind in ["PNG", "WEBP", "MPO"]],
        *[("GIF", mode, {"interlace": on}) for mode in ["1", "L", "P"] for on in [False, True]],
        ("GIF", "P", {"transparency": noise("P").getpixel((0, 0)), "comment": "a" * 300}),
        *[(kind, "P", {"save_all": True, "append_images": [noise("P").rotate(180)]}) for kind in ["GIF", "TIFF"]],
        *[("BMP", mode, {}) for mode in ["1", "L", "P", "RGB"]],
        *[("TIFF", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]],
        *[("TIFF", "RGBA", {"compression": kind}) for kind in ["tiff_lzw", "tiff_adobe_deflate", "packbits"]],
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "RGB", {"big_tiff": True}),
        ("WEBP", "RGBA", {"save_all": True, "append_images": [noise("RGBA").rotate(180)]}),
    ],
)
def test_forms(media, kind, mode, options):
    assert_like_pillow(media, saved(noise(mode), kind, **options))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("size", [(1, 1), (2000, 1), (1, 2000)])
def test_slivers(media, kind, size):
    assert_like_pillow(media, saved(noise(size=size), kind, exif=exif(6)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_and_avif_are_made_upright(media, orientation):
    upright = by_pillow(saved(noise("L"), "PNG", exif=exif(orientation)))
    np.testing.assert_array_equal(media.picture(saved(noise("L"), "TIFF", tiffinfo={0x112: orientation})), upright)
    # Grey needs no change of colour space, so at this quality nothing is lost.
    file = saved(noise("L").convert("RGB"), "AVIF", quality=100, subsampling="4:4:4", exif=exif(orientation), speed=10)
    np.testing.assert_array_equal(media.picture(file), upright)
    assert tuple(map(int, media.run("size", file).split())) == upright.shape[:2]


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("ending", ["heic", "avif"])
def test_lossless_heic_and_avif(media, tmp_path, mode, ending):
    source, file = tmp_path / "source.png", tmp_path / f"picture.{ending}"
    noise(mode, (72, 66)).save(source)
    exact = ["--lossless", "-p", "chroma=444", *(["--avif"] if ending == "avif" else [])]
    subprocess.run(["heif-enc", *exact, source, "-o", file], check=True, capture_output=True)
    # Rounding to YCbCr moves a colour by at most (1 + 1.772) / 2, which is 1 once that is rounded.
    np.testing.assert_allclose(media.picture(file.read_bytes()), by_pillow(source.read_bytes()), atol=1, rtol=0)


def test_an_avif_whose_header_understates_its_size(media):
    file = bytearray(saved(noise(), "AVIF"))
    struct.pack_into(">II", file, file.index(b"ispe") + 8, 8, 8)
    assert "AVIF file cannot be decoded" in media.refusal("picture", bytes(file), max_pixels=64)


def test_a_gifs_screen_is_clear_around_its_frame(media):
    file = bytearray(saved(noise("P"), "GIF"))
    struct.pack_into("<HH", file, 6, 80, 40)
    expected = np.full((40, 80, 3), 255, np.uint8)
    expected[:37, :71] = noise("P").convert("RGB")
    np.testing.assert_array_equal(media.picture(bytes(file)), expected)


@pytest.mark.parametrize("kind", MORE_FORMATS)
def test_more_formats_cut_off(media, kind):
    file = saved(noise(), kind)
    for length in [20, len(file) // 2, len(file) - 20]:
        assert kind in media.refusal("picture", file[:length]), length


def test_ycck(media):
    file = bytearray(saved(noise("CMYK"), "JPEG"))
    file[file.index(b"Adobe") + 11] = 2
    assert_like_pillow(media, bytes(file))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_interlaced_and_16_bit(media, channels):
    deep = np.random.default_rng(1).integers(0, 65536, (13, 19, channels), np.uint16)
    shallow = (deep >> 8).astype(np.uint8)
    assert_like_pillow(media, png_of(shallow, interlaced=True))
    # Pillow takes the high byte too, but for plain grey, which it clips to white.
    for interlaced in [False, True]:
        np.testing.assert_array_equal(media.picture(png_of(deep, interlaced)), by_pillow(png_of(shallow)))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("orientation", range(10))
def test_orientations(media, kind, orientation):
    for endian in "<>":
        file = saved(noise(), kind, exif=exif(orientation, endian))
        assert_like_pillow(media, file)
    assert tuple(map(int, media.run("size", file).split())) == by_pillow(file).shape[:2]
    np.testing.assert_array_equal(media.picture(file, apply_orientation=0), by_pillow(saved(noise(), kind)))


def test_exif_after_the_pixels(media):
    file = png_of(np.asarray(noise()), after=chunk(b"eXIf", exif(8)[6:]))
    np.testing.assert_array_equal(media.picture(file), np.rot90(noise()))


def test_damaged_exif_is_ignored(media):
    file = saved(noise(), "JPEG", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff")
    np.testing.assert_array_equal(media.picture(file), by_pillow(saved(noise(), "JPEG")))


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_png_is_written_with_the_alpha_that_was_kept(media, mode):
    written = Image.open(io.BytesIO(media.run("png", saved(noise(mode), "PNG", exif=exif(8)), keep_alpha=1)))
    np.testing.assert_array_equal(written, np.rot90(noise(mode)))


@pytest.mark.parametrize(
    ("kind", "options"),
    [("PNG", {}), ("WEBP", {}), ("JPEG", {}), ("JPEG", {"progressive": True}), ("JPEG", {"restart_marker_blocks": 1})],
)
def test_cut_off(media, kind, options):
    file = saved(noise(), kind, **options)
    between_scans = [file.rindex(b"\xff\xda")] if kind == "JPEG" else []
    for length in [12, 30, *range(100, len(file) - 30, len(file) // 12), *between_scans]:
        assert "is cut off" in media.refusal("picture", file[:length]), length


def test_only_the_end_marker_missing_or_bytes_after_it(media):
    for kind, marker_bytes in [("JPEG", 2), ("PNG", 12), ("WEBP", 0)]:
        file = saved(noise(), kind)
        for variant in [file[: len(file) - marker_bytes], file + b"a phone's trailer"]:
            np.testing.assert_array_equal(media.picture(variant), by_pillow(file))


@pytest.mark.parametrize("kind", FORMATS + MORE_FORMATS)
def test_damage_gives_a_picture_or_a_refusal(media, kind):
    draw = random.Random(kind)
    for _ in range(25):
        file = bytearray(saved(noise(size=(9, 9)), kind, exif=exif(6)))
        file[draw.randrange(len(file))] = draw.randrange(256)
        assert media.start("picture", bytes(file), max_pixels=1 << 20).returncode in (0, 2)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        (saved(noise(), "JPEG2000"), "JPEG 2000"),
        (b"%PDF-1.4", "PDF"),
        (b"\0\0\0\x18ftypisom", "MP4"),
        (b'<?xml version="1.0"?>\n<svg/>', "SVG"),
        (b"<!DOCTYPE html><svg/>", "HTML"),
        (b"", "empty"),
        (b"hello", "unknown format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(media, file, name):
    assert name in media.refusal("picture", file)


@pytest.mark.parametrize("kind", FORMATS + MORE_FORMATS)
def test_pixel_limit(media, kind):
    file = saved(noise(), kind)
    assert media.picture(file, max_pixels=71 * 37).shape == (37, 71, 3)
    assert "71x37, past the limit of 2626 pixels" in media.refusal("picture", file, max_pixels=71 * 37 - 1)


def test_the_limit_needs_only_the_header(media):
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 1 << 16, 1 << 16, 8, 6, 0, 0, 0))
    assert "65536x65536, past the limit" in media.refusal("picture", png)
    jpeg = bytearray(saved(noise(), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60000, 60000)
    assert "60000x60000, past the limit" in media.refusal("picture", bytes(jpeg))


def test_scans_are_capped(media):
    file = saved(noise(), "JPEG", progressive=True)
    last_scan = file[file.rindex(b"\xff\xda") : -2]
    assert "over 100 scans" in media.refusal("picture", file[:-2] + 100 * last_scan + file[-2:])
