"""Pictures and clips of one coloured shape, as the numbers that `canvas` paints them from."""

import math
from dataclasses import dataclass

from models.train.words import Dice
from reference.geometry import Tower

TOWER = Tower(
    hidden=64, layers=2, heads=1, max_image=128, projector=128, min_patches=36, max_patches=64, video_patches=48
)
PATCH = 16
# Patches across and down, as the size rules make them of pictures and of clips up to twice as wide or as high.
PICTURE_GRIDS = ((8, 8), (8, 8), (6, 6), (8, 6), (6, 8), (10, 6), (10, 6), (6, 10), (6, 10), (12, 4), (4, 12))
CLIP_GRIDS = ((6, 6), (6, 6), (8, 6), (8, 6), (6, 8), (8, 4), (4, 8), (10, 4), (4, 10))
COLOURS = {
    "red": ((255, 0, 0), (190, 35, 35)),
    "green": ((0, 255, 0), (0, 128, 0), (50, 170, 70)),
    "blue": ((0, 0, 255), (40, 90, 210)),
    "yellow": ((255, 255, 0), (240, 215, 40)),
    "purple": ((128, 0, 128), (150, 50, 200)),
    "orange": ((255, 150, 0), (245, 130, 30)),
}
AXES = ((-1, 0), (1, 0), (0, -1), (0, 1))
SIDES = ("on the left", "on the right", "at the top", "at the bottom")
DIRECTIONS = ("left", "right", "up", "down")
OUTLINES = 3  # a disc, a square and a triangle

Point = tuple[float, float]  # in shares of the picture's width and height


@dataclass(frozen=True)
class Look:
    outline: int
    radii: Point  # in pixels
    colour: list[float]
    background: list[float]
    softness: float  # pixels that the edge takes
    noise: float


@dataclass(frozen=True)
class View:
    """What the tower takes at once: a picture, or two frames of a clip."""

    grid: tuple[int, int]
    look: Look
    centres: list[Point]  # one for each frame

    def prompt(self) -> str:
        return f"<img>{'<image>' * (self.grid[0] * self.grid[1] // 4)}</img>"


@dataclass(frozen=True)
class Scene:
    skill: str
    prompt: str  # what takes its marker's place
    views: list[View]
    description: str


def _near(dice: Dice, colour: tuple[float, ...], spread: float) -> list[float]:
    return [min(max(value + dice.uniform(-spread, spread), 0), 255) for value in colour]


def _look(dice: Dice, colour: str, grid: tuple[int, int]) -> Look:
    radius = dice.uniform(0.07, 0.25) * PATCH * min(grid)
    stretch = math.exp(dice.uniform(-0.25, 0.25))
    grey = dice.choice([255, 255, 255, dice.uniform(200, 255), dice.uniform(0, 255), 0])
    return Look(
        outline=dice.randrange(OUTLINES),
        radii=(radius * stretch, radius / stretch),
        colour=_near(dice, dice.choice(COLOURS[colour]), dice.choice([0, 20])),
        background=_near(dice, (grey,) * 3, dice.choice([0, 0, 12])),
        softness=dice.choice([0.8, 1, 1.5, 3]),
        noise=dice.choice([0, 0, 2, 6]),
    )


def _point(axis: int, along: float, across: float) -> Point:
    x, y = AXES[axis]
    return 0.5 + x * along + y * across, 0.5 + y * along + x * across


def picture(dice: Dice) -> Scene:
    colour, axis, grid = dice.choice(list(COLOURS)), dice.randrange(4), dice.choice(PICTURE_GRIDS)
    along = dice.uniform(0.16, 0.42)
    view = View(grid, _look(dice, colour, grid), [_point(axis, along, dice.uniform(-0.5, 0.5) * along)])
    return Scene("picture", view.prompt(), [view], f"The {colour} shape is {SIDES[axis]}.")


def _labels(dice: Dice, frames: int) -> list[str]:
    """One for each pair of frames. A list of pictures has no rate, and so no times."""
    rate = dice.choice([0, 0, 2, 4, 8, 10, 15, 24, 25, 30])
    last = rate * frames // 2 - 1 + dice.randrange(max(rate // 2, 1))
    names = []
    for frame in range(frames):
        seconds = frame * last // (frames - 1) * (1000 // rate) / 1000 if rate else None
        names.append(f"{frame + 1}" if seconds is None else f"{frame + 1} sampled at {seconds:.2f} seconds")
    return [f"Frame {' and frame '.join(names[first : first + 2])}: " for first in range(0, frames, 2)]


def clip(dice: Dice) -> Scene:
    colour, axis, grid = dice.choice(list(COLOURS)), dice.randrange(4), dice.choice(CLIP_GRIDS)
    frames = dice.choice([2, 2, 3, 3, 4, 4, 4, 5, 6, 6, 7, 8])
    travel = dice.uniform(0.3, 0.75)
    start, across, drift = dice.uniform(-0.4, 0.4 - travel), dice.uniform(-0.3, 0.3), dice.uniform(-0.06, 0.06)
    shares = [min(frame / (frames - 1), 1) for frame in range(frames + frames % 2)]
    centres = [_point(axis, start + travel * share, across + drift * share) for share in shares]
    look = _look(dice, colour, grid)
    views = [View(grid, look, centres[first : first + 2]) for first in range(0, frames, 2)]
    prompt = "\n".join(label + view.prompt() for label, view in zip(_labels(dice, frames), views, strict=True))
    return Scene("clip", prompt, views, f"The {colour} shape moves {DIRECTIONS[axis]}.")
