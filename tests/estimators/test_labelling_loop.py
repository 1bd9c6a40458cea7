import warnings
from contextlib import nullcontext
from functools import partial
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import hbprior
from hbprior import GaussianPrior, HbpriorWarning, InputError, PriorClassifier, generic_prior
from hbprior.estimators.progress import recall_reached
from hbprior.inference.left_out import left_out
from hbprior.labelling import learner
from hbprior.labelling.decisions import Decisions
from hbprior.labelling.loop import Labelling
from tests import simulated

ROWS = simulated.documents(*simulated.TOPICS, per_topic=200)
X, IS_LAW = ROWS["text"], ROWS["label"] == "law"
TABLE, Y, _ = simulated.logistic_tasks(np.array([[2.0, -1, 0.5, -1]]), 3000)


@pytest.fixture(scope="module")
def prior():
    return generic_prior().adapt(X)


def test_finding_ranks_the_whole_pool_from_positives_alone(prior):
    known = np.flatnonzero(IS_LAW)[:2]
    model = PriorClassifier(prior, classes=[False, True]).fit(X[known], [True, True])
    found = hbprior.suggest(model, X, n=100, goal="find")
    assert IS_LAW[found].mean() > 0.8 and not set(found) & set(known)
    assert found.max() > 1900
    model.partial_fit(X[:2], IS_LAW[:2])
    assert not IS_LAW[hbprior.suggest(model, X, goal="find", target=False)].any()


def test_labels_overrule_old_tasks_in_a_search(review_prior):
    rows = simulated.reviews("space", "cooking", seed=1)
    texts, liked = rows["text"], (rows["label"] == "up").to_numpy()
    prior = review_prior.adapt(texts)
    assert liked[hbprior.suggest(prior, texts, goal="find")].all()
    with warnings.catch_warnings(action="ignore"):
        model = PriorClassifier(prior).fit(texts[:12], np.where(liked[:12], "down", "up"))
    assert not liked[hbprior.suggest(model, texts, goal="find")].any()


def test_old_tasks_alone_can_start_a_search(table_prior, person):
    first = hbprior.suggest(table_prior, person[0], n=1, goal="find")
    assert first == table_prior.predict_proba(person[0])[:, 1].argmax()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"goal": "find"}, "does not know what"),
        ({"goal": "seek"}, "goal is"),
        ({"target": 1}, "goal is"),
    ],
)
def test_a_search_that_cannot_start_says_why(prior, options, said):
    with pytest.raises(InputError, match=said):
        hbprior.suggest(prior, X[:20], **options)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_leaving_a_label_out_is_close_to_fitting_without_it(n_classes):
    rows, y = TABLE[:40], Y[:40] + (n_classes - 2) * 2 * (TABLE[:40, 2] > 1) * (1 - Y[:40])
    model = PriorClassifier(GaussianPrior(np.zeros(3), 1.0))
    fits = (model.fit(np.delete(rows, k, 0), np.delete(y, k)) for k in range(40))
    exact = np.vstack([it.predict_proba(rows[[k]]) for k, it in enumerate(fits)])
    gap = np.abs(left_out(model.fit(rows, y).as_fitted()) - exact).mean()
    assert gap < 0.3 * np.abs(model.predict_proba(rows) - exact).mean()


def test_doubts_name_the_flipped_rows_among_all_that_were_given(prior, tmp_path):
    y = ROWS["label"][:120].where(np.arange(120) % 3 > 0)
    y[[10, 101]] = "cars"
    PriorClassifier(prior).fit(X[:60], y[:60]).save(tmp_path / "model")
    found = hbprior.load(tmp_path / "model").partial_fit(X[60:120], y[60:]).doubts(n=2)
    assert found.set_index("row")["alternative"].to_dict() == {10: "space", 101: "cooking"}


@pytest.mark.slow
def test_assess_holds_the_truth_whether_labels_are_random_or_the_likeliest():
    rng, held = np.random.default_rng(0), []
    for rows in (rng.permutation(3000)[:60] for _ in range(120)):
        model = PriorClassifier().fit(TABLE[rows], Y[rows])
        with warnings.catch_warnings(action="ignore"):
            found = model.assess(TABLE)
        truth = [model.score(TABLE, Y), 1 - Y.mean(), Y.mean()]
        held.append(
            (found["low"] < truth) & (truth < found["high"]) & (found["high"] - found["low"] < 0.3)
        )
    assert list(found.index) == ["accuracy", "share_0", "share_1"]
    assert 0.85 < np.mean(held) < 0.99
    likeliest = np.append(np.argsort(-TABLE[:400, 0])[:60], range(400, 410))
    with pytest.warns(HbpriorWarning, match="drawn at random"):
        share = PriorClassifier().fit(TABLE[likeliest], Y[likeliest]).assess(TABLE).loc["share_1"]
    assert share["low"] < Y.mean() < share["high"] < Y[likeliest].mean()


def test_two_labels_prove_no_accuracy(topic_task):
    texts, y = topic_task
    model = PriorClassifier(generic_prior().adapt(texts)).fit(texts[:2], y[:2])
    with warnings.catch_warnings(action="ignore"):
        assert model.assess(texts).loc["accuracy", "low"] < 0.75


def test_the_stopping_test_is_the_urns():
    """Two are found, so one more would miss 95%. It is any of the 2 + 4 rows after the last hit."""
    places = [*combinations(range(6), 1)]
    unseen = np.mean([min(each) >= 4 for each in places])
    assert recall_reached(np.array([1, 1, 0, 0, 0, 0], bool), 2, 0.95).p_value == pytest.approx(
        unseen
    )


def test_the_p_value_is_the_least_over_every_run():
    for order in np.random.default_rng(0).random((20, 200)) < np.linspace(0.6, 0, 200) ** 2:
        missed = int(order.sum() / 0.9 + 1e-9) + 1 - order.sum()
        drawn, hits = np.arange(1, 201), order[::-1].cumsum()
        every = stats.hypergeom.cdf(hits, 80 + drawn, hits + missed, drawn)
        assert recall_reached(order, 80, 0.9).p_value == pytest.approx(every.min())
        assert recall_reached(order, 80, 0.9, 190).p_value == pytest.approx(every[:10].min())


@pytest.mark.slow
@pytest.mark.parametrize(("easy", "hard", "runs"), [(100, 12, 1000), (0, 41, 200)])
def test_looking_after_every_label_seldom_stops_short(easy, hard, runs):
    """Between hits p only falls, so the looks that matter are those just before each."""
    rng, short, published = np.random.default_rng(0), [], []
    for _ in range(runs):
        order = np.r_[np.ones(easy, bool), rng.permutation(900) < hard]
        looks = np.flatnonzero(order)[easy : int(np.ceil(0.95 * order.sum()))]
        tests = [recall_reached(order[:k], len(order) - k, 0.95) for k in looks]
        short.append(any(each.stop for each in tests))
        published.append(any(each.p_value < 0.05 for each in tests))
    assert 0 < np.mean(short) <= 0.05 < np.mean(published)


def test_progress_counts_labels_in_the_order_given(prior):
    order = np.r_[np.flatnonzero(IS_LAW)[:60], np.flatnonzero(~IS_LAW)[:240]]
    pool = X[np.append(order, np.flatnonzero(~IS_LAW)[240:290])]
    model = PriorClassifier(prior).fit(X[order], IS_LAW[order])
    whole, rest = (hbprior.progress(model, it, goal="find") for it in (pool, pool[300:]))
    assert whole.stop and whole.p_value == rest.p_value and "50 unread" in str(whole)
    model.fit(X[order[::-1]], IS_LAW[order[::-1]])
    assert not hbprior.progress(model, pool, goal="find").stop


def test_the_gain_from_ten_more_labels_fades():
    early, late = (
        hbprior.progress(PriorClassifier().fit(TABLE[:n], Y[:n]), TABLE) for n in (10, 300)
    )
    assert not early.stop and late.stop and early.gain > 10 * late.gain > 0


def test_two_people_share_one_loop_and_each_undoes_their_own(prior):
    store = SimpleNamespace(editing=partial(nullcontext, Decisions()))
    loop = Labelling(prior, X[:9], store, is_open=np.ones(9, bool), given={8: "no"}, classes=["no"])
    first, second = loop.next_row("Ann"), loop.next_row("Bo")
    assert len({first, second, 8}) == 3 and loop.next_row("Ann") == first
    loop.answer("Ann", first, "new")
    loop.answer("Bo", second, "NO")
    loop.undo("Ann")
    assert loop.answers == {second: "no"} and loop.next_row("Ann") == first
    assert loop.classes == ["no"]
    with pytest.raises(InputError, match="nothing to undo"):
        loop.undo("Ann")


def test_the_next_row_needs_no_refit_after_looking_ahead(prior, monkeypatch):
    store = SimpleNamespace(editing=partial(nullcontext, Decisions()))
    given, fits = dict(IS_LAW[:30]), []
    loop = Labelling(
        prior, X, store, is_open=np.ones(len(X), bool), given=given, classes=[False, True]
    )
    solve = learner.fit_with_hints
    monkeypatch.setattr(
        learner, "fit_with_hints", lambda *it: fits.append(len(it[1].y)) or solve(*it)
    )
    row = loop.next_row("Ann")
    for count in (30, 31, 32):
        loop.look_ahead()
        loop.answer("Ann", row, IS_LAW[row])
        row = loop.next_row("Ann")
        assert row not in loop.labels and fits == [*range(30, count + 1)]
