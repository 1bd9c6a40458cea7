import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hbprior
from hbprior import HbpriorWarning, InputError
from hbprior.features.table_layout import learn_layout
from tests.simulated import learn, logistic_tasks, meetings


def test_columns_are_scaled_and_gaps_are_average():
    frame = pd.DataFrame({"size": [1, 3, None, None], "kind": ["a", " A", "b", "b"]})
    layout = learn_layout(frame)
    assert layout.feature_names == ["size", "kind=b", "size is missing"]
    assert layout.encode(frame)[[0, 2]].tolist() == [[-1, -1, -0.5, 1], [0, 1, 0.5, 1]]


@pytest.mark.parametrize("typed", ["Pro\xa0Plus", "pro  plus", "pro\tplus ", "pro plus\0\0"])
def test_a_category_matches_however_it_is_spaced(typed):
    layout = learn_layout(pd.DataFrame({"plan": ["basic", "pro plus"] * 2}))
    assert layout.encode(pd.DataFrame({"plan": [typed]})).tolist() == [[1, 1]]


def test_a_missing_column_is_the_average_and_a_new_one_is_ignored(table_prior, person):
    X, old_mean = person[0], meetings()[0]["hours"].mean()
    with pytest.warns(HbpriorWarning, match="Missing columns.*'hours'"):
        without = table_prior.predict_proba(X.drop(columns="hours"))
    with pytest.warns(HbpriorWarning, match="ignored: 'shoes'"):
        assert without == pytest.approx(
            table_prior.predict_proba(X.assign(hours=old_mean, shoes=1))
        )


def test_an_unseen_category_is_named(table_prior, person):
    with pytest.warns(HbpriorWarning, match="'sender'.*'robot'"):
        assert np.isfinite(table_prior.predict_proba(person[0].assign(sender="robot"))).all()


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.inf, "'hours' holds an infinite"), ("long", "expects numbers in 'hours'")],
)
def test_bad_values_name_their_column(table_prior, person, value, message):
    with pytest.raises(InputError, match=message):
        table_prior.predict_proba(person[0].assign(hours=value))


@pytest.mark.parametrize("method", ["ensemble", "empirical-bayes"])
def test_a_feature_that_never_varied_can_still_be_learned(method):
    X, y, task = meetings()
    effects = learn((X.assign(new=0.0), y, task), method=method).effects().set_index("feature")
    assert 0.1 < effects.loc["new", "spread"] < 3


def test_ids_and_leaks_are_named():
    X, y, task = meetings()
    with pytest.warns(HbpriorWarning, match="row ids: 'row'"):
        learn((X.assign(row=range(len(y))), y, task), method="ensemble")
    with pytest.warns(HbpriorWarning, match="give the label away: 'came'"):
        learn((X.assign(came=y == "yes"), y, task), method="ensemble")


def test_sparse_old_tasks_give_a_prior_for_sparse_or_dense_rows():
    X, y, task = logistic_tasks(np.tile([2.0, -2, 0], (5, 1)), 60)
    prior = hbprior.learn_prior(sparse.csr_matrix(X), y, task=task)
    assert prior.predict_proba(sparse.csr_matrix(X)) == pytest.approx(prior.predict_proba(X))
    assert (prior.predict_proba(X).argmax(axis=1) == y).mean() > 0.75
