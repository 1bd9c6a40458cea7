"""Which task a row belongs to, and whether the model has seen the row before."""

import logging

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import GaussianPrior, HbpriorWarning, MultiTaskClassifier, PriorClassifier
from tests.cli.running import run, table

PRIOR = GaussianPrior([0], 1, feature_names=["x"])


def rows_of(ids):
    return pd.DataFrame({"x": 1.0, "task": pd.Series(ids, dtype=object)})


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = MultiTaskClassifier(PRIOR).fit(rows_of(["007", "Shop A", 12]), [1, 1, 0])
    model.save("model")
    return model


def test_the_library_and_the_commands_match_ids_alike(model):
    rows = rows_of(["007", "shop  a ", "12.0", "12"])
    expected = model.predict_proba(rows_of(["007", "Shop A", 12, 12]))[:, 1]
    assert (expected != 0.5).all() and (model.predict_proba(rows)[:, 1] == expected).all()
    rows.to_csv("rows.csv", index=False)
    assert table(run("predict model rows.csv"))["p_1"].to_numpy() == pytest.approx(expected)
    assert "SHOP A" in model and len(model.partial_fit(rows.assign(x=2), [1] * 4).tasks_) == 3


def test_rows_of_no_task_are_counted_and_near_matches_named(model, caplog, monkeypatch):
    with caplog.at_level(logging.INFO, "hbprior"):
        model.predict(rows_of(["new", None, "new", 12]))
    assert "3 rows matched no task" in caplog.text
    said = "120 rows matched no task.*'7' for '007', 'shop-a' for 'Shop A'"
    (rows := rows_of([7, "shop-a", "new", 12] * 40)).assign(label=1).to_csv("r.csv", index=False)
    for method in (model.predict, model.explain, lambda X: model.partial_fit(X, [None] * 160)):
        with pytest.warns(HbpriorWarning, match=said):
            method(rows)
    monkeypatch.setattr("hbprior.files.opening._LARGEST_WHOLE", 200)
    monkeypatch.setattr("hbprior.files.grid.CELLS_AT_ONCE", 100)
    for command in ("predict", "score"):
        assert pd.Series(run(f"{command} model r.csv").stderr).str.count(said).item() == 1


def test_ids_that_differ_by_case_alone_stay_apart():
    with pytest.warns(HbpriorWarning, match="kept apart: 'aB', 'Ab'"):
        model = MultiTaskClassifier(PRIOR).fit(rows_of(["aB", "Ab"]), [0, 1])
    assert model.predict(rows_of(["aB", "Ab"])).tolist() == [0, 1] and "ab" not in model


def drawn(n_levels, seed, size=200):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.integers(0, n_levels, size) / n_levels, "task": "a"})
    return X, rng.integers(0, 2, size)


@pytest.mark.parametrize("is_many", [False, True])
@pytest.mark.parametrize(
    ("n_levels", "update", "count"),
    [(10**9, slice(99, 200), "1 row"), (10**9, slice(30), "30 rows"), (2, slice(100), "100 rows")],
)
def test_an_update_that_repeats_rows_draws_a_warning(n_levels, update, count, is_many):
    X, y = drawn(n_levels, 0)
    model, X = (MultiTaskClassifier(PRIOR), X) if is_many else (PriorClassifier(PRIOR), X[["x"]])
    with pytest.warns(HbpriorWarning, match=f"repeats {count} that"):
        model.fit(X[:100], y[:100]).partial_fit(X[update], y[update])


def test_so_does_an_overlap_among_rows_of_few_values():
    rows = hbprior.simulate_meetings(researchers=1, military=0)
    X, y = rows.drop(columns=["task", "label", "sender"]), rows["label"]
    with pytest.warns(HbpriorWarning, match="repeats 10 rows"):
        PriorClassifier().fit(X[:60], y[:60]).partial_fit(X[50:], y[50:])


@pytest.mark.parametrize("n_levels", [1, 2, 10, 100, 10**9])
def test_new_rows_that_equal_old_ones_by_chance_draw_none(n_levels):
    for seed in range(5):
        X, y = drawn(n_levels, seed)
        PriorClassifier(PRIOR).fit(X[["x"]][:100], y[:100]).partial_fit(X[["x"]][100:], y[100:])


def test_nor_does_a_design_that_is_run_again():
    X, rng = pd.DataFrame(np.indices((4, 4, 4)).reshape(3, -1).T), np.random.default_rng(0)
    PriorClassifier().fit(X, rng.random(64) < 0.3).partial_fit(X, rng.random(64) < 0.3)
