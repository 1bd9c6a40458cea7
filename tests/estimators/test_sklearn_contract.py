"""What scikit-learn expects of an estimator beyond its own checks, which give no prior."""

import numpy as np
import pytest

import hbprior
from hbprior import HbpriorWarning, InputError
from tests.simulated import learn, shops

pytestmark = pytest.mark.filterwarnings("ignore:These labels", "ignore:.*set aside")
NUMBERS = ["price", "size"]


@pytest.mark.parametrize("outcome", ["yes/no", "number"])
@pytest.mark.parametrize("kind", ["Prior", "MultiTask"])
def test_the_columns_of_the_fit_are_named_and_counted(kind, outcome, tmp_path):
    X, y, task = shops(outcome, n_tasks=4)
    prior = learn((X := X[NUMBERS], y, task), method="ensemble")
    model = getattr(hbprior, kind + ("Regressor" if outcome == "number" else "Classifier"))(prior)
    X = X.iloc[:, ::-1].assign(task=task) if kind == "MultiTask" else X.iloc[:, ::-1]
    model.fit(X, y).save(tmp_path / "model")
    for each in (model, hbprior.load(tmp_path / "model")):
        assert each.feature_names_in_.tolist() == list(X) and each.n_features_in_ == X.shape[1]
    if kind == "MultiTask":
        assert model[0].feature_names_in_.tolist() == NUMBERS[::-1]
        model.set_params(task=2)
    model.fit(X[sorted(X)].to_numpy(), y)
    assert not hasattr(model, "feature_names_in_") and model.n_features_in_ == X.shape[1]


def test_an_array_after_a_frame_in_another_order_draws_a_warning():
    X, y, task = shops("number", n_tasks=4)
    prior = learn((X := X[NUMBERS], y, task), method="ensemble")
    expected = hbprior.PriorRegressor(prior).fit(X, y).predict(X.to_numpy())
    model = hbprior.PriorRegressor(prior).fit(X[NUMBERS[::-1]], y)
    with pytest.warns(HbpriorWarning, match="prior's order: 'price', 'size'"):
        assert model.predict(X.to_numpy()) == pytest.approx(expected)


def test_so_does_a_reordered_frame_under_a_prior_without_names():
    X, y, _ = shops("yes/no", n_tasks=1)
    model = hbprior.PriorClassifier(hbprior.GaussianPrior([0, 0], 1)).fit(X[NUMBERS], y)
    model.predict(X[NUMBERS])
    with pytest.warns(HbpriorWarning, match="its own order: 'size', 'price'"):
        model.predict(X[NUMBERS[::-1]])


def test_a_first_update_of_many_tasks_may_name_the_classes():
    X = np.array([[0.5, 1], [1.5, 1], [-1, 2]])
    model = hbprior.MultiTaskClassifier(hbprior.GaussianPrior([0], 1), task=1)
    model.partial_fit(X[:2], ["a", "a"], classes=["a", "b", "c"])
    model.partial_fit(X[2:], ["c"], classes=["a", "b", "c"])
    assert model.classes_.tolist() == ["a", "b", "c"] and model.classes is None
    with pytest.raises(InputError, match="classes changed"):
        model.partial_fit(X, ["a"] * 3, classes=["a", "b"])
