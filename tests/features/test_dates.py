from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import HbpriorWarning
from hbprior.features.dates import Dates
from tests.simulated import learn

DAYS = pd.Series(pd.date_range("2021-01-01", periods=900))
SPELLINGS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y",
             "%a, %d-%b-%y", "%Y-%m-%dT00:00:00+02:00", "%m/%d/%Y 12:00 AM"]  # fmt: skip


def sales(days):
    season = np.cos(2 * np.pi * days.dt.day_of_year / 365.25)
    return (days - DAYS[0]).dt.days / 300 + 2 * season + 3 * (days.dt.day_of_week == 5)


def learned(column):
    noise = np.random.default_rng(0).normal(0, 0.1, len(DAYS))
    X = pd.DataFrame({"when": column, "other": np.arange(len(DAYS)) % 2})
    return learn((X, sales(DAYS) + noise, np.arange(len(DAYS)) % 5), method="ensemble"), X


def test_a_date_gives_a_trend_a_season_and_a_weekday():
    later = pd.Series(pd.date_range("2023-07-01", periods=200))
    found = learned(DAYS)[0].predict(pd.DataFrame({"when": later, "other": 0}))
    assert found == pytest.approx(sales(later).to_numpy(), abs=0.25)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_prior(spelling):
    (typed, X), (prior, spelled) = learned(DAYS), learned(DAYS.dt.strftime(spelling))
    assert prior.predict(spelled) == pytest.approx(typed.predict(X))
    assert prior.predict(spelled[1:3]) == pytest.approx(typed.predict(X[1:3]))  # 2 and 3 January
    assert prior.predict(X) == pytest.approx(typed.predict(X))


def test_day_and_month_are_never_guessed():
    early = DAYS.where(DAYS.dt.day <= 12, DAYS[1]).dt.strftime("%d/%m/%Y")
    with pytest.warns(HbpriorWarning, match="cannot be told apart.*year first"):
        assert learned(early)[0].feature_names == ["other"]
    with pytest.warns(HbpriorWarning, match="year first"):
        learned(DAYS)[0].predict(pd.DataFrame({"when": ["02/01/2022"], "other": 0}))


def test_a_date_that_stands_for_never_does_little_harm():
    prior = learned(DAYS)[0]
    assert abs(prior.predict(pd.DataFrame({"when": ["2199-12-31"], "other": 0}))) < 12


def read_as(prior, *cells):
    frame = prior.layout.reader.accept(pd.DataFrame({"when": cells, "other": 0}))
    return frame["when"].dt.year.tolist()


@pytest.mark.parametrize(
    ("first", "last"), [(1930, 2005), (1940, 1970), (1998, 2024), (2021, 2023), (2024, 2045)]
)
@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%d %b %y 10:30", "%Y-%m-%d"])
def test_two_digit_years_lie_around_the_columns_own(first, last, spelling, tmp_path):
    days = pd.Series(pd.date_range(f"{first}-01-15", f"{last}-12-15", periods=len(DAYS)))
    learned(days.dt.strftime(spelling))[0].save(tmp_path / "prior")
    prior = hbprior.load(tmp_path / "prior")
    assert read_as(prior, *days.dt.strftime("%d/%m/%y")) == days.dt.year.tolist()
    assert read_as(prior, "15/03/2065") == [2065]
    assert last > 2030 or read_as(prior, "15/03/65", "15 Mar 65") == [1965, 1965]


def test_a_prior_saved_without_a_century_keeps_the_one_that_it_was_learned_with():
    prior = learned(DAYS)[0]
    reader = replace(prior.layout.reader, last_years={}, zones={})
    older = replace(prior, layout=replace(prior.layout, reader=reader))
    assert read_as(older, "15/03/65", "15/03/76 10:00Z") == [2065, 1976]


def test_another_order_of_day_and_month_draws_a_warning():
    prior, X = learned(DAYS.dt.strftime("%d/%m/%Y"))
    with pytest.warns(HbpriorWarning, match="has the month first, but the old tasks had the day"):
        found = prior.predict(X.assign(when=DAYS.dt.strftime("%m/%d/%Y")))
    assert found == pytest.approx(prior.predict(X))


@pytest.mark.parametrize("as_text", [False, True])
def test_so_does_another_time_zone(as_text):
    berlin = (DAYS + pd.Timedelta(hours=9)).dt.tz_localize("Europe/Berlin")
    written = (lambda times: times.astype("str")) if as_text else (lambda times: times)
    prior, X = learned(written(berlin))
    for same in (berlin, berlin.astype("str"), berlin.dt.tz_localize(None)):
        assert prior.predict(X.assign(when=same)[:9]) == pytest.approx(prior.predict(X[:9]))
    for zone, said in (("UTC", "'UTC'"), ("Asia/Kolkata", r"'UTC\+05:30'")):
        with pytest.warns(HbpriorWarning, match=rf"zone .*{said}, but .*'UTC\+01:00'"):
            prior.predict(X.assign(when=written(berlin.dt.tz_convert(zone))))


def test_summer_time_is_not_another_zone():
    winter = pd.Series(pd.date_range("2021-01-01", periods=900, freq="h", tz="Europe/Berlin"))
    prior, X = learned(winter)
    prior.predict(X.assign(when=winter + pd.Timedelta(days=170)))


def test_monthly_dates_have_no_weekday():
    names = Dates.of("month", pd.Series(pd.date_range("2020", periods=30, freq="MS"))).names
    assert names == ["month: days", "month: season (sine)", "month: season (cosine)"]
