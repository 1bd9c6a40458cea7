"""Another model's guesses, all simulated."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss

import hbprior
from hbprior import HbpriorWarning, InputError, PriorClassifier
from hbprior.inference.guessed import _PENALTIES, _kernel_ridge, _without_slips
from hbprior.inference.left_out import left_out
from tests import simulated
from tests.fixtures import make

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 600, 10))
NAMES = np.array(["a", "b", "c"], dtype=object)
Y, NEW_Y = NAMES[X[:, :3].argmax(axis=1)], NAMES[NEW[:, :3].argmax(axis=1)]
GOOD = np.where(rng.random(600) < 0.8, Y, rng.permutation(Y))


def first(n, y=Y):
    return np.where(np.arange(len(y)) < n, y, None)


def loss(n, guesses=None):
    return log_loss(NEW_Y, PriorClassifier().fit(X, first(n), guesses=guesses).predict_proba(NEW))


def test_good_guesses_help_and_random_ones_change_nothing():
    assert loss(12, GOOD) < 0.5 * loss(12)
    assert loss(30, np.random.default_rng(1).permutation(Y)) == pytest.approx(loss(30), rel=0.02)


def test_the_labels_find_out_which_classes_are_swapped():
    swapped = [{"a": "b", "b": "a"}.get(it, it) for it in GOOD]
    assert loss(40, swapped) < 0.8 * loss(40)


def test_the_labels_overrule_guesses_at_something_else():
    assert loss(30, NAMES[X[:, 3:6].argmax(axis=1)]) < 1.05 * loss(30)


def test_left_out_scores_are_those_of_refitting_without_the_row():
    prior = PriorClassifier().fit(X, Y).prior_
    rows, targets = X[:25] - X[:25].mean(axis=0), np.eye(3)[X[:25, :3].argmax(axis=1)] - 1 / 3
    scores = _kernel_ridge(prior, prior.layout.encode(prior.layout.accept(rows)), targets)[1]
    spread = (rows**2).sum(axis=1).mean()
    refits = (KernelRidge(alpha=it * spread).fit(rows[1:], targets[1:]) for it in _PENALTIES)
    assert any(np.allclose(it.predict(rows[:1]), scores[:1]) for it in refits)


def test_slips_do_not_flatten_the_scores():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 1)) * [-1, 1]
    y = (rng.random(4000) < special.expit(6 * scores[:, 1])).astype(int)
    noisy = np.where(rng.random(4000) < 0.3, rng.permutation(y), y)
    assert _without_slips(scores, noisy)[0] == pytest.approx(3, rel=0.2)


def test_a_labelled_row_is_judged_without_its_own_guess():
    fit = PriorClassifier().fit(X[:60], first(10)[:60], guesses=GOOD[:60]).as_fitted()
    changed = GOOD[:60].copy()
    changed[0] = next(it for it in NAMES if it != changed[0])
    other = PriorClassifier().fit(X[:60], first(10)[:60], guesses=changed).as_fitted()
    seen = [it.expected(it.labelled.rows)[0] for it in (fit, other)]
    unseen = [left_out(it)[0] for it in (fit, other)]
    assert np.abs(np.subtract(*unseen)).max() < np.abs(np.subtract(*seen)).max()


def test_assess_corrects_a_biased_guesser():
    biased = np.where(X[:, 0] > 0, "a", Y)
    table = PriorClassifier().fit(X, first(100), guesses=biased).assess(X[100:])
    assert table.loc["share_a", "low"] < np.mean(Y == "a") < table.loc["share_a", "high"]
    assert table.loc["share_a", "high"] < np.mean(biased == "a")
    low, high = table.loc["guess_accuracy", ["low", "high"]]
    assert low < np.mean(biased == Y) < high < low + 0.2


def test_text_with_no_label_then_an_update_and_a_file(tmp_path):
    rows, new = (simulated.documents("space", "cooking", seed=it) for it in (0, 1))
    guesses = rows["label"].str.upper().where(rows.index % 7 > 0, rows["label"])
    model = PriorClassifier(hbprior.generic_prior(), classes=["space", "cooking"])
    model.fit(rows["text"], [None] * len(rows), guesses=guesses)
    assert model.score(new["text"], new["label"]) > 0.95
    found = hbprior.suggest(model, new["text"], goal="find", target="space")
    assert {*new["label"][found]} == {"space"}
    model.save(tmp_path / "model")
    loaded = hbprior.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(new["text"]), model.predict_proba(new["text"]))
    terms = loaded.explain(new["text"][:3]).groupby("row")["contribution"].sum()
    np.testing.assert_allclose(terms, loaded.decision_function(new["text"][:3]), atol=1e-6)

    loaded.partial_fit(new["text"][:4], new["label"][:4])
    y = [None] * len(rows) + [*new["label"][:4]]
    model.fit([*rows["text"], *new["text"][:4]], y, guesses=[*guesses, *[None] * 4])
    np.testing.assert_allclose(loaded.predict_proba(new["text"]), model.predict_proba(new["text"]))


def test_bad_guesses_are_named():
    with pytest.raises(InputError, match="one value a row"):
        loss(12, GOOD[:-1])
    with pytest.raises(InputError, match="classes' names"):
        loss(12, GOOD + "_guess")
    with pytest.warns(HbpriorWarning, match="'I cannot say', on 1 row"):
        loss(12, [*GOOD[:-1], "I cannot say"])
    with pytest.warns(HbpriorWarning, match="Only 5 rows"):
        assert loss(12, first(5, GOOD)) == loss(12)


@pytest.mark.parametrize("name", ["shops-classes", "table-classifier"])
def test_under_a_prior_whose_old_tasks_shared_their_classes(name):
    prior = hbprior.load(Path(make.__file__).parent / f"version-2/{name}.hbp").prior_
    X, y, _ = (
        make.shops("classes") if "shops" in name else simulated.meetings(researchers=1, military=0)
    )
    X, y = X[list(prior.layout.reader.inputs)][:300], np.asarray(y, dtype=object)[:300]
    model = PriorClassifier(prior).fit(X, first(5, y), guesses=y)
    without = PriorClassifier(prior).fit(X, first(5, y))
    losses = [log_loss(y.tolist(), it.predict_proba(X)) for it in (model, without)]
    assert losses[0] < 1.01 * losses[1]
