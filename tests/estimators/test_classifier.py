import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from hbprior import GaussianPrior, InputError, PriorClassifier, load
from tests.simulated import learn, logistic_tasks, meetings


@parametrize_with_checks([PriorClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_without_a_prior_it_is_l2_logistic_regression():
    X, y, _ = logistic_tasks(np.array([[1.0, -1, 0.5]]), 50)
    ours, peer = (
        PriorClassifier().fit(X, y),
        LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y),
    )
    assert ours.coef_ == pytest.approx(peer.coef_, abs=1e-6)
    assert ours.intercept_ == pytest.approx(peer.intercept_, abs=1e-6)


def test_without_a_prior_a_column_of_text_is_named_with_the_remedy():
    X = pd.DataFrame({"age": ["31", "45"], "city": ["Oslo", "Lima"]})
    with pytest.raises(InputError, match=r"'city' holds text.*learn_prior"):
        PriorClassifier().fit(X, [0, 1])
    assert PriorClassifier().fit(X[["age"]], [0, 1]).n_features_in_ == 1


@pytest.mark.slow
def test_grid_search_clone_and_pickle(table_prior, person):
    pipeline = make_pipeline(FunctionTransformer(), PriorClassifier())
    ensemble = learn(meetings(), method="ensemble")
    search = GridSearchCV(
        pipeline,
        {"priorclassifier__prior": [table_prior, ensemble]},
        n_jobs=2,
        cv=2,
        error_score="raise",
    )
    assert search.fit(*person).best_score_ > 0.65
    assert clone(PriorClassifier(table_prior)).prior is table_prior
    assert np.array_equal(
        pickle.loads(pickle.dumps(search)).predict_proba(person[0]), search.predict_proba(person[0])
    )


def test_one_label_still_predicts_both_classes(table_prior, person):
    X, y = person
    model = PriorClassifier(table_prior).fit(X[:1], y[:1])
    assert model.classes_.tolist() == sorted(set(model.predict(X))) == ["no", "yes"]


def test_coefficients_are_in_the_columns_own_units():
    X, y, task = logistic_tasks(np.tile([1.0, -1, 0], (4, 1)), 50)
    X = X * [1000, 0.01] + [5000, -3]
    model = PriorClassifier(learn((X, y, task), method="ensemble")).fit(X[:9], y[:9])
    assert expit(X @ model.coef_[0] + model.intercept_) == pytest.approx(
        model.predict_proba(X)[:, 1]
    )


def test_partial_fit_equals_one_fit(table_prior, person, text_prior, topic_task):
    for prior, (X, y) in ((table_prior, person), (text_prior, topic_task)):
        model = PriorClassifier(prior, classes=sorted(set(y)))
        whole = clone(model).fit(X[:6], y[:6])
        for row in range(6):
            model.partial_fit(X[row : row + 1], y[row : row + 1])
        assert model.predict_proba(X) == pytest.approx(whole.predict_proba(X), abs=1e-9)


def test_a_weight_of_two_is_a_repeated_row(table_prior, person):
    X, y = person
    weighted = PriorClassifier(table_prior).fit(X[:3], y[:3], [2, 1, 0])
    repeated = PriorClassifier(table_prior).fit(X.iloc[[0, 0, 1]], y.iloc[[0, 0, 1]])
    assert weighted.predict_proba(X) == pytest.approx(repeated.predict_proba(X))


def test_intervals_cover_the_true_probability_as_often_as_they_claim():
    weights, covered = np.random.default_rng(1).normal(size=(150, 4)), []
    X, y, task = logistic_tasks(weights, 21)
    for number, truth in enumerate(weights):
        own, labels = X[task == number], y[task == number]
        model = PriorClassifier(GaussianPrior(np.zeros(3), 1, intercept_variance=1), classes=[0, 1])
        [[low, high]] = model.fit(own[1:], labels[1:]).predict_interval(own[:1], level=0.8)
        covered.append(low < expit(own[0] @ truth[:-1] + truth[-1]) < high)
    assert np.mean(covered) == pytest.approx(0.8, abs=0.08)


def test_bad_labels_are_explained(table_prior, person):
    with pytest.raises(InputError, match=r"'maybe'.*'no', 'yes'"):
        PriorClassifier(table_prior).fit(person[0][:2], ["yes", "maybe"])
    with pytest.raises(InputError, match="classes="):
        PriorClassifier().fit([[1], [2]], ["a", "a"])


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        ([[1, 2], [2, 1]], "not positive semidefinite"),
        ([1, -1], "not positive semidefinite"),
        ([[1, 0.5], [0, 1]], "not symmetric"),
        ([1, np.inf], "NaN or infinity"),
        (np.eye(3), "do not agree"),
    ],
)
def test_a_bad_covariance_is_explained(covariance, message):
    with pytest.raises(InputError, match=message):
        GaussianPrior([0, 0], covariance)


@pytest.mark.parametrize("adapted", [False, True])
def test_partial_fit_survives_saving(text_prior, topic_task, tmp_path, adapted):
    X, y = topic_task[0], topic_task[1].where(topic_task[1].index % 30 < 2)
    model = PriorClassifier(text_prior.adapt(X) if adapted else text_prior)
    whole = clone(model).fit(X, y)
    model.fit(X[:20], y[:20]).save(tmp_path / "model")
    for each in (model, load(tmp_path / "model")):
        found = each.partial_fit(X[20:], y[20:]).predict_proba(X)
        assert found == pytest.approx(whole.predict_proba(X), abs=1e-9)


@pytest.mark.parametrize("y", [["up", "down"], ["up", "down", "left"]])
def test_listed_weights_point_toward_the_class_that_they_favour(y):
    table = PriorClassifier().fit(np.eye(len(y)), y).summary().tables["weights"]
    assert (table["weight"] > 0).all()
    assert dict(zip(table["feature"], table["toward"], strict=True)) == {
        f"x{column}": name for column, name in enumerate(y)
    }


def test_only_a_likely_conflict_is_called_a_contradiction(table_prior, person):
    X, flipped, said = person[0], person[1].map({"yes": "no", "no": "yes"}), set()
    for size in range(2, 40):
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = PriorClassifier(table_prior).fit(X[:size], flipped[:size])
        said |= {(model.conflict_ >= 0.5, "contradict" in str(each.message)) for each in caught}
    assert said == {(True, True), (False, False)}
