import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score

import hbprior
from hbprior import EmpiricalBayes, HbpriorWarning, InputError, PriorClassifier
from hbprior.families.number import Number
from hbprior.families.yes_no import YES_NO
from hbprior.inference.objective import Problem
from hbprior.learning.empirical_bayes.evidence import Evidence, Population
from tests.simulated import learn, logistic_tasks, meetings


def test_evidence_and_its_gradients_match_quadrature():
    X, y, task = logistic_tasks(np.array([[1.0, 0], [0.2, 0.5], [1.5, -1]]), 60)
    rows, members = np.c_[X, np.ones(len(y))], np.split(np.arange(len(y)), 3)
    nodes, shares = np.polynomial.hermite_e.hermegauss(80)
    grid, mass = (
        np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2),
        np.outer(shares, shares).ravel() / (2 * np.pi),
    )

    def exact(mean, covariance):
        weights = mean + grid @ np.linalg.cholesky(covariance).T
        each = special.log_expit((2 * y - 1) * (weights @ rows.T))
        return sum(special.logsumexp(each[:, task == t].sum(axis=1), b=mass) for t in range(3))

    mean, covariance, step = np.array([0.3, 0.4]), np.array([[0.5, 0.1], [0.1, 0.4]]), 1e-4
    evidence = Evidence(
        Problem(rows, 0 * y, y, np.ones(len(y))), members, np.array([True, True]), None
    )
    *_, found = (evidence(Population(np.ones(1), mean[None], covariance, YES_NO)) for _ in range(5))
    base = exact(mean, covariance)
    assert found.log_evidence == pytest.approx(base, abs=0.05)
    assert found.score[0] == pytest.approx(
        [(exact(mean + step * e, covariance) - base) / step for e in np.eye(2)], abs=0.03
    )
    slopes = [(exact(mean, covariance + step * np.diag(e)) - base) / step for e in np.eye(2)]
    assert np.diag(found.scatter[0] - found.information[0]) / 2 == pytest.approx(slopes, abs=0.05)


def test_a_task_that_is_between_clusters_does_not_inflate_the_evidence():
    rng, n_tasks, noise = np.random.default_rng(0), 100, 0.3
    means, covariance = np.array([[-1.0, -1], [1, 1]]), 0.3 * np.eye(2)
    weights = means[np.arange(n_tasks) % 2] + rng.multivariate_normal([0, 0], covariance, n_tasks)
    rows = np.stack([rng.normal(size=(n_tasks, 3)), np.ones((n_tasks, 3))], axis=-1)
    y = np.einsum("trd,td->tr", rows, weights) + rng.normal(0, noise, (n_tasks, 3))

    def under_normal_noise(X, labels):
        spread = X @ covariance @ X.T + noise**2 * np.eye(len(X))
        by_cluster = [stats.multivariate_normal(X @ mean, spread).logpdf(labels) for mean in means]
        return special.logsumexp(by_cluster, b=0.5)

    problem = Problem(rows.reshape(-1, 2), np.zeros(y.size), y.ravel(), np.ones(y.size))
    evidence = Evidence(problem, np.split(np.arange(y.size), n_tasks), np.ones(2, bool), None)
    robust = Population(np.full(2, 0.5), means, covariance, Number(variance=noise**2, tail=noise))
    # Allowing for outliers and uneven noise costs a little where there are none.
    expected = pytest.approx(sum(map(under_normal_noise, rows, y)), rel=0.03)
    assert [evidence(robust).log_evidence for _ in range(2)] == [expected] * 2


def test_a_known_mean_and_covariance_are_recovered():
    mean, covariance = np.array([1.0, -0.5, 0, 0]), np.diag([0.5, 0.5, 0.05, 0.3])
    covariance[0, 1] = covariance[1, 0] = 0.4
    weights = np.random.default_rng(0).multivariate_normal(mean, covariance, 400)
    prior = learn(logistic_tasks(weights, 30))
    assert prior.summary().facts["clusters"] == 1
    assert prior.effects().set_index("feature")["mean"].sort_index().to_numpy() == pytest.approx(
        mean[:3], abs=0.12
    )
    assert prior.covariance().to_numpy() == pytest.approx(covariance[:3, :3], abs=0.15)


def test_two_groups_are_recovered_and_a_new_task_finds_its_own(person):
    prior = learn(meetings(researchers=30, military=30), method=EmpiricalBayes(keep_tasks=True))
    members = prior.summary().tables["members"]
    assert adjusted_rand_score(members["task"].str[0], members["cluster"]) > 0.85
    assert (
        PriorClassifier(prior)
        .fit(*person)
        .similar_tasks()["task"][:3]
        .str.startswith("researcher")
        .all()
    )


def test_task_summaries_are_kept_only_on_request(table_prior, person):
    with pytest.raises(InputError, match="keep_tasks"):
        PriorClassifier(table_prior).fit(*person).similar_tasks()


def test_flipped_labels_raise_the_alarm_and_are_followed(table_prior, person):
    X, y = person
    assert PriorClassifier(table_prior).fit(X[:32], y[:32]).conflict_ < 0.1
    flipped = y.map({"yes": "no", "no": "yes"})
    with pytest.warns(HbpriorWarning, match="contradict the old tasks"):
        model = PriorClassifier(table_prior).fit(X[:32], flipped[:32])
    assert model.score(X[32:], flipped[32:]) > 0.65


def test_fewer_tasks_give_a_wider_prior():
    spreads = [
        learn(logistic_tasks(np.tile([1.0, 1, 0], (n, 1)), 40)).effects()["spread"].mean()
        for n in (3, 100)
    ]
    assert spreads[0] > 1.5 * spreads[1]


@pytest.mark.filterwarnings("ignore:Every task has one row", "ignore:The prior failed its test")
@pytest.mark.parametrize(("n_tasks", "n_rows", "width"), [(3, 50, 2), (300, 1, 2), (4, 20, 60)])
def test_awkward_shapes_still_learn_the_signs(n_tasks, n_rows, width):
    weights = np.tile(np.r_[3.0, -3, np.zeros(width - 1)], (n_tasks, 1))
    effects = learn(logistic_tasks(weights, n_rows), labels="shared").effects().set_index("feature")
    assert effects.loc["x0", "mean"] > 0 > effects.loc["x1", "mean"]
    if n_rows == 1:  # no column varies within a task, so only the level has a spread
        assert effects["spread"].drop("(intercept)").eq(0).all()
        effects = effects.loc[["(intercept)"]]
    assert effects["spread"].between(0.01, 10).all()


def test_a_search_that_is_cut_short_says_so_and_still_learns(caplog):
    data = logistic_tasks(np.tile([2.0, -2, 0], (20, 1)), 40)
    with caplog.at_level("INFO", "hbprior"):
        whole = learn(data)
        assert "cut short" not in caplog.text
        hurried = learn(data, method=EmpiricalBayes(effort=1e-9))
    assert "cut short" in caplog.text
    assert hurried.predict_proba(data[0]) == pytest.approx(whole.predict_proba(data[0]), abs=0.05)


def test_a_fit_of_all_tasks_that_is_cut_short_says_so_too(caplog, monkeypatch):
    monkeypatch.setattr("hbprior.learning.empirical_bayes.tuning.TASKS_SEARCHED", 5)
    monkeypatch.setattr(Evidence, "is_spent", property(lambda evidence: evidence.n_tasks > 5))
    with caplog.at_level("INFO", "hbprior"):
        learn(logistic_tasks(np.tile([2.0, -2, 0], (20, 1)), 40))
    assert "cut short" in caplog.text


def test_auto_counts_encoded_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.permutation(200) // 2 for name in "abcdefghijk"}).astype("category")
    data = X, rng.random(200) < 0.5, np.arange(200) % 2
    assert learn(data, labels="shared").summary().facts["method"] == "ensemble"
    with pytest.raises(InputError, match="1,100 features"):
        learn(data, method="empirical-bayes")


def test_own_labels_give_a_mean_of_zero():
    prior = learn(meetings(), labels="own")
    assert not prior.effects()["mean"].any()
    with pytest.raises(InputError, match="own labels"):
        prior.predict_proba(meetings()[0])


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_result():
    from distributed import Client

    X, y, task = meetings(researchers=6, military=0, invitations=30)
    options = {"task": task, "sizes": [2], "folds": 2, "episodes": 12}
    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with Client(**local) as client, joblib.parallel_config(backend="dask"):
        spread = hbprior.evaluate(X, y, n_jobs=-1, **options)
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        prior = hbprior.learn_prior(X, y, task=task, n_jobs=-1)
    pd.testing.assert_frame_equal(spread.curves, hbprior.evaluate(X, y, **options).curves)
    assert prior.predict_proba(X) == pytest.approx(learn((X, y, task)).predict_proba(X))
