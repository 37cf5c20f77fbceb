"""The stand-in drafters have the published layouts."""

import numpy as np
import pytest

from reference.lilicorr_geometry import KINDS
from reference.lilicorr_standin import DrafterLayout


@pytest.mark.parametrize(("kind", "count", "size"), [("bolt", 179, 962_467_000), ("super", 177, 1_317_933_948)])
def test_the_full_layouts_have_the_published_tensor_counts_and_bytes(kind, count, size):
    tensors = DrafterLayout(KINDS[kind], np.random.default_rng(0)).tensors()
    assert len({tensor.name for tensor in tensors}) == len(tensors) == count
    assert sum(tensor.nbytes for tensor in tensors) == size
