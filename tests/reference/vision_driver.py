"""Calls a plugin's tf.vision/1 through ctypes, on the host's own checkpoint reader and device."""

import ctypes as c
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

ROWS, VIDEO, EMBEDDING = 1, 2, 4
NOT_SERVED, BAD_CHECKPOINT, UNSUPPORTED, BAD_ARGUMENT = 1, 2, 3, 4

_u32, _pointer = c.c_uint32, c.c_void_p


def _struct(**fields: Any) -> Any:
    """Makes instances that have their `size`."""

    class Struct(c.Structure):
        _fields_ = [("size", _u32), *fields.items()]

        def __init__(self, **values: Any) -> None:
            super().__init__(size=c.sizeof(self), **values)

    return Struct


def _call(arguments: int) -> Any:
    return c.CFUNCTYPE(c.c_int32, *[_pointer] * arguments)


_Error = _struct(message=c.c_char * 1020)
_Tensor = _struct(rank=_u32, name=c.c_char_p)
_OnTensor = c.CFUNCTYPE(None, _pointer, c.POINTER(_Tensor), c.c_char_p)
_OnPair = c.CFUNCTYPE(None, _pointer, c.c_char_p, c.c_char_p)
_OnText = c.CFUNCTYPE(None, _pointer, c.c_char_p)
_OnRows = c.CFUNCTYPE(None, _pointer, _u32)
_Report = _struct(host=_pointer, tensor=_OnTensor, kernel=_OnPair, property=_OnPair)
_Layout = _struct(host=_pointer, text=_OnText, rows=_OnRows)
_Plan = _struct(
    features=_u32,
    row_width=_u32,
    row_token=c.c_int32,
    summary_width=_u32,
    weight_bytes=c.c_uint64,
    workspace_bytes=c.c_uint64,
)
_Media = _struct(
    **dict.fromkeys(("kind", "width", "height", "frame_count", "max_rows"), _u32),
    frames=c.POINTER(_pointer),
    frame_indices=c.POINTER(_u32),
    frame_rate=c.c_double,
    pruning_rate=c.c_double,
)
_Output = _struct(rows=_pointer, layout=c.POINTER(_Layout), summary=_pointer, features=_pointer)
_Measure = _struct(rows=_u32, grid_width=_u32, grid_height=_u32)
_Table = _struct(
    plan=_call(5), create=_call(4), destroy=c.CFUNCTYPE(None, _pointer), measure=_call(5), begin=_call(4), step=_call(3)
)


class Refusal(Exception):
    def __init__(self, error: Any, status: int = NOT_SERVED) -> None:
        super().__init__(error.message.decode())
        self.status = status


@dataclass(frozen=True)
class Media:
    """A clip if it has `indices`. Frames are uint8 [height, width, 3]."""

    frames: Sequence[np.ndarray]
    indices: Sequence[int] | None = None
    rate: float = 0
    pruning: float = 0
    max_rows: int = 0

    def abi(self) -> Any:
        height, width, _ = self.frames[0].shape
        count = len(self.frames)
        return _Media(
            kind=int(self.indices is not None),
            width=width,
            height=height,
            frame_count=count,
            max_rows=self.max_rows,
            frames=(_pointer * count)(*(frame.ctypes.data for frame in self.frames)),
            frame_indices=None if self.indices is None else (_u32 * count)(*self.indices),
            frame_rate=self.rate,
            pruning_rate=self.pruning,
        )


def blank(width: int, height: int) -> np.ndarray:
    """A frame that takes no memory, and is good for measuring only."""
    return np.broadcast_to(np.uint8(0), (height, width, 3))


def picture(width: int, height: int, seed: int = 0) -> np.ndarray:
    """Noise over blocks of colour, so that it has detail at every scale."""
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 160, (height // 23 + 1, width // 23 + 1, 3), np.uint8).repeat(23, 0).repeat(23, 1)
    return blocks[:height, :width] + rng.integers(0, 96, (height, width, 3), np.uint8)


@dataclass
class Result:
    count: int = 0  # of rows
    grid: tuple[int, int] = (0, 0)  # width and height, in rows
    layout: list[str | int] = field(default_factory=list)  # texts, and counts of rows
    rows: np.ndarray = field(default_factory=lambda: np.empty(0))  # float32: the projected rows, or the features
    summary: np.ndarray = field(default_factory=lambda: np.empty(0))
    steps: int = 0
    step_seconds: list[float] = field(default_factory=list)  # the first has `begin` too

    def listener(self) -> Any:
        return _Layout(
            text=_OnText(lambda _, text: self.layout.append(text.decode())),
            rows=_OnRows(lambda _, count: self.layout.append(count)),
        )


class Vision:
    """Plans when it is made, and loads in a `with`."""

    def __init__(self, build_dir: Path, model: Path, target: str = "cpu", threads: int = 2) -> None:
        self._host = c.CDLL(str(build_dir / "tests/bin/tf-vision-rig.so"))
        for name in ("open", "checkpoint", "target", "capability", "device"):
            getattr(self._host, f"rig_{name}").restype = _pointer
        self._rig = self._instance = _pointer()
        self._rig = self._borrow("open", bytes(build_dir / "plugins/radio.so"), bytes(model), target.encode(), threads)
        self._table = c.cast(self._borrow("capability", self._rig, b"tf.vision/1"), c.POINTER(_Table)).contents
        self._checkpoint = self._host.rig_checkpoint(self._rig)

        self.tensors: dict[str, bool] = {}  # whether it is read
        self.properties: dict[str, str] = {}
        self.kernels: dict[str, str] = {}
        report = _Report(
            tensor=_OnTensor(lambda _, tensor, stored: self.tensors.update({tensor[0].name.decode(): bool(stored)})),
            kernel=_OnPair(lambda _, role, kernel: self.kernels.update({role.decode(): kernel.decode()})),
            property=_OnPair(lambda _, key, value: self.properties.update({key.decode(): value.decode()})),
        )
        self.plan = _Plan()
        self._ask("plan", self._checkpoint, self._host.rig_target(self._rig), c.byref(report), c.byref(self.plan))

    def __enter__(self) -> Self:
        self._instance = _pointer()
        self._ask("create", self._checkpoint, self._borrow("device", self._rig), c.byref(self._instance))
        return self

    def __exit__(self, *_: object) -> None:
        self._table.destroy(self._instance)
        self._host.rig_close(self._rig)

    def measure(self, media: Media) -> Result:
        result, measure = Result(), _Measure()
        self._ask("measure", self._instance, c.byref(media.abi()), c.byref(result.listener()), c.byref(measure))
        result.count, result.grid = measure.rows, (measure.grid_width, measure.grid_height)
        return result

    def encode(self, media: Media, abandon_after: int | None = None) -> Result:
        assert all(frame.flags.c_contiguous and frame.dtype == np.uint8 for frame in media.frames)
        result = self.measure(media)
        result.layout = []
        shape = (result.count, self.plan.row_width)
        if self.plan.features & ROWS:
            rows = np.full(shape, 0xFFFF, np.uint16)
            output = _Output(rows=rows.ctypes.data, layout=c.pointer(result.listener()))
        else:
            result.rows = np.full(shape, np.nan, np.float32)
            result.summary = np.full(self.plan.summary_width, np.nan, np.float32)
            output = _Output(summary=result.summary.ctypes.data, features=result.rows.ctypes.data)
        lent, done = media.abi(), _u32()
        times = [time.perf_counter()]
        self._ask("begin", self._instance, c.byref(lent), c.byref(output))
        while not done.value and result.steps != abandon_after:
            self._ask("step", self._instance, c.byref(done))
            result.steps += 1
            times.append(time.perf_counter())
        result.step_seconds = np.diff(times).tolist()
        if self.plan.features & ROWS:
            result.rows = (rows.astype(np.uint32) << 16).view(np.float32)
        return result

    def _borrow(self, what: str, *arguments: Any) -> c.c_void_p:
        error = _Error()
        if address := getattr(self._host, f"rig_{what}")(*arguments, c.byref(error)):
            return _pointer(address)
        raise Refusal(error)

    def _ask(self, function: str, *arguments: Any) -> None:
        error = _Error()
        if status := getattr(self._table, function)(*arguments, c.byref(error)):
            raise Refusal(error, status)
