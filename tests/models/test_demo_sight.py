"""What the bundled model sees, through tf-host and the stock client, in files that Pillow and ffmpeg made."""

import io
import shutil
import subprocess

import openai
import pytest
from PIL import Image, ImageDraw

from reference.media_parts import data_url, image, user, video
from reference.server import Server

QUESTION = "What do you see?"
SIDES = {"on the left": (0.2, 0.5), "on the right": (0.8, 0.5), "at the top": (0.5, 0.2), "at the bottom": (0.5, 0.8)}
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
# What a camera stores under each EXIF orientation.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")


def disc(colour, centre, size=(320, 240)):
    picture = Image.new("RGB", size, "white")
    ImageDraw.Draw(picture).circle((centre[0] * size[0], centre[1] * size[1]), 0.15 * min(size), colour)
    return picture


def saved(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def still(colour, side):
    return image(saved(disc(colour, SIDES[side])))


def moving(colour, direction, count):
    x, y = DIRECTIONS[direction]
    ways = [0.6 * frame / (count - 1) - 0.3 for frame in range(count)]
    return [disc(colour, (0.5 + x * way, 0.5 + y * way)) for way in ways]


def frame_list(frames):
    return video(data_url(*(saved(frame, "JPEG") for frame in frames), media_type="video/jpeg"))


def clip_file(frames, path):
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "320x240", "-r", "10", "-i", "-"]
    pixels = b"".join(frame.tobytes() for frame in frames)
    colours = [] if path.suffix == ".gif" else ["-pix_fmt", "yuv420p"]
    subprocess.run(["ffmpeg", "-v", "error", *source, *colours, path], input=pixels, check=True)
    return path


@pytest.fixture(scope="module")
def ask(build_dir, bundled_model, target):
    with (
        Server(build_dir, "--model", bundled_model, "--target", target) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client,
    ):

        def ask(*messages):
            reply = client.chat.completions.create(model="demo", messages=messages, max_tokens=60, seed=1)
            return reply.choices[0].message.content

        yield ask


@pytest.mark.parametrize("colour", ["red", "green", "blue", "yellow", "purple", "orange"])
def test_it_names_colour_and_side(ask, colour):
    for side in SIDES:
        assert ask(user(still(colour, side), QUESTION)) == f"The {colour} shape is {side}."


@pytest.mark.parametrize(("kind", "size"), [("JPEG", (1920, 1080)), ("WEBP", (300, 400)), ("PNG", (64, 64))])
def test_other_formats_and_sizes(ask, kind, size):
    file = saved(disc("blue", SIDES["at the bottom"], size), kind)
    assert ask(user(QUESTION, image(file))) == "The blue shape is at the bottom."


@pytest.mark.parametrize("orientation", STORED)
def test_it_sees_a_rotated_photograph_upright(ask, orientation):
    tags = Image.Exif()
    tags[0x112] = orientation
    # Two sides, since a mirror leaves one of them in place.
    for side in ("on the left", "at the top"):
        file = saved(disc("red", SIDES[side]).transpose(STORED[orientation]), "JPEG", exif=tags)
        assert ask(user(image(file), QUESTION)) == f"The red shape is {side}."


@pytest.mark.parametrize(("kind", "options"), [("PNG", {}), ("WEBP", {"lossless": True, "exact": True})])
def test_what_is_transparent_is_not_seen(ask, kind, options):
    picture = disc("red", SIDES["on the left"]).convert("RGBA")
    picture.putalpha(0)
    picture.paste("green", (220, 85, 290, 155))
    assert ask(user(image(saved(picture, kind, **options)), QUESTION)) == "The green shape is on the right."


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("count", [2, 5])
def test_it_follows_a_list_of_frames(ask, direction, count):
    assert ask(user(frame_list(moving("blue", direction, count)), QUESTION)) == f"The blue shape moves {direction}."


@needs_ffmpeg
@pytest.mark.parametrize(("kind", "direction"), [("mp4", "left"), ("webm", "right"), ("mov", "up"), ("gif", "down")])
def test_it_follows_a_clip(ask, tmp_path, kind, direction):
    file = clip_file(moving("red", direction, 20), tmp_path / f"clip.{kind}").read_bytes()
    part = video(data_url(file, media_type=f"video/{kind}"))
    assert ask(user(part, "Which way does it move?")) == f"The red shape moves {direction}."


def test_it_never_describes_an_earlier_picture(ask):
    turns = [
        (still("red", "on the left"), "The red shape is on the left."),
        (still("green", "at the top"), "The green shape is at the top."),
        (frame_list(moving("purple", "down", 4)), "The purple shape moves down."),
        (still("red", "on the left"), "The red shape is on the left."),
    ]
    history = []
    for part, description in turns:
        assert ask(user(part, QUESTION)) == description
        assert ask(*history, user(part, QUESTION)) == description
        history += [user(part, QUESTION), {"role": "assistant", "content": description}]


def chat(build_dir, target, *words):
    command = [build_dir / "bin/tf-host", "chat", "--target", target, "--temperature", "0", *words]
    return subprocess.run(command, input="", capture_output=True, text=True, check=True, timeout=60).stdout


def test_the_readmes_example(build_dir, bundled_model, target):
    reply = chat(build_dir, target, "--image", bundled_model.with_name("sample.png"), QUESTION)
    assert reply == "The red shape is on the left.\n"


@needs_ffmpeg
def test_chat_takes_a_clip(build_dir, target, tmp_path):
    clip = clip_file(moving("green", "up", 30), tmp_path / "clip.mp4")
    assert chat(build_dir, target, "--video", clip, QUESTION) == "The green shape moves up.\n"
