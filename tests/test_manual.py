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


@pytest.mark.parametrize(
    "page", [it for it in PAGES if FENCE.search(it.read_text("utf-8"))], ids=lambda it: it.name
)
def test_a_pages_examples_run(page):
    assert "hbprior" in run_page(page)


def test_the_new_cities_are_forecast_as_the_page_says():
    ahead = run_page(EXAMPLES / "forecast.md")["ahead"]
    sold, forecast = ahead["sales"], ahead["forecast"]
    assert (forecast - sold).abs().sum() / sold.sum() == pytest.approx(0.07, abs=0.01)
    assert forecast.sum() / sold.sum() == pytest.approx(1.03, abs=0.02)
    assert sold.between(ahead["low"], ahead["high"]).mean() == pytest.approx(0.93, abs=0.02)


def test_the_trial_agrees_with_statsmodels():
    names, slopes = run_page(EXAMPLES / "trial.md"), "small_class + girl + free_lunch"
    rows = names["X"].assign(y=names["pupils"]["mathk"])
    theirs = smf.mixedlm(f"y ~ {slopes}", rows, groups="school", re_formula=f"~ {slopes}").fit()
    ours = names["model"].prior_.effects().set_index("feature")
    np.testing.assert_allclose(ours["mean"], theirs.fe_params[ours.index], atol=0.05)
    variances = [theirs.cov_re.loc[it, it] for it in ours.index]
    np.testing.assert_allclose(ours["spread"], np.sqrt(variances), atol=0.6)
    assert ours["pattern"].to_dict()["girl"] == "shared"


def test_the_screening_stops_early_and_with_its_recall(data):
    names = run_page(EXAMPLES / "screening.md")
    found = names["is_included"][names["read"]]
    assert len({*names["read"]}) == len(found) < 1150 and found.sum() >= 95
    assert found[:400].sum() > 75


@pytest.mark.parametrize(
    "script",
    sorted([*ROOT.glob("models/*/fit.py"), *ROOT.glob("models/*/tune.py")]),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_each_models_script_gains_on_no_prior(script, capsys):
    runpy.run_path(str(script))
    losses = re.search(r"([\d.]+) with the prior, ([\d.]+) with no prior", capsys.readouterr().out)
    assert float(losses[1]) < 0.9 * float(losses[2])
