"""Routing, on simulated rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import hbprior
from hbprior import HbpriorWarning, InputError, PriorClassifier
from tests import simulated


def rows(n, slope, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.where(rng.random(n) < special.expit(slope * X[:, 0]), "yes", "no")


def test_the_routed_rows_reach_the_precision_that_all_rows_miss():
    model, (X, y) = PriorClassifier().fit(*rows(400, 2.5, 0)), rows(4000, 2.5, 1)
    is_routed = pd.notna(routed := model.route(X, precision=0.9))
    assert model.score(X, y) < 0.85 < 0.9 <= np.mean(routed[is_routed] == y[is_routed])
    assert is_routed.mean() > 0.3
    assert model.route(X[:7], precision=0.9).tolist() == routed[:7].tolist()


def test_it_says_how_many_more_labels_it_needs():
    X, y = rows(11, 50, 0)
    with pytest.warns(HbpriorWarning, match=r"no row is routed. Add about \d\d more labels"):
        assert PriorClassifier().fit(X, y).route(X).tolist() == [None] * 11
    X, y = rows(100, 0, 0)
    with pytest.warns(HbpriorWarning, match="Add at least 100 more labels"):
        PriorClassifier().fit(X, y).route(X)


def test_documents_of_a_new_kind_are_held_back():
    pool, usual = (simulated.documents("space", "cooking", seed=it) for it in (0, 1))
    y = pool["label"].where(pool.index < 50)
    model = PriorClassifier(hbprior.generic_prior()).fit(pool["text"], y)
    assert np.mean(model.route(usual["text"]) == usual["label"]) > 0.8
    with pytest.warns(HbpriorWarning, match="of 60 rows are unlike"):
        assert pd.notna(model.route(simulated.documents("music")["text"])).mean() < 0.2


def test_a_row_far_outside_a_table_is_held_back_however_sure():
    model = PriorClassifier().fit(*rows(200, 9, 0))
    assert model.route([[1, 0, 0], [40, 0, 0]]).tolist() == ["yes", None]
    with pytest.raises(InputError, match="between 0 and 1"):
        model.route([[1, 0, 0]], precision=90)
