"""A seeded slice of the calibration grid: 90% intervals against a simulated truth."""

import pandas as pd
import pytest

from experiments.calibration import coverages

pytestmark = pytest.mark.slow

CELLS = ("number", "nested"), ("estimate", "crossed"), ("successes", "none"), ("number", "time")


def test_each_kind_of_interval_holds_neither_too_little_nor_too_much():
    """Over all the tables, since the tasks in any one share their errors."""
    shares = pd.DataFrame(coverages(*cell, seed) for cell in CELLS for seed in range(4)).mean()
    assert len(shares) == 8 and shares.between(0.85, 0.95).all(), shares
