import numpy as np
import pandas as pd
import pytest

from hbprior import HbpriorWarning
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
