"""Release 3c24894 saved the posteriors of text tasks outside any block, as `singles`."""

from pathlib import Path

import pandas as pd
import pytest

import hbprior

SAVED = Path(__file__).parents[1] / "fixtures" / "tasks-solved-alone.hbp"
ROWS = pd.DataFrame({"task": list("abc"), "text": "rocket launch"})
AS_RELEASED = [0.97353577, 0.00461659, 1 / 3]


def test_it_predicts_the_same_and_can_be_updated_and_saved_again(tmp_path):
    model = hbprior.load(SAVED)
    assert model.predict_proba(ROWS)[:, 0] == pytest.approx(AS_RELEASED, abs=1e-6)
    model.partial_fit(ROWS[2:], ["x"]).save(tmp_path / "again.hbp")
    *others, updated = hbprior.load(tmp_path / "again.hbp").predict_proba(ROWS)[:, 0]
    assert others == pytest.approx(AS_RELEASED[:2], abs=1e-6)
    assert updated > 0.4
