"""Every example in the manual and in models/ runs, and the worked ones give the figures quoted."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf

import hbprior
from experiments.examples import EXAMPLES, FENCE, run_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
pytestmark = pytest.mark.filterwarnings("default::hbprior.messages.HbpriorWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert all(getattr(hbprior, name).__doc__ and name in reference for name in hbprior.__all__)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if FENCE.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(page):
    assert "hbprior" in run_page(page)


def test_the_new_cities_are_forecast_as_the_page_says():
    names = run_page(EXAMPLES / "forecast.md")
    ahead, budget = names["ahead"], names["budget"].iloc[0]
    sold, forecast = ahead["sales"], ahead["forecast"]
    assert (forecast - sold).abs().sum() / sold.sum() == pytest.approx(0.07, abs=0.01)
    assert forecast.sum() / sold.sum() == pytest.approx(1.03, abs=0.02)
    assert sold.between(ahead["low"], ahead["high"]).mean() == pytest.approx(0.93, abs=0.02)
    assert (ahead["average"] - sold).abs().sum() / sold.sum() == pytest.approx(0.24, abs=0.01)
    assert sold.sum() == 19_547
    np.testing.assert_allclose(budget[["total", "low", "high"]], [20_100, 18_600, 21_700], atol=150)
    np.testing.assert_allclose(ahead[["low", "high"]].sum(), [16_800, 23_600], atol=150)


def test_the_trial_agrees_with_statsmodels_and_decides_as_the_page_says():
    names, slopes = run_page(EXAMPLES / "trial.md"), "small_class + girl + free_lunch"
    rows = names["X"].assign(y=names["pupils"]["mathk"])
    theirs = smf.mixedlm(f"y ~ {slopes}", rows, groups="school", re_formula=f"~ {slopes}").fit()
    ours = names["model"].prior_.effects().set_index("feature")
    np.testing.assert_allclose(ours["mean"], theirs.fe_params[ours.index], atol=0.05)
    variances = [theirs.cov_re.loc[feature, feature] for feature in ours.index]
    np.testing.assert_allclose(ours["spread"], np.sqrt(variances), atol=0.6)
    assert ours["pattern"].to_dict()["girl"] == "shared"

    in_these, in_yours = names["in_these"].iloc[0], names["in_yours"].iloc[0]
    np.testing.assert_allclose(in_these[["difference", "low", "high"]], [9, 7, 11], atol=0.5)
    np.testing.assert_allclose(in_yours[["difference", "low", "high"]], [8, -25, 41], atol=1)
    assert in_these["p_greater"] > 0.99 and in_yours["p_greater"] == pytest.approx(0.66, abs=0.02)
    assert len(names["behind"]) == pytest.approx(27, abs=1)
    np.testing.assert_allclose(names["behind"]["rank_low"].iloc[[-3, -1]], [69, 74], atol=1)


@pytest.mark.slow
def test_the_screening_stops_early_and_with_its_recall(data):
    names = run_page(EXAMPLES / "screening.md")
    read, found = names["read"], names["found"]
    assert len({*read}) == len(read) == 1102 and found[-1] == 100
    assert (found < 95).sum() + 1 == pytest.approx(610, abs=30)
    assert found[len(names["text"]) // 3] == pytest.approx(80, abs=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    sorted([*ROOT.glob("models/*/fit.py"), *ROOT.glob("models/*/tune.py")]),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_each_models_script_gains_on_no_prior(script, capsys):
    runpy.run_path(str(script))
    losses = re.search(r"([\d.]+) with the prior, ([\d.]+) with no prior", capsys.readouterr().out)
    assert float(losses[1]) < 0.9 * float(losses[2])
