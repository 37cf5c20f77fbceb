"""The float64 gate for a VAE's rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# The gate alone would let through products in fp16, so each precision has a bound on its worst row too.
WORST_ROW_BOUNDS = {"fp32": 2e-5, "split": 1e-4}
ALLOWANCE = 2


class Distance(NamedTuple):
    worst_row: float  # the largest error of a row, as a share of that row's length
    cosine: float  # 1 - cos, over all values


def distance(values: np.ndarray, ruler: np.ndarray) -> Distance:
    assert values.shape == ruler.shape
    values, ruler = values.astype(np.float64), ruler.astype(np.float64)
    with np.errstate(invalid="ignore"):
        errors = np.square(values - ruler).sum(-1) / np.maximum(np.square(ruler).sum(-1), 1e-30)
        cosine = (values * ruler).sum() / np.sqrt(np.square(values).sum() * np.square(ruler).sum())
    return Distance(float(np.sqrt(errors.max())), float(1 - cosine))


def gate_faults(rows: np.ndarray, in_bf16: np.ndarray, ruler: np.ndarray, zero_rows: int) -> list[str]:
    """Rows pass if they are at most twice as far from the ruler as a run in bf16 is, and the leading ones are zero."""
    ours, theirs = (distance(values[zero_rows:], ruler[zero_rows:]) for values in (rows, in_bf16))
    faults = [
        f"{name} is {found:.2e}, limit {ALLOWANCE * usual:.2e}"
        for name, found, usual in zip(Distance._fields, ours, theirs, strict=True)
        if not found <= ALLOWANCE * usual < np.inf
    ]
    return [*faults, "a leading row is not zero"] if rows[:zero_rows].any() else faults
