"""Packs conversations into batches of one shape."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer
from torch.utils.data import DataLoader

from models.train.canvas import ROWS_PER_VIEW, describe
from models.train.conversations import conversation
from models.train.network import GAP, IMAGE, PAD
from models.train.scenes import View
from models.train.tokenizer import letter_pieces
from models.train.words import Dice

IM_END, THINK, END_THINK = 11, 12, 13
ROW_TOKENS = 512
IGNORED = -100
MISFITS_WHEN_FULL = 8
VIEWS_PER_ROW = 3


@dataclass(frozen=True)
class Reply:
    """The tokens [start, end) of a row, which the model writes."""

    skill: str
    row: int
    start: int
    end: int


@dataclass(frozen=True)
class Batch:
    tokens: np.ndarray  # [rows, ROW_TOKENS], with GAP pads between conversations
    targets: np.ndarray  # the next token where the model writes it, else IGNORED
    replies: list[Reply]
    sight: list[np.ndarray]  # what Network.embed takes after the tokens; empty for a model that cannot see


class Batches:
    """An endless sequence of batches, each a function of its index alone."""

    def __init__(self, tokenizer: Tokenizer, rows: int, sees: bool, held_out: bool = False) -> None:
        self._tokenizer = tokenizer
        self._pieces = letter_pieces(tokenizer)
        self._rows = rows
        self._sees = sees
        self._held_out = held_out

    def __getitem__(self, index: int) -> Batch:
        dice = Dice(index, self._pieces, self._held_out)
        tokens = np.full((self._rows, ROW_TOKENS), PAD, dtype=np.int64)
        free_from = [0] * self._rows
        replies: list[Reply] = []
        views: list[View] = []
        sources = np.zeros_like(tokens)
        most_views = VIEWS_PER_ROW * self._rows
        misfits = 0
        while misfits < MISFITS_WHEN_FULL:
            drawn = conversation(dice, self._sees)
            ids = self._tokenizer.encode(drawn.text).ids
            row = next((row for row, start in enumerate(free_from) if start + len(ids) <= ROW_TOKENS), None)
            if row is None or len(views) + len(drawn.views) > most_views:
                misfits += 1
                continue
            tokens[row, free_from[row] : free_from[row] + len(ids)] = ids
            places = free_from[row] + np.flatnonzero(np.array(ids) == IMAGE)
            sources[row, places] = _tower_rows(drawn.views, len(views))
            views += drawn.views
            replies += _find_replies(ids, drawn.skills, row, free_from[row])
            free_from[row] += len(ids) + GAP

        targets = np.full_like(tokens, IGNORED)
        for reply in replies:
            targets[reply.row, reply.start - 1 : reply.end - 1] = tokens[reply.row, reply.start : reply.end]
        return Batch(tokens, targets, replies, [sources, *describe(views, most_views)] if self._sees else [])

    def first(self, count: int) -> list[Batch]:
        return [self[index] for index in range(count)]

    def stream(self, first: int, workers: int | None = None) -> Iterator[Batch]:
        """The batches from `first` on, made ahead of their use by so many processes, or on the spare cores."""
        if workers is None:
            workers = min(max(len(os.sched_getaffinity(0)) - 2, 0), 14)
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=range(first, sys.maxsize),
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
        )
        return iter(loader)


def _tower_rows(views: list[View], first: int) -> list[int]:
    """Their rows among all of the batch's, in which they are the views from `first` on."""
    counts = enumerate((view.grid[0] * view.grid[1] // 4 for view in views), first)
    return [index * ROWS_PER_VIEW + row for index, count in counts for row in range(count)]


def _find_replies(ids: list[int], skills: list[str], row: int, offset: int) -> Iterator[Reply]:
    """A prompt ends one token after <think>: with a newline when thinking is on, else with </think>."""
    end = 0
    for skill in skills:
        start = ids.index(THINK, end) + 2
        end = ids.index(IM_END, start) + 1
        yield Reply(skill if ids[start - 1] == END_THINK else f"{skill}, thinking", row, offset + start, offset + end)
