import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error

import hbprior
from hbprior import InputError
from hbprior.store.locking import locked
from tests.cli.running import run, table
from tests.simulated import shop_prior, shops


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, task = shops("yes/no", n_tasks=6, seed=1)
    names = np.array(["007", "7", "NA", "<b>$x$</b>", "=cmd", "Zoë"])
    rows = X.assign(shop=names[task], label=y).sample(frac=1, random_state=0, ignore_index=True)
    rows.to_csv("rows.csv", index=False)
    shop_prior("yes/no").save("prior.hbp")
    run("fit rows.csv --task shop --prior prior.hbp -o model.hbp")
    return rows


@pytest.fixture
def expected(rows):
    X = rows.drop(columns="label")
    model = hbprior.MultiTaskClassifier(shop_prior("yes/no"), "shop").fit(X, rows["label"])
    return model.predict_proba(X)[:, 1]


def test_predict_finds_each_rows_task(expected):
    found = table(run("predict model.hbp rows.csv --threshold 0.8 --explain"))
    assert found["p_yes"].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert (found["prediction"] == np.where(expected >= 0.8, "yes", "no")).all()
    assert found["explanation"].str.contains("price").all()


def test_an_update_equals_one_fit(rows, expected):
    first = (rows.index < 100) & (rows["shop"] != "7")
    rows[first].to_csv("first.csv", index=False), rows[~first].to_csv("more.csv", index=False)
    run("fit first.csv --task shop --prior prior.hbp -o kept.hbp")
    assert "6 tasks" in run("fit more.csv --update kept.hbp").stderr
    found = table(run("predict kept.hbp rows.csv"))
    assert found["p_yes"].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_a_model_of_one_task_is_updated_too():
    run("fit rows.csv --prior prior.hbp -o one.hbp")
    run("fit rows.csv --update one.hbp -o two.hbp")
    assert "240 labels" in run("inspect one.hbp").stdout
    assert "480 labels" in run("inspect two.hbp").stdout


def test_without_a_prior_it_learns_one():
    X, y, task = shops("count", n_tasks=6)
    X.assign(Shop=task, sold=y, note="x").to_csv("sales.csv", index=False)
    line = "fit sales.csv --task shop --label sold --ignore note -o sales.hbp"
    assert "--outcome" in run(line, status=2).stderr
    run(f"{line} --outcome count")
    model = hbprior.MultiTaskRegressor(task="shop", outcome="count").fit(
        X := X.assign(shop=task), y
    )
    found = table(run("predict sales.hbp sales.csv"))["prediction"]
    assert found.to_numpy() == pytest.approx(model.predict(X), rel=1e-5)


def test_score_agrees_with_scikit_learn(rows, expected):
    found = json.loads(run("score model.hbp rows.csv --json -o scores.csv").stdout)
    assert found["log_loss"] == pytest.approx(log_loss(rows["label"], expected))
    for line in found["by_task"]:
        own = rows["shop"] == line["task"]
        assert line["log_loss"] == pytest.approx(log_loss(rows["label"][own], expected[own]))
    assert "'=cmd" in Path("scores.csv").read_text("utf-8")


def test_score_takes_a_prior_and_numbers():
    (X, y, _), prior = shops("number", n_tasks=2, seed=1), shop_prior("number")
    prior.save("numbers.hbp"), X.assign(label=y[:60]).to_csv("numbers.csv", index=False)
    found = json.loads(run("score numbers.hbp numbers.csv --json").stdout)
    assert found["rows"] == 60
    assert found["squared_error"] == pytest.approx(
        mean_squared_error(y[:60], prior.predict(X[:60]))
    )


def test_the_report_keeps_names_as_text():
    assert "Most unusual tasks" in run("inspect model.hbp --report page.html").stdout
    page = Path("page.html").read_text("utf-8")
    assert "&lt;b&gt;$x$" in page and "<b>$x$" not in page and "data:image/png" in page


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_large_file_is_streamed_with_the_same_result(name, rows, monkeypatch):
    rows.to_parquet("rows.parquet")
    whole, sizes = run(f"predict model.hbp {name}").stdout, []
    monkeypatch.setattr("hbprior.files.opening._LARGEST_WHOLE", 500)
    for module in ("grid", "typed"):
        monkeypatch.setattr(f"hbprior.files.{module}.CELLS_AT_ONCE", 300)
    monkeypatch.setattr("hbprior.cli.predicting.track", lambda it, *_: sizes.append(it.stop) or it)
    assert run(f"predict model.hbp {name}").stdout == whole
    assert max(sizes) <= 60 and sum(sizes) == len(rows)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("fit rows.csv -o new.hbp", "--prior or --task"),
        ("fit rows.csv --task client --prior prior.hbp -o new.hbp", "no column 'client'"),
        ("fit rows.csv --update prior.hbp", "use --prior"),
        ("fit rows.csv --update model.hbp --task day", "Leave that flag out"),
        ("fit rows.csv --prior prior.hbp --outcome count -o new.hbp", "--outcome is for learning"),
        ("predict model.hbp rows.csv --threshold 80", "from 0 to 1"),
        ("inspect prior.hbp --report new.html", "fit --task"),
    ],
)
def test_mistakes_name_their_remedy(line, remedy):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert remedy in run(line, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_evaluate_can_follow_time():
    """Each shop's level jumps after its first rows, which only a test in order is misled by."""
    X, y, task = shops("number", n_tasks=6)
    day = np.tile(np.arange(40), 6)
    rows = X.assign(task=task, label=y + 20 * (day < 4) * (task % 2 - 0.5))
    dates = pd.Timestamp("2024-01-20") + pd.to_timedelta(day, "D")
    rows.assign(when=dates.strftime("%d/%m/%Y")).sample(frac=1, random_state=0).to_csv(
        "t.csv", index=False
    )
    line = "evaluate t.csv --ignore when --method ensemble --size 4 --folds 2 --episodes 30 --json"
    at_random, in_order = (
        json.loads(run(line + flag).stdout)["curves"][1]["squared_error"]
        for flag in ("", " --order when")
    )
    assert in_order > 1.2 * at_random
    same = hbprior.evaluate(
        X, rows["label"], task=task, order=day, method="ensemble", sizes=[4], folds=2
    )
    assert same.curves["squared_error"][1] == pytest.approx(in_order, rel=1e-3)


@pytest.mark.filterwarnings("ignore:The prior failed.*so wide")  # a line errs by the whole step
def test_no_trees_keeps_a_model_of_many_tasks_linear():
    X, y, task = shops("number", n_tasks=12, curved=True)
    (X := X.assign(shop=task)).assign(label=y).to_csv("curved.csv", index=False)
    run("fit curved.csv --task shop --no-trees -o linear.hbp")
    linear = hbprior.MultiTaskRegressor(task="shop", method=hbprior.EmpiricalBayes(trees=False))
    expected = clone(linear).fit(X, y).predict(X)
    assert hbprior.load("linear.hbp").predict(X) == pytest.approx(expected, abs=1e-5)
    assert hbprior.load("linear.hbp").prior_.layout.is_linear
    assert not linear.set_params(method="auto").fit(X, y).prior_.layout.is_linear


def test_two_updates_at_once_both_keep_their_rows(rows, monkeypatch):
    for name, part in {"first": rows[:100], "a": rows[100:170], "b": rows[170:]}.items():
        part.to_csv(f"{name}.csv", index=False)
    run("fit first.csv --task shop --prior prior.hbp -o kept.hbp")
    save, others = hbprior.MultiTaskClassifier.save, []

    def save_after_another_run_has_started(model, path):
        line = [sys.executable, "-m", "hbprior", "fit", "b.csv", "--update", "kept.hbp"]
        with pytest.raises(InputError, match="Another run"), locked("kept.hbp", 0):
            pass
        others.append(subprocess.Popen(line))
        save(model, path)

    monkeypatch.setattr(hbprior.MultiTaskClassifier, "save", save_after_another_run_has_started)
    run("fit a.csv --update kept.hbp")
    assert others[0].wait() == 0
    assert hbprior.load("kept.hbp").as_fitted().n_labels.sum() == len(rows)


def test_a_row_of_units_needs_no_time():
    rng, (task, week) = np.random.default_rng(0), np.indices((5, 12)).reshape(2, -1)
    rows = pd.DataFrame({"task": task, "x": rng.normal(size=60).round(2)})
    rows["week"] = pd.Timestamp("2024-01-15") + pd.to_timedelta(7 * week, "D")
    rows["label"] = (rows["x"] + rng.normal(size=(5, 12)).cumsum(axis=1).ravel()).round(2)
    header, body = rows.to_csv(index=False).split("\n", 1)
    found = []
    for name, units in (("clean.csv", ""), ("units.csv", ",kg,,EUR\n")):
        Path(name).write_text(f"{header}\n{units}{body}")
        run(f"fit {name} --task task --time week --no-trees -o timed")
        found.append(run("predict timed clean.csv").stdout)
    assert found[0] == found[1]
