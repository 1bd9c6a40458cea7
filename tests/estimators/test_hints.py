import numpy as np
import pytest
from scipy.special import logit
from sklearn.base import clone
from sklearn.metrics import log_loss

import hbprior
from hbprior import InputError, PriorClassifier, generic_prior
from tests import simulated

ROWS = simulated.documents("space", "cooking", "law", "cars", per_topic=40)
X, Y, NONE = ROWS["text"], ROWS["label"], [None] * len(ROWS)
SAID = {"space": "astronomy", "cooking": "food", "law": "legal cases", "cars": "automobiles"}


@pytest.fixture(scope="module")
def prior():
    return generic_prior().adapt(X)


def test_descriptions_alone_predict_though_they_share_no_word_with_the_pool():
    model = PriorClassifier(generic_prior(), descriptions=SAID).fit(X, NONE)
    assert model.score(X, Y) > 0.95
    assert model.summary().facts["labels_per_class"] == [0] * 4


def test_none_means_anything_else(prior):
    model = PriorClassifier(prior, descriptions={"space": "astronomy", "other": None}).fit(X, NONE)
    assert model.score(X, Y.where(Y == "space", "other")) > 0.9


def test_labels_overrule_misleading_descriptions(prior):
    swapped = dict(zip(SAID, np.roll([*SAID.values()], 1).tolist(), strict=True))
    misled, plain = (
        PriorClassifier(prior, descriptions=each).fit(X[:20], Y[:20]) for each in (swapped, None)
    )
    assert misled.summary().facts["trust_in_descriptions"] < 0.05
    assert log_loss(Y, misled.predict_proba(X)) < 1.1 * log_loss(Y, plain.predict_proba(X))


def test_hints_survive_saving_updating_and_cloning(prior, tmp_path):
    said = {"descriptions": SAID | {"law": None}, "prevalence": {"space": 0.4}}
    PriorClassifier(prior, **said).fit(X[:3], Y[:3]).save(tmp_path / "model")
    loaded = hbprior.load(tmp_path / "model").partial_fit(X[3:6], Y[3:6])
    whole = PriorClassifier(prior, **said).fit(X[:6], Y[:6]).predict_proba(X)
    assert loaded.predict_proba(X) == pytest.approx(whole, abs=1e-6)
    assert clone(loaded).fit(X[:6], Y[:6]).predict_proba(X) == pytest.approx(whole, abs=1e-6)


def test_embeddings_are_described_by_embeddings():
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(3, 20)), rng.integers(3, size=150)
    vectors = centres[y] + rng.normal(size=(150, 20))
    model = PriorClassifier(generic_prior(), descriptions=dict(enumerate(centres)))
    assert model.fit(vectors, [None] * 150).score(vectors, y) > 0.95


@pytest.mark.parametrize("prevalence", [0.2, {True: 0.2}, [0.8, 0.2], {False: 0.8, True: 0.2}])
def test_predictions_over_the_pool_average_the_prevalence(prior, prevalence):
    model = PriorClassifier(prior, prevalence=prevalence).fit(X[:2], Y[:2] == "space")
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.2, abs=2e-3)


def test_without_a_pool_prevalence_is_the_case_control_correction():
    table, y, _ = simulated.logistic_tasks(np.array([[1.0, -1, 0]]), 200)
    plain, stated = (PriorClassifier(prevalence=it).fit(table, y) for it in (None, 0.05))
    assert stated.coef_ == pytest.approx(plain.coef_)
    assert stated.intercept_ - plain.intercept_ == pytest.approx(logit(0.05) - logit(y.mean()))


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"descriptions": ["space"]}, "must be a dict"),
        ({"descriptions": {"space": None, "cooking": None}}, "at least one"),
        ({"descriptions": {"space": " ", "cooking": "food"}}, "in words"),
        ({"descriptions": {"spice": "x"}, "classes": ["space", "cooking"]}, "names 'spice'"),
        ({"prevalence": {"spice": 0.1}}, "names 'spice'"),
        ({"prevalence": {"space": 5}}, "add up to 1"),
        ({"prevalence": {"space": 0.2, "cooking": 0.2}}, "add up to 1"),
        ({"prevalence": "rare"}, "add up to 1"),
    ],
)
def test_bad_hints_are_named(prior, given, said):
    with pytest.raises(InputError, match=said):
        PriorClassifier(prior, **given).fit(X[:2], Y[:2])


def test_a_table_cannot_be_described(table_prior, person):
    with pytest.raises(InputError, match="text or embeddings"):
        PriorClassifier(table_prior, descriptions={person[1][0]: "yes"}).fit(*person)
