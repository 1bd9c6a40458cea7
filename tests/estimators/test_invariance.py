"""What should not matter does not."""

import numpy as np
import pytest

import hbprior
from tests import simulated

OLD = simulated.meetings(researchers=8, military=0, invitations=60)
NEW = simulated.meetings(researchers=1, military=0, random_state=5)


def predictions(method, change=lambda X, y, task: (X, y, task)):
    prior, (X, y, _) = simulated.learn(change(*OLD), method=method), change(*NEW)
    labelled = X.index < 8
    return (
        hbprior.PriorClassifier(prior).fit(X[labelled], y[labelled]).predict_proba(X.sort_index())
    )


def shuffled(*parts):
    return [part.sample(frac=1, random_state=1) for part in parts]


CHANGES = {
    "row order": shuffled,
    "column order": lambda X, y, task: (X[X.columns[::-1]], y, task),
    "renaming": lambda X, y, task: (X.add_prefix("é "), "is " + y, task.str[::-1]),
    "units": lambda X, y, task: (X.assign(hours=X["hours"] * -3600 + 1e6), y, task),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("method", ["ensemble", "empirical-bayes"])
def test_tables(method, change):
    assert predictions(method, CHANGES[change]) == pytest.approx(predictions(method), abs=1e-6)


@pytest.mark.parametrize("method", ["ensemble", "empirical-bayes"])
def test_swapping_the_labels_swaps_the_probabilities(method):
    swapped = predictions(method, lambda X, y, task: (X, y.map({"yes": "a", "no": "b"}), task))
    assert swapped[:, ::-1] == pytest.approx(predictions(method), abs=1e-6)


def test_text_row_order_and_label_swap(text_prior, topic_task):
    X, y = topic_task
    y = y.where(y.index < 4)
    expected = hbprior.PriorClassifier(text_prior).fit(X, y).predict_proba(X)
    swapped = y.map({"space": "a", "cooking": "b"})
    found = hbprior.PriorClassifier(text_prior).fit(*shuffled(X, swapped)).predict_proba(X)
    assert found[:, ::-1] == pytest.approx(expected, abs=1e-9)


def test_the_same_seed_gives_the_same_file_whatever_the_row_order(text_prior, tmp_path):
    [old] = shuffled(simulated.old_documents())
    hbprior.learn_prior(old["text"], old["label"]).save(tmp_path / "again")
    text_prior.save(tmp_path / "first")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "first").read_bytes()


def test_a_prediction_does_not_depend_on_the_other_rows(text_prior, topic_task):
    X, y = topic_task
    model = hbprior.PriorClassifier(text_prior.adapt(X[:80])).fit(X[:4], y[:4])
    assert np.vstack([model.predict_proba([text]) for text in X[75:85]]) == pytest.approx(
        model.predict_proba(X)[75:85]
    )
