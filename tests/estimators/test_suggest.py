import numpy as np
import pandas as pd
import pytest

from hbprior import GaussianPrior, HbpriorWarning, InputError, PriorClassifier, suggest
from tests import simulated


def test_the_first_pick_removes_the_most_variance():
    X = np.random.default_rng(0).normal(size=(30, 3))
    rows = np.c_[X, np.ones(30)]
    left = [
        np.trace(rows @ np.linalg.inv(np.eye(4) + np.outer(row, row) / 4) @ rows.T) for row in rows
    ]
    assert suggest(GaussianPrior(np.zeros(3), 1, intercept_variance=1), X, n=1) == np.argmin(left)


def test_a_few_picks_cover_every_topic_even_a_rare_one(text_prior):
    rows = pd.concat(
        [simulated.documents("space", "cooking"), simulated.documents("law", per_topic=15)]
    )
    assert rows["label"].iloc[suggest(text_prior, rows["text"], n=5)].nunique() == 3


def test_repeats_blanks_and_labelled_rows_are_passed_over(text_prior, topic_task):
    X, y = topic_task
    pool = [*X[:12], *(X[:12] + "!"), "", ""]
    model = PriorClassifier(text_prior.adapt(X)).fit(X[:2], y[:2])
    picks = suggest(model, pool, n=10)
    assert picks.max() < 24 and sorted(picks % 12) == list(range(2, 12))


def test_asking_for_too_many_or_too_few(table_prior, person):
    with pytest.warns(HbpriorWarning, match="only 3 rows"):
        assert sorted(suggest(table_prior, person[0][:3])) == [0, 1, 2]
    with pytest.raises(InputError, match="n is 0"):
        suggest(table_prior, person[0], n=0)
