import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior.evaluation.curves import learning_curves, paired_tests
from hbprior.evaluation.horizons import Backtest
from hbprior.evaluation.verdict import on_known_tasks, on_new_tasks
from hbprior.families.number import Number
from tests import simulated

SIGNS = np.resize([1, -1], 20)


def said(gains):
    """At each label count, the prior's mean gain over 20 tasks, and each task's noise in that."""
    parts = [
        pd.DataFrame({"task": range(20), "squared_error": loss, "absolute_error": 1.0}).assign(
            model=model, n_labels=size
        )
        for size, (gain, noise) in gains.items()
        for model, loss in (("prior", 4 / size - gain + noise * SIGNS), ("alone", 4 / size))
    ]
    scores = pd.concat(parts)
    return " ".join(on_new_tasks(learning_curves(scores), paired_tests(scores, "prior")))


def test_the_gain_that_is_quoted_is_one_that_the_test_supports():
    verdict = said({2: (0.5, 9), 4: (0.3, 0.01), 8: (0, 1)})
    assert verdict.startswith("The prior helps. With 4 labels, its squared error is 30% lower")
    assert "2 labels" not in verdict and "4 labels with it match at least 6 without" in verdict


def test_one_lucky_label_count_among_several_is_weak_evidence():
    lucky = {2: (0.4, 0.9)}  # p = 0.034
    assert said(lucky).startswith("The prior helps.")
    assert said(lucky | {4: (0, 1), 8: (0, 1)}).startswith("The prior may help")


@pytest.mark.parametrize(
    ("by_origin", "error", "headline"),
    [
        ([1, 1, 1], 1, "beat the best"),
        ([0.1, 2.1, 2.1], 1, "are not clearly"),
        ([1, 1, 1], 1.1, "are not clearly"),
        ([3, 3, 3], 1, "lose to"),
    ],
)
def test_a_lead_in_forecasts_must_hold_at_most_origins_and_in_both_errors(
    by_origin, error, headline
):
    lines = [
        {"model": model, "task": task, "origin": origin, "loss": loss + task * (loss != 2) / 999}
        for origin, own in enumerate(by_origin)
        for model, loss in (("prior", own), ("last value", 2))
        for task in range(9)
    ]
    ones = ["horizon", "n_rows", "weight", "checked", "inside", "size", "predicted", "real"]
    tallies = pd.DataFrame(lines).assign(tasks="known", n_labels=-1, setting=0)
    tallies[ones], tallies["error"] = 1, np.where(tallies["model"] == "prior", error, 1)
    backtest = Backtest.of(tallies, Number(), {"origins": [*"123"], "one_period": "1 day"})
    assert on_known_tasks(backtest)[0].startswith(f"Its forecasts {headline}")


def test_coverage_is_shown_and_an_order_alone_says_what_the_prior_saw(tmp_path):
    X, y, task = simulated.shops("number")
    plain = hbprior.EmpiricalBayes(trees=False, most_clusters=1)
    found = hbprior.evaluate(X, y, task=task, method=plain, sizes=[8], folds=2, order=range(len(y)))
    assert found.coverage["n_labels"].tolist() == [0, 8]
    assert found.coverage["coverage"].between(0.82, 0.97).all()
    found.report(tmp_path / "page.html")
    for text in (found.verdict, (tmp_path / "page.html").read_text("utf-8")):
        assert "the later ones too" in text and "Its 90% intervals hold" in text
