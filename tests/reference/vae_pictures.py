"""Test pictures, and FLUX.2's and Idol's preparations as Pillow carries them out."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image, ImageFilter

IDOL_SIDE = 1024
LANCZOS = Image.Resampling.LANCZOS


def scene(width: int, height: int, seed: int = 0) -> np.ndarray:
    """RGB with soft colours, hard edges and grain."""
    random = np.random.default_rng(seed)
    soft = Image.fromarray(random.integers(0, 256, (5, 7, 3), dtype=np.uint8)).resize((width, height))
    y, x = np.mgrid[:height, :width]
    edges = 60 * ((x * 5 // width + y * 3 // height) % 2)[..., None] - 30
    return (np.asarray(soft) + edges + random.integers(-20, 21, (height, width, 3))).clip(0, 255).astype(np.uint8)


def cut_out(width: int, height: int, centre: tuple[float, float], radii: tuple[float, float]) -> np.ndarray:
    """RGBA: a scene inside an ellipse with a soft rim. The ellipse is given in shares of the sides."""
    y, x = np.mgrid[:height, :width]
    reach = np.hypot((x / width - centre[0]) / radii[0], (y / height - centre[1]) / radii[1])
    return np.dstack([scene(width, height), (255 * (5 * (1 - reach)).clip(0, 1)).astype(np.uint8)])


def prepared_for_flux2(pixels: np.ndarray, max_pixels: int = 1024 * 1024) -> np.ndarray:
    given = Image.fromarray(pixels).convert("RGBA")
    picture = Image.alpha_composite(Image.new("RGBA", given.size, "white"), given).convert("RGB")
    if picture.width * picture.height > max_pixels:
        scale = math.sqrt(max_pixels / (picture.width * picture.height))
        picture = picture.resize((int(picture.width * scale), int(picture.height * scale)), LANCZOS)
    left, top = picture.width % 16 // 2, picture.height % 16 // 2
    return np.asarray(picture.crop((left, top, left + picture.width // 16 * 16, top + picture.height // 16 * 16)))


def prepared_for_idol(pixels: np.ndarray, margin: float = 1.2) -> np.ndarray:
    picture = Image.fromarray(pixels)
    scale = IDOL_SIDE / min(picture.size)
    picture = picture.resize((round(picture.width * scale), round(picture.height * scale)), LANCZOS)
    picture.putalpha(picture.getchannel("A").filter(ImageFilter.MinFilter(3)))
    ys, xs = np.nonzero(np.asarray(picture)[..., 3])
    x, y = (xs.min() + xs.max()) / 2, (ys.min() + ys.max()) / 2
    half = max(np.ptp(xs), np.ptp(ys)) / 2 * margin
    picture = picture.crop((int(x - half), int(y - half), int(x + half), int(y + half)))
    picture = picture.resize((IDOL_SIDE, IDOL_SIDE), LANCZOS)
    return np.asarray(Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture).convert("RGB"))
