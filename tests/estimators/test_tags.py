"""Several tags for a row, against one yes-or-no model for each."""

import numpy as np
import pytest
from sklearn.base import clone

import hbprior
from hbprior import HbpriorWarning, InputError, PriorClassifier
from tests.tagged import POOL, TAGS

Y = [each if k < 30 else None for k, each in enumerate(TAGS)]


@pytest.fixture(scope="module")
def model():
    return PriorClassifier(hbprior.generic_prior()).fit(POOL, Y)


def test_each_tag_is_its_own_yes_or_no_model(model):
    assert model.classes_.tolist() == ["cooking", "space"]
    for k, tag in enumerate(model.classes_):
        own = PriorClassifier(model.prior_).fit(POOL[:30], [tag in it for it in Y[:30]])
        np.testing.assert_allclose(model.predict_proba(POOL)[:, k], own.predict_proba(POOL)[:, 1])
        np.testing.assert_allclose(model.predict_interval(POOL)[:, k], own.predict_interval(POOL))
        np.testing.assert_allclose(model.coef_[k], own.coef_[0])
    assert model.predict(POOL[:4]).tolist() == TAGS[:4]
    assert model.score(POOL[30:], TAGS[30:]) > 0.75


def test_one_file_holds_it_and_an_update_equals_one_fit(model, tmp_path):
    clone(model).fit(POOL[:20], Y[:20]).save(tmp_path / "model")
    updated = hbprior.load(tmp_path / "model").partial_fit(POOL[20:], Y[20:])
    np.testing.assert_allclose(updated.predict_proba(POOL), model.predict_proba(POOL))


def test_it_explains_assesses_doubts_and_suggests(model):
    terms = model.explain(POOL[:3]).groupby(["row", "toward"])["contribution"].sum().unstack()
    np.testing.assert_allclose(terms, model.decision_function(POOL[:3]), atol=1e-6)
    assert model.summary().tables["tags"]["labels"].tolist() == [15, 15]
    assert model.assess(POOL[30:]).loc["share_True", "estimate"].between(0.35, 0.65).all()
    slipped = PriorClassifier(model.prior_).fit(POOL[:30], [{"space", "cooking"}, *Y[1:30]])
    assert slipped.doubts(n=1)[["row", "tag"]].to_numpy().tolist() == [[0, "cooking"]]
    assert len({*hbprior.suggest(model, POOL[30:], n=5)}) == 5
    found = hbprior.suggest(model, POOL, n=5, goal="find", target="space")
    assert all("space" in TAGS[k] for k in found)


def test_a_table_with_no_prior_and_one_tag():
    X = np.linspace(-3, 3, 20)[:, None]
    model = PriorClassifier().fit(X, [{7} if it > 0 else set() for it in X[:, 0]])
    assert model.predict([[-2], [2]]).tolist() == [set(), {7}]
    assert model.predict_proba(X).shape == model.decision_function(X).shape == (20, 1)


def test_a_description_names_a_tag_that_no_row_has_yet(model, tmp_path):
    said = {"cooking": "recipes, baking and soup"}
    spaced = [it if it in ({"space"}, set()) else None for it in Y[:4]]
    PriorClassifier(model.prior_, descriptions=said).fit(POOL[:4], spaced).save(tmp_path / "model")
    loaded = hbprior.load(tmp_path / "model")
    assert loaded.descriptions == said
    p = loaded.predict_proba(POOL)[:, 0]
    assert p[1::4].mean() > p[::4].mean()


def test_slips_are_named(model, table_prior, person):
    with pytest.raises(InputError, match="'space' among sets"):
        clone(model).fit(POOL[:2], [{"space"}, "space"])
    with pytest.raises(InputError, match="'music' are not among"):
        clone(model).fit(POOL[:4], Y[:4]).partial_fit(POOL[:1], [{"music"}])
    with pytest.raises(InputError, match="cannot take tags"):
        PriorClassifier(table_prior).fit(person[0][:2], [{"a"}, set()])
    with pytest.raises(InputError, match="limit is 200"):
        PriorClassifier().fit([[0.0]], [{*range(201)}])
    with pytest.raises(InputError, match="one class a row"):
        model.route(POOL)
    with pytest.warns(HbpriorWarning, match="'a;b' is taken as one class"):
        PriorClassifier().fit([[0.0], [1.0]], ["a", "a;b"])


def test_score_passes_over_unread_rows_and_lists_are_no_tags(model):
    assert model.score(POOL, Y) == model.score(POOL[:30], Y[:30])
    with pytest.raises(InputError, match="Give each row a set"):
        model.score(POOL[:2], [["space"], ["space", "cooking"]])
    with pytest.raises(InputError, match="as a set for each row"):
        clone(model).fit(POOL[:2], [["space"], ["space", "cooking"]])
