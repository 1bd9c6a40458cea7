from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hbprior
from hbprior import GaussianPrior, HbpriorWarning, PriorClassifier
from hbprior.features.ranges import Ranges
from tests.simulated import learn, logistic_tasks

SIGNALS, Y, TASK = logistic_tasks(np.tile([1.0, -1, 0], (6, 1)), 200)
X = pd.DataFrame({"dollars": 50 * np.exp(1.5 * SIGNALS[:, 0]), "age": 40 + 5 * SIGNALS[:, 1]})


@pytest.fixture(scope="module")
def prior():
    return learn((X[200:], Y[200:], TASK[200:]), method="ensemble")


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("dollars", 100 * X["dollars"]),
        ("dollars", X["dollars"].mask(X.index == 3, -9999)),
        ("age", 12 * X["age"]),
        ("age", X["age"].mask(X.index == 3, -99)),
    ],
)
def test_far_values_are_named_at_fit_and_at_prediction(prior, column, values):
    model, changed = PriorClassifier(prior), X.assign(**{column: values})[:10]
    with pytest.warns(HbpriorWarning, match=f"{column!r} has values far outside"):
        model.fit(changed, Y[:10])
    with pytest.warns(HbpriorWarning, match=f"{column!r} has values far outside"):
        model.predict(changed.to_numpy())


def test_a_long_tail_passes_and_so_does_anything_under_a_stated_prior(prior):
    assert np.isfinite(prior.predict_proba(X[:200])).all()
    assert np.isfinite(prior.predict_proba(X.nlargest(1, "dollars"))).all()
    assert np.isfinite(GaussianPrior([0, 0], 1).predict_proba(1000 * X)).all()


def test_sparse_rows():
    prior = learn((sparse.csr_array(SIGNALS), Y, TASK), method="ensemble")
    with pytest.warns(HbpriorWarning, match="'x1' has values far outside"):
        prior.predict_proba(sparse.csr_array(SIGNALS * [1, 100]))


def test_a_file_saved_without_ranges_warns_too(person):
    prior = hbprior.load(Path(__file__).parents[1] / "fixtures/version-1/table-ensemble.hbp")
    with pytest.warns(HbpriorWarning, match="'hours' has values far outside"):
        prior.predict_proba(person[0].assign(hours=person[0]["hours"] * 60))


def test_ranges_reveal_no_rows_value():
    assert Ranges.of(np.array([[1234.5], [np.nan], [87654.3]])).seen.tolist() == [[0], [90000]]
