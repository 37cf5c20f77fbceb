"""Paints views on the training device, patch by patch: sending their pixels there would take longer than a step."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.train.scenes import PATCH, TOWER, View
from reference.radio_layout import PIXEL_MEAN, PIXEL_STD

TABLE_SIDE = TOWER.max_image // PATCH
ROWS_PER_VIEW = TOWER.max_patches // 4
# A view's numbers: frames, outline, softness, noise, radii, colour, background, and each frame's centre.
FIELDS = [1, 1, 1, 1, 2, 3, 3, 4]


@functools.cache
def _places(across: int, down: int) -> np.ndarray:
    """[patches, 2]: each patch's column and line, the four of one row together. Attention ignores their order."""
    corners = [(x, y) for y in range(0, down, 2) for x in range(0, across, 2)]
    return np.array([(x + dx, y + dy) for x, y in corners for dy in (0, 1) for dx in (0, 1)])


@functools.cache
def _blends(across: int, down: int) -> np.ndarray:
    """[patches, table entries]: the weight of each in the patch's position."""
    table = torch.eye(TABLE_SIDE**2).view(1, -1, TABLE_SIDE, TABLE_SIDE)
    resized = functional.interpolate(table, size=max(across, down), mode="bilinear")[0].numpy()
    x, y = _places(across, down).T
    return resized[:, y, x].T


def describe(views: list[View], count: int) -> list[np.ndarray]:
    """The numbers, places and blends of `count` views. Blends are 0 where there is no patch."""
    numbers = np.ones((count, sum(FIELDS)), np.float32)
    places = np.zeros((count, TOWER.max_patches, 2), np.float32)
    blends = np.zeros((count, TOWER.max_patches, TABLE_SIDE**2), np.float32)
    for index, view in enumerate(views):
        look, (across, down) = view.look, view.grid
        centres = (np.array([view.centres[0], view.centres[-1]]) * view.grid * PATCH).flatten()
        style = [len(view.centres), look.outline, look.softness, look.noise]
        numbers[index] = [*style, *look.radii, *look.colour, *look.background, *centres]
        places[index, : across * down] = _places(across, down)
        blends[index, : across * down] = _blends(across, down)
    return [numbers, places, blends]


def paint(numbers: Tensor, places: Tensor) -> Tensor:
    """[views, patches, 2 frames, 3 channels, 16 * 16], normalised."""
    _, outline, softness, noise, radii, colour, background, centres = numbers[:, None, None].split(FIELDS, -1)
    centres = centres.view(-1, 1, 2, 2)
    inside = torch.arange(PATCH * PATCH, device=numbers.device)
    corners = (places[:, :, None] * PATCH + 0.5 - centres) / radii
    x = corners[..., :1] + inside % PATCH / radii[..., :1]
    y = corners[..., 1:] + inside // PATCH / radii[..., 1:]
    square, triangle = torch.maximum(x.abs(), y.abs()), torch.maximum(y, 2 * x.abs() - y)
    reach = torch.where(outline == 0, torch.hypot(x, y), torch.where(outline == 1, square, triangle))
    cover = ((1 - reach) * radii.mean(-1, keepdim=True) / softness + 0.5).clamp(0, 1)
    pixels = torch.lerp(background[..., None], colour[..., None], cover[..., None, :])
    pixels = (pixels + noise[..., None] * torch.randn_like(pixels)) / 255
    channels = zip(pixels.unbind(-2), PIXEL_MEAN, PIXEL_STD, strict=True)
    return torch.stack([(values - mean) / spread for values, mean, spread in channels], -2)
