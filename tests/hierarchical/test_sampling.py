import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hbprior
from hbprior import HbpriorWarning, InputError, PriorClassifier, hierarchical
from hbprior.hierarchical.container import az
from hbprior.hierarchical.verdict import troubles
from tests import simulated

pytestmark = pytest.mark.filterwarnings("ignore:WordNet is not installed")
SHORT = {"chains": 2, "warmup": 100, "draws": 100, "n_jobs": 1}


def sample(data, **options):
    X, y, task = data
    with pytest.warns(HbpriorWarning) as caught:
        posterior = hierarchical.sample(X, y, task=task, **SHORT | options)
    assert any("Take more draws" in str(each.message) for each in caught)
    return posterior


@pytest.fixture(scope="module")
def posterior():
    X, y, task = simulated.meetings(researchers=6, military=0, invitations=40)
    return sample((X.iloc[:, [0, 1, 3]].rename(columns={"hours": "<b>x</b>"}), y, task), folds=2)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_takes_the_result_as_it_is(posterior):
    assert "mu[calendar_conflict]" in az.summary(posterior.idata).index
    assert az.loo(posterior.idata).n_data_points == 240
    assert set(az.compare(posterior.alternatives).index) == {
        "hierarchical",
        "no pooling",
        "complete pooling",
    }


def test_the_log_likelihood_is_that_of_each_draws_weights(posterior):
    idata, X = posterior.idata, np.c_[posterior._tasks.X, np.ones(240)].astype(float)
    weights = idata.posterior["weights"].sel(chain=1, draw=7, task="researcher-02").values
    p, y = 1 / (1 + np.exp(-X[45] @ weights)), idata.observed_data["y"].values[45]
    assert idata.log_likelihood["y"].values[1, 7, 45] == pytest.approx(
        np.log(p if y else 1 - p), rel=1e-4
    )


def test_the_predictive_prior_adds_uncertainty_to_spread(posterior):
    draws, mixture = posterior.idata.posterior, posterior.to_prior().distribution()
    mean = mixture.weights @ mixture.means
    variances = mixture.weights @ (
        mixture.covariances.diagonal(0, 1, 2) + (mixture.means - mean) ** 2
    )
    mu, sigma = (np.concatenate(draws[name].values) for name in ("mu", "sigma"))
    assert np.roll(mean, -1) == pytest.approx(mu.mean(axis=0))
    assert np.roll(variances, -1) == pytest.approx(mu.var(axis=0) + (sigma**2).mean(axis=0))


@pytest.mark.slow
def test_saving_writes_all_four_files(posterior, tmp_path):
    posterior.save(tmp_path)
    assert xr.open_dataset(tmp_path / "posterior.nc", group="posterior")["mu"].shape == (2, 100, 4)
    assert hbprior.load(tmp_path / "prior.hbp").classes_.tolist() == ["no", "yes"]
    assert {"mu", "sigma", "covariance", "held-out log loss", "time"} <= set(
        pd.read_csv(tmp_path / "comparison.csv")["kind"]
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;x" in page and "<b>x" not in page and "rows, not tasks" in page
    assert "without fold 2" in page and "Point estimate, averaged" in page


@pytest.mark.slow
def test_text_point_estimates_are_on_the_posteriors_scale(topic_task):
    old = simulated.old_documents()
    found = sample((old["text"], old["label"], None), words=12, pool=topic_task[0], folds=0)
    lines, features = found.compare(), found._problem._features
    psi = pd.DataFrame(0.0, features.names, ["point", "drawn"])
    psi.update(lines[lines["kind"] == "psi"].set_index("name")["point"])
    psi.update(found.idata.posterior["psi"][0, 0].to_series().rename("drawn"))
    assert [np.diag(features.matrix(psi[each].to_numpy())).mean() for each in psi] == pytest.approx(
        [1, 1]
    )
    at_ten = lines.set_index("name").loc["searched at 10 labels", "point"]
    assert at_ten == pytest.approx(np.diag(found.point_prior.covariance(n_labels=10)).mean())
    assert PriorClassifier(found.to_prior()).fit(*topic_task).score(*topic_task) > 0.6


def test_identical_separable_and_one_row_tasks_sample():
    X, y, _ = simulated.logistic_tasks(np.array([[1.0, 0]]), 20)
    data = (
        np.vstack([X] * 4 + [X[:1]]),
        np.r_[y, y, y, X[:, 0] > 0, 1],
        np.repeat(range(5), [20] * 4 + [1]),
    )
    assert np.isfinite(sample(data, folds=0).idata.posterior["weights"]).all()


def test_a_problem_too_large_is_refused_with_the_flag():
    X, y, task = simulated.logistic_tasks(np.zeros((2000, 30)), 2)
    with pytest.raises(InputError, match="--most-tasks"):
        hierarchical.sample(X, y, task=task)


def test_each_trouble_is_put_in_words():
    energy = np.random.default_rng(0).normal(size=(2, 100))
    table = pd.DataFrame({"name": ["q"], "r_hat": [1.0], "bulk_ess": [900]})
    assert troubles(table, {"diverging": np.zeros(3), "energy": energy}) == []
    found = troubles(
        table.assign(r_hat=1.2, bulk_ess=9),
        {"diverging": np.ones(3), "energy": energy.cumsum(axis=1)},
    )
    for sentence, sign in zip(
        found, ["3 draws diverged", "R-hat is 1.200", "only 9", "E-BFMI"], strict=True
    ):
        assert sign in sentence


def test_nuts_on_a_new_task_agrees_with_laplace(table_prior, person):
    model = PriorClassifier(table_prior).fit(person[0][:12], person[1][:12])
    draws = np.concatenate(hierarchical.sample_weights(model, chains=2).posterior["weights"].values)
    gaps = (draws.mean(axis=0) - np.r_[model.coef_[0], model.intercept_]) / draws.std(axis=0)
    assert np.abs(gaps).max() < 0.15
