import os
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import joblib
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import hbprior
from hbprior.inference import newton, objective, single
from hbprior.inference import small_systems as elimination
from hbprior.inference.runtime import compiled, one_off
from hbprior.inference.workers import in_parallel
from tests import simulated


@pytest.mark.slow
def test_every_label_count_to_100_compiles_at_most_8_times(monkeypatch):
    traces = []
    counting = compiled(lambda *each: traces.append(1) or objective.laplace(*each))
    monkeypatch.setattr(single, "_jitted_laplace", counting)
    X, model = np.random.default_rng(0).normal(size=(100, 400)), hbprior.PriorClassifier()
    for size in range(2, 101):
        model.fit(X[:size], np.arange(size) % 2)
    assert 1 <= len(traces) <= 8


def test_the_callers_jax_stays_float32_on_the_same_arrays():
    X = np.random.default_rng(0).normal(size=(8, 3))
    before = jax.jit(lambda v: v @ X)(jnp.ones(8))
    p = hbprior.PriorClassifier().fit(X, np.arange(8) % 2).predict_proba(X)
    after = jax.jit(lambda v: v @ X)(jnp.ones(8))
    assert type(p) is np.ndarray and p.dtype == np.float64
    assert after.dtype == jnp.float32
    assert np.array_equal(before, after)


def test_a_solve_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(
        objective,
        "minimise",
        lambda *each, **options: newton.minimise(*each, **options, max_steps=1),
    )
    monkeypatch.setattr(
        single, "_jitted_laplace", compiled(lambda *given: objective.laplace(*given))
    )
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = hbprior.PriorClassifier().fit([[5.0], [-4.0]], [1, 0])
    assert not model.converged_


@pytest.mark.parametrize("size", [3, 40])
def test_batched_positive_solves_match_numpy(size):
    roots = np.random.default_rng(0).normal(size=(6, size, size))
    matrices = roots @ roots.mT + np.eye(size)
    solutions, log_dets = compiled(jax.vmap(elimination.solve_positive))(matrices, roots)
    assert solutions == pytest.approx(np.linalg.solve(matrices, roots))
    assert log_dets == pytest.approx(np.linalg.slogdet(matrices)[1])


@pytest.mark.parametrize("outcome", ["yes/no", "classes", "count"])
def test_a_one_off_solve_in_numpy_equals_the_jitted_one(outcome, monkeypatch):
    prior = replace(simulated.shop_prior(outcome), is_variational=False)
    X, y, _ = simulated.shops(outcome, n_tasks=1, seed=1)
    jitted = simulated.estimator(prior).fit(X[:9], y[:9])
    monkeypatch.setattr(single, "_jitted_laplace", None)
    with one_off():
        plain = simulated.estimator(prior).fit(X[:9], y[:9])
    assert plain.log_evidence_ == pytest.approx(jitted.log_evidence_)
    assert plain.predict_interval(X) == pytest.approx(jitted.predict_interval(X), rel=1e-5)


FORKED = """
import multiprocessing, hbprior

def fit():
    return hbprior.PriorClassifier(hbprior.generic_prior()).fit(["moon", "oven"], ["a", "b"])

def predict():
    return model.predict(["a rocket"]).tolist()

model = fit()
with multiprocessing.get_context("fork").Pool(1) as workers:
    print(workers.apply_async(predict).get(60))
    workers.apply_async(fit).get(60)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_a_forked_worker_predicts_and_is_told_how_to_fit():
    done = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, text=True)
    assert done.stdout == "['a']\n" and "get_context('spawn')" in done.stderr


def test_the_multiprocessing_backend_runs_closures():
    parent = os.getpid()
    with joblib.parallel_config(backend="multiprocessing"):
        for n_jobs in (1, 2):
            jobs = [joblib.delayed(lambda: os.getpid() == parent)()] * 2
            assert in_parallel(jobs, n_jobs, "Testing") == [n_jobs == 1] * 2
