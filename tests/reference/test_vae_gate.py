"""The gate must fail what it is there to fail."""

import numpy as np
import pytest

from reference.vae_gate import gate_faults

RANDOM = np.random.default_rng(0)
RULER = np.pad(RANDOM.standard_normal((256, 128)), ((5, 0), (0, 0)))
IN_BF16 = RULER * (1 + 0.004 * RANDOM.standard_normal(RULER.shape))


def test_rows_as_close_as_bf16_pass():
    assert gate_faults(RULER.astype(np.float32), IN_BF16, RULER, 5) == []
    assert gate_faults(2 * RULER - IN_BF16, IN_BF16, RULER, 5) == []


@pytest.mark.parametrize(
    ("place", "values", "fault"),
    [
        (77, RULER[77] * 1.02, "worst_row"),
        ((4, 9), 1e-3, "a leading row"),
        ((77, 9), np.nan, "worst_row"),
        ((77, 9), np.inf, "worst_row"),
        (slice(None), RULER + 1.7 * (IN_BF16 - RULER), "cosine"),
    ],
)
def test_a_planted_error_fails(place, values, fault):
    rows = RULER.copy()
    rows[place] = values
    assert gate_faults(rows, IN_BF16, RULER, 5)[0].startswith(fault)


def test_a_yardstick_that_is_not_finite_passes_nothing():
    broken = IN_BF16.copy()
    broken[77, 9] = np.inf
    assert len(gate_faults(RULER, broken, RULER, 5)) == 2
