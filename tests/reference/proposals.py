"""Scripts for tf-probe that ask a drafter for proposals, and the keyed noise that its picks follow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reference.probe import GREEDY, Outputs, Script, Stream, Window, random_tokens


@dataclass(frozen=True)
class Request:
    stream: Stream
    pending: int
    depth: int
    sampling: dict[str, Any] = field(default_factory=GREEDY.copy)


@dataclass(frozen=True)
class Proposal(Request):
    """A request, and where its results lie."""

    position: int = 0  # the pending token's
    step: int = 0
    first_draft: int = 0
    place: int = 0  # among the step's traced lanes, which come deepest first
    depths: tuple[int, ...] = ()  # of all those lanes

    def drafts(self, outputs: Outputs) -> list[int]:
        return list(outputs.tensors[f"{self.step}.drafts"].ravel()[self.first_draft :][: self.depth].tolist())

    def traced(self, outputs: Outputs, name: str, deeper_than: int = 0) -> np.ndarray:
        """This lane's rows of a stage that has equally many for each lane of such a depth."""
        lanes = sum(depth > deeper_than for depth in self.depths)
        return np.split(outputs.tensors[f"{self.step}.draft.{name}"], lanes)[self.place]


class DraftScript(Script):
    def __init__(self, lanes: int, context: int, own_drafter: bool = False) -> None:
        super().__init__(lanes, context)
        self._limits["own_drafter"] = own_drafter
        self.proposals: list[Proposal] = []

    def propose(self, *requests: Request) -> None:
        depths = tuple(request.depth for request in requests)
        order = sorted(range(len(depths)), key=lambda index: -depths[index])
        for index, request in enumerate(requests):
            stream = request.stream
            where = len(stream.tokens), len(self._steps), sum(depths[:index]), order.index(index), depths
            self.proposals.append(Proposal(stream, request.pending, request.depth, request.sampling, *where))
        entries = [
            {"lane": one.stream.lane, "pending": one.pending, "depth": one.depth, "sampling": one.sampling}
            for one in requests
        ]
        self._steps.append({"propose": entries})


def drafting_script(vocab: int, edge: int, max_depth: int, own_drafter: bool = False) -> DraftScript:
    """Three lanes draft together between partly kept windows: one far past `edge`, one crossing it, one just begun."""
    rng = np.random.default_rng(2)
    script = DraftScript(lanes=3, context=edge + 512, own_drafter=own_drafter)

    def opened(lane: int, length: int, piece_rows: Sequence[int]) -> Stream:
        stream = script.open(lane)
        script.prompt(stream, random_tokens(rng, vocab, length), piece_rows)
        return stream

    streams = [opened(0, 1, [1]), opened(1, edge + 200, [128, 1, 37, edge + 34]), opened(2, edge - 12, [edge])]
    samplings = [{}, {"temperature": 1.0}, {}, {"temperature": 4.0, "top_k": 20}, {"temperature": 0.7, "top_k": 3}]
    for turn, (kept, rejected) in enumerate([(1, 0), (3, 5), (1, 7), (2, 1), (8, 0), (17, 15), (1, 0), (1, 0)]):
        if turn == 5:  # a lane that held a long stream starts again
            script.close(streams[1])
            streams[1] = opened(1, 6, [4, 2])
        requests = []
        for lane in rng.permutation(3):
            sampling = GREEDY | samplings[(turn + lane) % len(samplings)] | {"seed": int(rng.integers(1 << 62))}
            depth = max_depth if rng.random() < 0.6 else int(rng.integers(1, max_depth))
            requests.append(Request(streams[lane], int(rng.integers(vocab)), depth, sampling))
        if turn != 2:  # the drafter must follow a round for which it was not asked
            script.propose(*requests[: 1 if turn == 3 else 3])
        windows = [
            Window(one.stream, [one.pending, *random_tokens(rng, vocab, kept - 1)], random_tokens(rng, vocab, rejected))
            for one in requests
        ]
        script.round(*windows)
    return script


def gumbel_noise(seed: int, position: int, ids: np.ndarray) -> np.ndarray:
    """As abi/generate.h defines it."""

    def mix(x: np.ndarray) -> np.ndarray:
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
        return x

    def wrapped(number: int) -> np.ndarray:
        return np.array([number % 2**64], dtype=np.uint64)

    keys = mix(mix(mix(wrapped(seed + 0x9E3779B97F4A7C15)) ^ wrapped(position * 0xD1B54A32D192ED03)) ^ ids.astype("u8"))
    return np.asarray(-np.log(-np.log(((keys >> np.uint64(11)) + 0.5) / 2**53)))
