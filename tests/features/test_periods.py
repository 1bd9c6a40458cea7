"""Times as people write them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import HbpriorWarning, InputError, MultiTaskRegressor
from hbprior.data.gathering import gather_tasks
from hbprior.data.roles import ColumnRoles
from hbprior.evaluation.calendar import on_a_calendar
from hbprior.features.table_layout import plan_for
from hbprior.files.new_rows import read_rows
from hbprior.files.reading import Roles, tasks_by_line
from tests.cli.running import run, table
from tests.estimators.test_time import LINEAR, stores

pytestmark = pytest.mark.filterwarnings("ignore:.*(contradict|set aside|unusual|forecast interv)")
DAYS, WEEKS, MONTHS, QUARTERS = (
    pd.Series(pd.date_range("2020-09-30", periods=24, freq=step), name="when")
    for step in ("10D", "W-MON", "MS", "QS")
)


def spelt(dates, *forms):
    return [pytest.param(dates, dates.dt.strftime(form), id=form) for form in forms]


def read(learned_on, cells=None):
    plan = plan_for(pd.DataFrame({"when": learned_on}), time="when")
    rows = plan.frame if cells is None else plan.reader.accept(pd.DataFrame({"when": cells}))
    return rows["when"].tolist()


@pytest.mark.parametrize(
    ("dates", "cells"),
    [
        *spelt(MONTHS, "%Y-%m", "%Y/%m", "%YM%m", "%b %Y", "%B, %Y", "%Y %b", "%b-%y", "%m/%Y"),
        *spelt(MONTHS, "%m.%Y", "%Y%m", "%d/%m/%Y", "%m/%d/%y"),
        *spelt(WEEKS, "%G-W%V", "%GW%V", "Week %V, %G", "%G-%V", "%G%V"),
        *spelt(DAYS, "%Y%m%d"),
        (DAYS, DAYS.dt.strftime("%Y%m%d").astype(int)),
        (WEEKS, WEEKS.dt.strftime("%G%V").astype(float)),
        (MONTHS, MONTHS.dt.strftime("%Y%m").astype("Int64")),
        (MONTHS, MONTHS.dt.strftime("%b %Y").astype("category")),
        (DAYS, DAYS.dt.to_period("D")),
        (WEEKS, WEEKS.dt.to_period("W")),
        (MONTHS, MONTHS.dt.to_period("M")),
        (QUARTERS, QUARTERS.dt.to_period("Q")),
        (QUARTERS, QUARTERS.map(lambda day: f"Q{day.quarter} {day.year}")),
        (QUARTERS, QUARTERS.dt.year * 10 + QUARTERS.dt.quarter),
        (pd.to_datetime(["2019", "2020", "2021"]), pd.Series(["2019-20", "2020-21", "2021-22"])),
    ],
)
def test_a_period_is_its_first_day_also_in_a_later_row_alone(dates, cells):
    assert read(cells) == read(cells, dates) == dates.tolist()
    assert read(cells, cells[2:3]) == dates[2:3].tolist()


@pytest.mark.parametrize(
    "numbers",
    [range(1990, 2020), range(200001, 200058), range(12000, 12100), np.arange(2020, 2022, 0.25)],
)
def test_other_numbers_stay_numbers(numbers):
    assert read(list(numbers)) == list(numbers)


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [([202401, 202402, 202405], "months or weeks"), (["01/01/2024", "01/02/2024"], "of January")],
)
def test_what_the_whole_column_leaves_open_is_said(cells, doubt):
    with pytest.warns(HbpriorWarning, match=f"{doubt}. They are read as months"):
        assert read(cells)[1] == pd.Timestamp("2024-02-01")


def test_a_thirteenth_week_settles_it_and_nothing_settles_two_small_numbers():
    assert read(range(202401, 202414))[1] == pd.Timestamp("2024-01-08")
    with pytest.raises(InputError, match="cannot be told apart"):
        read(["03/04/2024", "05/04/2024"])


@pytest.mark.parametrize(
    ("learned_on", "others"),
    [
        (MONTHS.dt.to_period("M"), ["2021Q1", "2021-W05", "2021-03-15", 202113, 7, "soon"]),
        (WEEKS.dt.strftime("%G%V"), ["Jan 2021", "2021-W53", pd.Timestamp("2021-01-05"), 53]),
        (DAYS, ["2021-03", 202103, 12, "03/04/2021"]),
        (range(2000, 2020), ["2021-03", "2021-03-01", pd.Timestamp("2021-03-01"), 202103, np.inf]),
    ],
)
def test_a_time_of_another_kind_is_refused_with_its_row(learned_on, others):
    for other in others:
        with pytest.raises(InputError, match=r"The time 'when' holds .* at row 7"):
            read(learned_on, pd.Series([other], [7]))


def gathered(times, y, task, **options):
    return gather_tasks(pd.DataFrame({"when": times}), y, task, ColumnRoles(time="when"), **options)


def test_a_slip_among_months_is_refused_and_does_not_make_them_weeks():
    months = MONTHS.dt.strftime("%Y%m").astype(int).mask(MONTHS.index == 9, 202113)
    with pytest.raises(InputError, match=r"holds months.* is 202113 at row 9"):
        gathered(months, np.arange(24) / 7, np.arange(24) % 2)


def test_a_backtest_names_its_origins_as_periods():
    tasks = gathered(MONTHS.dt.strftime("%b %Y"), np.arange(24) / 7, np.arange(24) % 2)
    origins = ["2022-02", "2022-03", "2022-04", "2022-05"]
    assert [*on_a_calendar(tasks).facts.values()] == [origins, "1 month", "4 months"]


def test_counts_with_holes_and_no_zeros_are_pointed_out():
    task, day = np.indices((6, 30)).reshape(2, -1)
    counts = np.random.default_rng(0).poisson(0.7, len(day))
    sold, is_open = counts > 0, day % 7 < 5
    with pytest.warns(HbpriorWarning, match="absent rows may be zeros.*fill_value=0"):
        gathered(day[sold], counts[sold], task[sold], outcome="count")
    gathered(day[::2], counts[::2], task[::2], outcome="count")
    gathered(day[is_open], 1 + counts[is_open], task[is_open], outcome="count")


@cache
def weekly():
    """Rows with dates, the same with years and weeks, and which are past."""
    X, score, rng = stores(8, 24)
    X = X.assign(week=WEEKS[X["week"]].to_numpy(), label=score + rng.normal(0, 0.3, len(X)))
    return X, X.assign(week=X["week"].dt.strftime("%G%V").astype(int)), X["week"] < WEEKS[20]


def test_a_saved_model_reads_years_and_weeks_as_it_would_their_dates(tmp_path):
    *tables, past = weekly()
    predictions = []
    for rows in tables:
        X, y = rows.drop(columns="label"), rows["label"]
        MultiTaskRegressor(time="week", method=LINEAR).fit(X[past], y[past]).save(tmp_path / "m")
        model = hbprior.load(tmp_path / "m")
        predictions.append(model.predict(X[~past]))  # 202108 to 202111, which could be months
    assert predictions[1] == pytest.approx(predictions[0])
    in_words = X[~past].assign(
        week=tables[0]["week"].dt.strftime("Week %V, %G").str.replace(" 0", " ")
    )
    by_week = model.totals(in_words, by="week")
    assert by_week["week"].tolist() == [f"Week {week}, 2021" for week in (8, 9, 10, 11)]
    rows = X[~past].drop(columns="task")
    assert model.prior_.predict(rows.to_numpy()) == pytest.approx(model.prior_.predict(rows))


def test_the_commands_read_periods_and_name_the_line_of_a_wrong_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dated, rows, past = weekly()
    rows[past].to_csv("past.csv", index=False)
    run("fit past.csv --task task --time week --no-trees -o model")
    later = dated[~past].assign(week=dated["week"].dt.to_period("W"))
    later.to_parquet("later.parquet")
    expected = hbprior.load("model").predict(dated[~past].drop(columns="label"))
    written = table(run("predict model later.parquet"))
    assert written["prediction"].to_numpy() == pytest.approx(expected, abs=1e-3)
    assert read_rows("later.parquet", model=hbprior.load("model")).X["week"][0].startswith("2021-")

    for time, said in (("2021Q2", "is '2021Q2' at"), ("", "is missing at")):
        rows[:3].assign(week=[202107, time, 202108]).to_csv("wrong.csv", index=False)
        for line in ("predict model {}", "predict model {} --total", "fit {} --update model"):
            assert f"{said} line 3 of wrong.csv" in run(line.format("wrong.csv"), 2).stderr


def test_a_row_with_no_label_needs_no_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, _, past = weekly()
    X, y = rows.drop(columns="label"), rows["label"]
    model = MultiTaskRegressor(time="week", method=LINEAR)
    model.fit(X.assign(week=X["week"].where(past), task=X["task"].where(past, 99)), y.where(past))
    assert 99 in model
    model.save("model")

    later = rows[~past].astype(object)
    later.loc[len(rows), ["task", "label"]] = "Total", y[~past].sum()
    later.to_csv("later.csv", index=False)
    assert "taken to hold totals" in run("fit later.csv --update model").stderr
    updated = hbprior.load("model")
    assert [*updated.tasks_] == [*model.tasks_]
    model.partial_fit(X.assign(week=X["week"].mask(past)), y.mask(past))
    assert updated.predict(X[~past]) == pytest.approx(model.predict(X[~past]), abs=1e-4)


def test_serial_dates_are_pointed_out():
    serial = (DAYS - pd.Timestamp("1899-12-30")).dt.days
    with pytest.warns(HbpriorWarning, match="such as 44104, which could be a spreadsheet's serial"):
        assert read(serial) == serial.tolist()


@pytest.mark.parametrize("form", ["%m.%Y", "%b %Y", "%Y-%m", "%Y%m", "%d %b %Y"])
def test_an_order_may_be_periods(form, tmp_path):
    months = MONTHS.dt.strftime(form)[::-1]
    rows = pd.DataFrame({"when": months, "task": [0] * 12 + [1] * 12, "label": np.arange(24) / 7})
    rows.to_csv(file := tmp_path / "old.csv", index=False)
    (X, y, task), from_file = tasks_by_line([file], Roles(), hbprior.FileFormat(), "when")
    for order in (months, from_file):
        tasks = gather_tasks(X, y, task, outcome="number", order=order)
        assert tasks.when.tolist() == [*range(24, 0, -1)]
