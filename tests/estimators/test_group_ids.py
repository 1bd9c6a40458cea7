"""Ids of groups are matched as those of tasks are. The rows are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hbprior import EmpiricalBayes, HbpriorWarning, MultiTaskRegressor, PriorRegressor, load
from tests.cli.running import run, table

LINEAR = EmpiricalBayes(trees=False, most_clusters=1)
ZONES = ["02130", "7", "North Side", "NA", "SW1A"]


def rows(zones=ZONES):
    rng, zone = np.random.default_rng(0), np.arange(300) % len(zones)
    X = pd.DataFrame({"task": np.arange(300) // 25, "zone": np.array(zones)[zone]})
    return X, 5.0 * zone + rng.normal(size=300)


@pytest.fixture(scope="module")
def model():
    return MultiTaskRegressor(groups=["zone"], method=LINEAR).fit(*rows())


def test_they_are_shown_as_written(model):
    assert {*model.prior_.summary().tables["effects_of_zone"]["level"]} == {*ZONES}


def test_case_spacing_and_type_make_no_difference(model):
    typed, known = (
        pd.DataFrame({"task": 0, "zone": zones})
        for zones in ([7, 7.0, "7.0", "north  side "], ["7", "7", "7", "North Side"])
    )
    assert model.predict(typed) == pytest.approx(model.predict(known))


def test_a_near_match_is_named_wherever_rows_are_given(model):
    X, y = pd.DataFrame({"zone": [2130, 2130]}), [0.3, -0.4]
    with_task, prior = X.assign(task=0), model.prior_
    for ask in (
        lambda: model.predict(with_task),
        lambda: model.totals(with_task),
        lambda: model[0].explain(X),
        lambda: prior.predict(X),
        lambda: prior.draws(X),
        lambda: PriorRegressor(prior).fit(X, y),
        lambda: MultiTaskRegressor(prior).fit(with_task, y),
    ):
        with pytest.warns(HbpriorWarning, match="2 rows matched no 'zone'.* '2130' for '02130'"):
            ask()


def test_a_new_id_draws_a_note(model, caplog):
    with caplog.at_level("INFO", "hbprior"):
        model.predict(pd.DataFrame({"task": 0, "zone": ["Harbour", "7", None]}))
    assert caplog.messages == [
        "1 row matched no 'zone' of the model, and so count as new: 'Harbour'."
    ]


def test_in_a_frame_spellings_are_kept_apart():
    X, y = rows(["aB", "Ab", "c"])
    with pytest.warns(HbpriorWarning, match="Ids of 'zone' .* are kept apart: 'aB', 'Ab'"):
        model = MultiTaskRegressor(groups=["zone"], method=LINEAR).fit(X, y)
    assert np.diff(model.predict(X[:3])) == pytest.approx(5, abs=0.5)


def test_the_commands_read_them_as_task_ids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = rows()
    X.loc[2, "zone"] = "north side"
    X.assign(label=y).to_csv("old.csv", index=False)
    said = run("learn old.csv --group zone --no-trees -o prior").stderr
    assert "Ids of 'zone' that differ only in case or spacing are taken as one" in said
    assert {*load("prior").summary().tables["effects_of_zone"]["level"]} == {*ZONES}

    pd.DataFrame({"zone": [*ZONES, "2130"]}).to_csv("new.csv", index=False)
    done = run("predict prior new.csv")
    assert table(done)["prediction"][:5].tolist() == pytest.approx([0, 5, 10, 15, 20], abs=0.5)
    assert "'2130' for '02130'" in done.stderr


@pytest.mark.parametrize("n_rows", [3, 40])
def test_labels_that_each_bring_a_new_level_are_followed(model, n_rows):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"zone": 100 + np.arange(n_rows)}), rng.normal(10, 7, n_rows)
    fitted = PriorRegressor(model.prior_).fit(X, y)
    assert fitted.predict(X) == pytest.approx(y, abs=0.5)
    assert fitted.conflict_ < 0.1
    by_row = stats.norm(10, model.prior_.summary().facts["spread_among_zone"]).logpdf(y).mean()
    assert fitted.log_evidence_ / n_rows == pytest.approx(by_row, abs=0.5)
