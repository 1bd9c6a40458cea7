"""A seeded slice of the calibration grid: 90% intervals against a simulated truth."""

import pandas as pd
import pytest

from experiments.calibration import coverages


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "structure"),
    [("number", "nested"), ("estimate", "crossed"), ("successes", "none"), ("number", "time")],
)
def test_intervals_hold_neither_too_little_nor_too_much(outcome, structure):
    shares = pd.DataFrame(coverages(outcome, structure, seed) for seed in range(4)).mean()
    assert shares.filter(["means", "labels", "effects"]).between(0.85, 0.95).all(), shares
    # Each of the others rests on a few dozen tasks, which share their errors.
    assert 0.85 < shares.drop(["means", "labels", "effects"], errors="ignore").mean() < 0.95
