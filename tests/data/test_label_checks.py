import numpy as np
import pandas as pd
import pytest

from hbprior import HbpriorWarning, PriorClassifier, generic_prior, learn_prior
from tests import simulated


def fit(labels, **options):
    X = np.random.default_rng(0).normal(size=(len(labels), 2))
    return PriorClassifier(**options).fit(X, labels)


@pytest.mark.parametrize(
    "slip", ["biling", "billling", "bliling", "billinf", "Billing", "billing "]
)
def test_a_typo_is_named_with_its_row(slip):
    with pytest.warns(HbpriorWarning, match=f"{slip!r}, at row 4, .* from 'billing'"):
        assert len(fit(["billing", "delivery"] * 2 + [slip]).classes_) == 3


@pytest.mark.parametrize(
    "labels",
    [
        ["grade A"] * 5 + ["grade B"],
        ["level10"] * 5 + ["level11"],
        ["male"] * 5 + ["female"],
        ["cat"] * 3 + ["car"] * 3,
        ["a"] * 5 + ["b"],
        [-1, 1, 1, 1],
        [-2, -1, 0, 1, 2],
    ],
)
def test_ordinary_classes_pass(labels):
    assert fit(labels).classes_.tolist() == sorted(set(labels))


@pytest.mark.parametrize(
    "labels", [[0, 1, -1, -1], ["a", "b", "-1", "-1"], ["a", "b", "nan", "nan"]]
)
def test_a_mark_for_no_label_is_named_unless_it_is_declared(labels):
    with pytest.warns(HbpriorWarning, match="rows 'c', 'd', is taken as a class.*use None"):
        fit(pd.Series(labels, index=list("abcd")))
    assert len(fit(labels, classes=set(labels)).classes_) == 3


def test_a_declared_class_that_pandas_read_as_a_gap():
    with pytest.warns(HbpriorWarning, match="class 'NA'.*row 1.*keep_default_na"):
        fit(["EU", np.nan, "APAC"], classes=["EU", "NA", "APAC"])


@pytest.mark.parametrize("labels", [["a", None, "b"], [0, np.nan, 1], pd.array([0, None, 1])])
def test_without_a_prior_rows_may_lack_a_label(labels):
    X = np.array([[1.0], [5], [-1]])
    expected = PriorClassifier().fit(X[::2], [0, 1]).predict_proba(X)
    assert PriorClassifier().fit(X, labels).predict_proba(X) == pytest.approx(expected)


def test_a_document_with_two_labels():
    with pytest.warns(HbpriorWarning, match="different labels: 'a', 'b' at rows 0, 2"):
        PriorClassifier(generic_prior()).fit(
            ["moon", "oven", "moon ", "oven"], ["a", "b", "b", None]
        )


def test_old_tasks_are_checked_too():
    X, y, task = simulated.meetings()
    with pytest.warns(HbpriorWarning, match="'yse', at row 7"):
        learn_prior(X, y.mask(y.index == 7, "yse"), task=task, positive="yes", method="ensemble")
