"""Clips made by ffmpeg, in which each frame shows its own number."""

import base64
import ctypes
import io
import os
import struct
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

WIDTH, HEIGHT = 96, 32
ENCODINGS = {
    "mp4": ["-c:v", "libx264", "-pix_fmt", "yuv420p"],
    "mov": ["-c:v", "mjpeg"],
    "webm": ["-c:v", "libvpx", "-deadline", "realtime"],
    "gif": [],
}


class Clip(NamedTuple):
    frames: np.ndarray
    indices: list[int]
    rate: float


def numbered(number):
    """Twelve stripes, a bit each, above a black half."""
    frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    frame[: HEIGHT // 2] = 255 * (number >> np.arange(WIDTH) // 8 & 1)[:, None]
    return frame


def numbers_in(clip):
    height, width = clip.frames.shape[1:3]
    stripes = clip.frames[:, height // 4, (2 * np.arange(12) + 1) * width // 24, 1]
    return ((stripes > 127) << np.arange(12)).sum(1).tolist()


def ffmpeg(*words, data=b""):
    command = ["ffmpeg", "-loglevel", "error", "-y", *map(str, words)]
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


@pytest.fixture(scope="module")
def encode(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")

    def encode(kind, count=25, rate="10", *options):
        path = folder / "_".join(map(str, [count, rate, *options, f".{kind}"])).replace("/", "_").replace(":", "_")
        if not path.exists():
            source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{WIDTH}x{HEIGHT}", "-r", rate, "-i", "-"]
            ffmpeg(*source, *ENCODINGS[kind], *options, path, data=b"".join(map(bytes, map(numbered, range(count)))))
        return path

    return encode


def url_of(*files):
    files = [file if isinstance(file, bytes) else file.read_bytes() for file in files]
    return b"data:video/jpeg;base64," + b",".join(map(base64.b64encode, files))


def decode(media, *files, **options):
    line, _, pixels = media.run("clip", url_of(*files), **options).partition(b"\n")
    height, width, rate, *indices = line.split()
    frames = np.frombuffer(pixels, np.uint8).reshape(len(indices), int(height), int(width), 3)
    return Clip(frames, list(map(int, indices)), float(rate))


def by_vllm(count, rate):
    """But that it shows a clip of under a second as one frame."""
    return np.linspace(0, count - 1, min(count, 256, max(2, int(count / rate * 2))), dtype=int).tolist()


@pytest.mark.parametrize(
    ("count", "rate"), [(1, 30), (3, 30), (25, 10), (180, 30), (1798, 30000 / 1001), (18000, 30), (295, 1), (7, 0.5)]
)
def test_sampling(media, count, rate):
    assert list(map(int, media.run("choose", count=count, rate=rate).split())) == by_vllm(count, rate)


@pytest.mark.parametrize(
    ("kind", "count", "rate"),
    [*[(kind, 25, "10") for kind in ENCODINGS], ("mp4", 1, "30"), ("mp4", 295, "1"), ("webm", 90, "30000/1001")],
)
def test_the_chosen_frames_arrive(media, encode, kind, count, rate):
    clip = decode(media, encode(kind, count, rate))
    assert clip.rate == (30000 / 1001 if "/" in rate else int(rate))
    assert numbers_in(clip) == clip.indices == by_vllm(count, clip.rate)
    assert clip.frames.shape[1:] == (HEIGHT, WIDTH, 3)


def test_a_short_clip_shows_both_its_ends(media, encode):
    assert numbers_in(decode(media, encode("mp4", 12, "30"))) == [0, 11]


def test_pixels_that_are_not_square(media, encode):
    clip = decode(media, encode("mp4", 25, "10", "-vf", "setsar=1.5"))
    assert clip.frames.shape[1:] == (HEIGHT, WIDTH * 3 // 2, 3)
    assert numbers_in(clip) == by_vllm(25, 10)


@pytest.mark.parametrize("kind", ENCODINGS)
def test_a_file_that_is_cut_off_does_not_pass_for_the_whole_clip(media, encode, kind):
    index_first = ["-movflags", "faststart"] if kind in ("mp4", "mov") else []
    file = encode(kind, 200, "10", *index_first).read_bytes()
    for missing in (len(file) // 4, len(file) // 5):
        assert "cut off" in media.refusal("clip", url_of(file[:-missing]))


def test_a_gif_of_one_frame_with_odd_sides_and_a_clear_part(media):
    image = Image.new("RGBA", (7, 5))
    image.paste((255, 0, 0, 255), (0, 0, 3, 5))
    image.save(file := io.BytesIO(), "GIF")
    assert decode(media, file.getvalue()).frames.tolist() == [[[[255, 0, 0]] * 3 + [[255, 255, 255]] * 4] * 5]


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda frame: np.rot90(frame, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda frame: np.rot90(frame, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((0, 1, 1, 0), lambda frame: frame.swapaxes(0, 1)),
    ],
)
def test_rotation(media, encode, matrix, shown):
    file = bytearray(encode("mp4").read_bytes())
    struct.pack_into(">ii4xii", file, file.index(b"tkhd") + 44, *(value << 16 for value in matrix))
    np.testing.assert_array_equal(decode(media, bytes(file)).frames[-1] > 127, shown(numbered(24)) > 127)


def test_a_live_recording_states_neither_length_nor_rate(media, encode):
    file = encode("webm", 25, "10", "-live", "1").read_bytes()
    default_duration = b"\x23\xe3\x83\x84" + struct.pack(">I", 100_000_000)
    assert default_duration in file
    clip = decode(media, file.replace(default_duration, b"\xec\x86" + bytes(6)))
    assert numbers_in(clip) == [0, 6, 12, 18, 24]
    assert clip.rate == pytest.approx(10)


def test_a_trimmed_clip_has_fewer_frames_than_it_states(media, encode, tmp_path):
    ffmpeg("-ss", 0.5, "-i", encode("mp4"), "-c", "copy", tmp_path / "trimmed.mp4")
    clip = decode(media, tmp_path / "trimmed.mp4")
    assert clip.indices == by_vllm(20, 10)
    assert numbers_in(clip) == [5 + index for index in clip.indices]


def test_packets_that_decode_to_no_frame(media, encode):
    file = encode("mov").read_bytes()
    start = file.index(b"\xff\xd8\xff")
    end = file.index(b"\xff\xd9", start)
    clip = decode(media, file[:start] + bytes(end - start) + file[end:])
    assert clip.indices == by_vllm(24, 10)
    assert numbers_in(clip) == [1 + index for index in clip.indices]


def test_a_size_that_changes_midway(media, encode, tmp_path):
    (tmp_path / "list").write_text(f"file {encode('webm')}\nfile {encode('webm', 25, '10', '-s', '192x64')}\n")
    ffmpeg("-f", "concat", "-safe", 0, "-i", tmp_path / "list", "-c", "copy", tmp_path / "joined.webm")
    assert numbers_in(decode(media, tmp_path / "joined.webm")) == [index % 25 for index in by_vllm(50, 10)]


def jpeg(frame):
    Image.fromarray(frame).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def test_jpeg_frames_need_no_ffmpeg(media, encode):
    bare = {**os.environ, "PATH": ""}
    for count, most, expected in [(1, 256, [0]), (3, 256, [0, 1, 2]), (9, 3, [0, 4, 8])]:
        clip = decode(media, *(jpeg(numbered(n)) for n in range(count)), max_frames=most, env=bare)
        assert (numbers_in(clip), clip.indices, clip.rate) == (expected, expected, 0)
    assert "apt-get install ffmpeg" in media.refusal("clip", url_of(encode("mp4")), env=bare)


def test_frames_shrink_to_fit(media, encode):
    for files in [[encode("mp4")], [jpeg(numbered(n)) for n in range(0, 25, 6)]]:
        clip = decode(media, *files, max_bytes=5 * 48 * 16 * 3)
        assert clip.frames.shape == (5, 16, 48, 3)
        assert numbers_in(clip) == [0, 6, 12, 18, 24]


def test_refusals(media, encode):
    file = encode("mp4").read_bytes()
    frame = jpeg(numbered(1))
    sound = ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", "-f", "webm", "-")
    for files, options, cause in [
        ([file[: file.index(b"moov") - 100]], {}, "may be cut off: moov atom not found"),
        ([sound], {}, "only sound"),
        ([file], {"max_pixels": WIDTH * HEIGHT - 1}, "96x32, past the limit"),
        ([file], {"max_decoder_bytes": 1 << 20}, "the video "),
        ([f"ffconcat version 1.0\nfile {encode('mp4')}\n".encode()], {}, "unknown format"),
        ([f"#EXTM3U\n#EXTINF:1,\n{encode('mp4')}\n".encode()], {}, "a playlist"),
        ([frame, frame[:-20]], {}, "frame 2 of the video: the JPEG file is cut off"),
        ([frame, jpeg(numbered(1)[:8])], {}, "is 96x8, but the first is 96x32"),
    ]:
        assert cause in media.refusal("clip", url_of(*files), **options)


@pytest.mark.parametrize("kind", ["PNG", "WebP"])
def test_an_animated_picture_does_not_pass_for_a_still_clip(media, kind):
    first, second = (Image.fromarray(numbered(number)) for number in (1, 2))
    still, moving = io.BytesIO(), io.BytesIO()
    first.save(still, kind)
    first.save(moving, kind, save_all=True, append_images=[second])
    assert numbers_in(decode(media, still.getvalue())) == [1]
    assert f"this one is a {kind} animation" in media.refusal("clip", url_of(moving.getvalue()))


def with_ffprobe(folder, script):
    (folder / "ffprobe").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "ffprobe").chmod(0o755)
    return {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}", "HF_TOKEN": "a secret"}


def test_what_the_child_is_given(media, encode, tmp_path):
    descriptors = """sh -c 'for n in $(seq 0 99); do [ -e /proc/self/fd/$n ] && echo $n; done'"""
    script = f'echo $({descriptors}) data $(ulimit -d) file $(ulimit -f) token "$HF_TOKEN". >&2; exit 1'
    with encode("mp4").open() as inheritable:
        command = [media.program, "clip"]
        options = {"env": with_ffprobe(tmp_path, script), "pass_fds": [inheritable.fileno()]}
        done = subprocess.run(command, input=url_of(encode("mp4")), capture_output=True, **options)
    assert done.stderr.decode().endswith(f": 0 1 2 data {4 << 20} file 0 token .\n")


def has_landlock():
    create_ruleset, ask_for_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), ask_for_version) > 0


@pytest.mark.skipif(not has_landlock(), reason="the kernel has no Landlock")
def test_the_child_opens_the_clip_and_no_other_file(media, encode, tmp_path):
    (tmp_path / "notes").write_text("private")
    tries = f"cat {tmp_path}/notes; touch {tmp_path}/new; rm {tmp_path}/notes; wc -c /proc/self/fd/0"
    env = with_ffprobe(tmp_path, f"echo $(exec 2>&-; {tries}) >&2; exit 1")
    said = media.refusal("clip", url_of(encode("mp4")), env=env)
    assert said.endswith(f": {encode('mp4').stat().st_size} /proc/self/fd/0\n")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["ffprobe", "notes"]


@pytest.mark.parametrize(("option", "cause"), [("timeout_ms", "longer than 0.5 s"), ("cancel_ms", "cancelled")])
def test_a_child_that_hangs_is_ended(media, encode, tmp_path, option, cause):
    seconds = f"100.{os.getpid()}"
    env = with_ffprobe(tmp_path, f"exec sleep {seconds}")
    assert cause in media.refusal("clip", url_of(encode("mp4")), env=env, **{option: 500})
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            assert (process / "cmdline").read_bytes() != f"sleep\0{seconds}\0".encode()
