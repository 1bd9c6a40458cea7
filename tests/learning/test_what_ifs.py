"""What curved effects say of a change to a column. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest

from hbprior import MultiTaskRegressor
from hbprior.summaries import decisions


def test_past_the_old_range_a_task_goes_on_along_its_own_curve():
    rng, task = np.random.default_rng(0), np.arange(40).repeat(80)
    x, bends = rng.uniform(-2, 2, len(task)), np.linspace(-1, 3, 40)
    y = bends[task] * np.abs(x) + rng.normal(0, 0.2, len(task))
    model = MultiTaskRegressor().fit(pd.DataFrame({"task": task, "x": x}), y)
    ends = pd.DataFrame({"task": range(40), "x": 2.5})
    slopes = model.predict(ends.assign(x=3.5)) - model.predict(ends)
    assert slopes == pytest.approx(bends, abs=0.3)


def test_a_comparison_allows_for_the_trees_own_doubt(monkeypatch):
    rng, task = np.random.default_rng(0), np.arange(30).repeat(30)
    X = pd.DataFrame({"task": task, "x": rng.normal(size=900), "z": rng.normal(size=900)})

    def truth(rows):
        return 2 * np.sin(2 * rows["x"]) * np.sign(rows["z"])

    model = MultiTaskRegressor().fit(X, truth(X) + rng.normal(size=30)[task] + rng.normal(size=900))
    before = X[::3].assign(row=range(300))
    after = before.assign(x=before["x"] + 0.2)

    def share_held():
        lines = model.compare(before, after, by="row")
        return np.mean(
            ((truth(after) - truth(before)).to_numpy() - lines["low"]).between(
                0, lines["high"] - lines["low"]
            )
        )

    with_doubt = share_held()
    monkeypatch.setattr(decisions, "_jackknife_errors", lambda *_: 0.0)
    assert share_held() < 0.5 < 0.75 < with_doubt < 0.97
