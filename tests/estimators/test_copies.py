"""A repeated label is not more evidence. The rows are simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import PriorClassifier, generic_prior
from hbprior.estimators.novelty import Familiar
from hbprior.inference.left_out import left_out
from tests import simulated

pytestmark = pytest.mark.filterwarnings("ignore::hbprior.HbpriorWarning")
DOCUMENTS = simulated.documents("space", "cooking", "music")
TEXTS = DOCUMENTS["text"].to_numpy(object)
NOISY = np.where(np.arange(len(TEXTS)) % 5, DOCUMENTS["label"], "space")
THRICE, UNEVENLY = np.tile(np.arange(40), 3), np.r_[:40, [7] * 30, :12]


def table(n_rows, slope, seed, width=30):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width))
    return X, (slope * X[:, 0] + rng.logistic(size=n_rows) > 0).astype(int)


@pytest.fixture(scope="module")
def prior():
    return generic_prior().adapt(TEXTS)


@pytest.mark.parametrize("said", [None, {"space": "rockets", "cooking": "food", "music": None}])
@pytest.mark.parametrize(("rows", "weight"), [(THRICE, 1), (UNEVENLY, 1), (np.arange(40), 5)])
def test_a_text_model_is_that_of_the_distinct_labels(prior, rows, weight, said):
    once = PriorClassifier(prior, descriptions=said).fit(TEXTS[:40], NOISY[:40])
    model = PriorClassifier(prior, descriptions=said)
    model.fit(TEXTS[rows], NOISY[rows], np.full(len(rows), weight))
    assert model.predict_proba(TEXTS) == pytest.approx(once.predict_proba(TEXTS), abs=1e-4)
    pd.testing.assert_frame_equal(model.assess(TEXTS), once.assess(TEXTS), atol=1e-3)
    pd.testing.assert_frame_equal(model.doubts(n=5), once.doubts(n=5), atol=1e-3)
    assert model.route(TEXTS, precision=0.7).tolist() == once.route(TEXTS, precision=0.7).tolist()


def test_weights_on_documents_keep_their_ratios(prior):
    y = np.arange(40) % 2 == 1
    plain, weighted = (
        PriorClassifier(prior).fit(TEXTS[:40], y, np.where(y, weight, 1)) for weight in (1, 6)
    )
    assert (
        weighted.predict_proba(TEXTS)[:, 1].mean() > plain.predict_proba(TEXTS)[:, 1].mean() + 0.1
    )


def test_a_prior_that_was_saved_before_counts_every_copy(prior, tmp_path):
    earlier = replace(prior, belief=replace(prior.belief, counts_copies_once=False))
    for total, given in {40: prior, 120: earlier}.items():
        PriorClassifier(given).fit(TEXTS[THRICE], NOISY[THRICE]).save(tmp_path / "model")
        assert hbprior.load(tmp_path / "model").as_fitted().counts.sum() == pytest.approx(total)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_copies_are_left_out_together(n_classes):
    X, y = table(40, 2, 0, width=8)
    y = y + (n_classes - 2) * (X[:, 1] > 0)
    prior = hbprior.GaussianPrior(np.zeros(8), 0.5)

    def without(row):
        others = THRICE[row != THRICE]
        return PriorClassifier(prior).fit(X[others], y[others]).predict_proba(X[[row]])[0]

    model, exact = PriorClassifier(prior).fit(X[THRICE], y[THRICE]), [*map(without, range(12))]
    gap = np.abs(left_out(model.as_fitted())[:12] - exact).mean()
    assert gap < 0.3 * np.abs(model.predict_proba(X[:12]) - exact).mean()


@pytest.mark.parametrize(("rows", "weight"), [(THRICE, 1), (np.arange(40), 5)])
def test_repeats_in_a_table_prove_no_accuracy(rows, weight):
    (later, truth), held = table(500, 0.7, 99), []
    for X, y in (table(40, 0.7, seed) for seed in range(8)):
        model = PriorClassifier().fit(X[rows], y[rows], np.full(len(rows), weight))
        _, low, high = model.assess(later).loc["accuracy"]
        held.append(low < model.score(later, truth) < high)
        assert pd.isna(model.route(later)).all()
    assert np.mean(held) > 0.7


def test_copies_make_no_new_row_look_unfamiliar():
    (X, y), (later, _) = table(40, 2, 0, width=3), table(500, 2, 1, width=3)
    fits = (PriorClassifier().fit(X[rows], y[rows]).as_fitted() for rows in (np.arange(40), THRICE))
    once, thrice = (Familiar(fit).is_unlike(fit.prior.layout.encode(later)) for fit in fits)
    assert once.mean() < 0.2 and (once == thrice).all()


def test_rows_that_are_equal_by_chance_each_count():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(400, 2)).astype(float)
    y = (X[:, 0] == 1) ^ (rng.random(400) < 0.04)
    cells, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    models = (
        PriorClassifier().fit(X, y),
        PriorClassifier().fit(np.tile(X, (3, 1)), np.tile(y, 3)),
        PriorClassifier().fit(cells[:, :2], cells[:, 2] == 1, counts),
    )
    for model in models:
        assert model.as_fitted().copies.once.sum() == pytest.approx(400)
        assert (model.route(X, precision=0.9) == (X[:, 0] == 1)).all()
        _, low, high = model.assess(X).loc["accuracy"]
        assert low < model.score(X, y) < high < low + 0.1
