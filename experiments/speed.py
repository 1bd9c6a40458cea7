"""Time and memory, each beside a peer in the same run. Run it on an otherwise idle machine."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

import hbprior
from experiments.common import (
    logistic_regression,
    peak_gb,
    publish,
    seconds,
    table,
)
from hbprior.data.gathering import gather_tasks
from hbprior.features.table_layout import learn_layout
from hbprior.inference.objective import Problem
from hbprior.inference.separate_tasks import fit_many
from hbprior.latent.distributions import Gaussian

Line = tuple[str, float, str | None, float | None]


def report(name: str, lines: list[Line]) -> None:
    found = pd.DataFrame(lines, columns=["work", "hbprior", "peer", "peer's"])
    publish(f"speed-{name}", found.assign(ratio=found["hbprior"] / found["peer's"].astype(float)))


def apart(work: Callable, *arguments: object) -> object:
    """In a new process, so that compilation and peak memory are its own.

    A spawned one would inherit this process's peak.
    """
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()


def in_turns(repeats: int, *works: Callable[[], object]) -> np.ndarray:
    """The median processor time of each. They take turns, so other load falls on all alike."""
    times = np.empty((repeats, len(works)))
    for turn, which in np.ndindex(times.shape):
        started = time.process_time()
        works[which]()
        times[turn, which] = time.process_time() - started
    return np.median(times, axis=0)


def core() -> None:
    X, y = np.random.default_rng(0).normal(size=(10, 400)), np.arange(10) % 2
    model = hbprior.PriorClassifier(hbprior.GaussianPrior(np.zeros(400), 1))
    first, one = (seconds(lambda: model.fit(X, y), repeats) for repeats in (1, 500))
    peer = seconds(lambda: logistic_regression(1).fit(X, y), 500)

    tasks = gather_tasks(*table("speeddating"))
    rows = learn_layout(tasks.X).encode(tasks.X)
    standard = Gaussian.diagonal(np.ones(rows.shape[1]))
    problem = Problem(rows, tasks.offsets, tasks.y, tasks.weight)
    first_batch, batch = (
        seconds(lambda: fit_many(standard, problem, tasks.members), n) for n in (1, 20)
    )
    mixed = [each for each in tasks.members if np.ptp(tasks.y[each])]  # scikit-learn needs both
    loop = seconds(
        lambda: [
            logistic_regression(1, fit_intercept=False).fit(rows[each], tasks.y[each])
            for each in mixed
        ],
        3,
    )
    lines = [
        ("Fit 10 labels with 400 features", one, "scikit-learn", peer),
        ("The same, with compilation", first, None, None),
        ("Fit all 551 tasks of speeddating", batch, "a scikit-learn loop", loop),
        ("The same, with compilation", first_batch, None, None),
    ]
    report("core", lines)


def one_row() -> None:
    """What an application waits for: a new state of churn, under a prior with trees."""
    X, y, task = table("churn")
    is_new = task == task[0]
    prior = hbprior.learn_prior(X[~is_new], y[~is_new], task=task[~is_new])
    assert "trees" in prior.layout
    labels = y[is_new].groupby(y).head(5)
    few, row = X.loc[labels.index], X[is_new][-1:]
    # Standardised beforehand, since on the raw columns scikit-learn takes many times as long.
    array = StandardScaler().fit_transform(pd.get_dummies(few).to_numpy(float))
    model, peer = hbprior.PriorClassifier(prior), logistic_regression(1)
    codes = pd.factorize(labels)[0]
    both, theirs = in_turns(
        500,
        lambda: model.fit(few, labels).predict_proba(row),
        lambda: peer.fit(array, codes).predict_proba(array[:1]),
    )
    lines = [
        (
            "Fit 10 rows of churn under trees, and predict one",
            both,
            "scikit-learn on arrays",
            theirs,
        ),
        ("Predict that one", *in_turns(500, lambda: model.predict_proba(row)), None, None),
    ]
    report("one-row", lines)


def learning() -> None:
    """GPBoost's model is the default's without trees, clusters or correlations."""
    from experiments.tables import mixed_models

    X, y, task = table("speeddating")
    rows, linear = learn_layout(X).encode(X), hbprior.EmpiricalBayes(trees=False)
    default, no_trees, peer = in_turns(
        1,
        lambda: hbprior.learn_prior(X, y, task=task),
        lambda: hbprior.learn_prior(X, y, task=task, method=linear),
        lambda: next(mixed_models(rows, y.to_numpy(), task.to_numpy())),
    )
    lines = [
        ("Learn a prior on speeddating", default, "GPBoost with random slopes", peer),
        ("The same without trees", no_trees, "GPBoost with random slopes", peer),
    ]
    report("learning", lines)


def _command(line: str) -> tuple[float, float]:
    def call() -> None:
        subprocess.run(
            [sys.executable, "-m", "hbprior", *line.split()], check=True, capture_output=True
        )

    return seconds(call, 1 if "million" in line else 5), peak_gb(resource.RUSAGE_CHILDREN)


def commands() -> None:
    rows = hbprior.simulate_meetings()
    baseline = [sys.executable, "-c", "import sklearn.linear_model, pandas"]
    imports = seconds(lambda: subprocess.run(baseline, check=True), 5)
    with tempfile.TemporaryDirectory() as folder:
        prior, new, model, million, output = (
            Path(folder, name) for name in ("prior", "new", "model", "million", "out")
        )
        hbprior.learn_prior(rows.iloc[100:, 2:], rows["label"][100:], task=rows["task"][100:]).save(
            prior
        )
        rows.head(10).to_csv(new, index=False)
        rows.sample(1_000_000, replace=True, random_state=0).to_csv(million, index=False)
        lines = [
            ("`hbprior --help`", _command("--help")[0], None, None),
            (
                "`hbprior fit` on ten rows",
                _command(f"fit {new} --prior {prior} -o {model}")[0],
                "importing scikit-learn and pandas",
                imports,
            ),
            (
                "`hbprior predict` on ten rows",
                _command(f"predict {model} {new}")[0],
                "importing pandas",
                seconds(lambda: subprocess.run([*baseline[:2], "import pandas"], check=True), 5),
            ),
        ]
        taken, peak = apart(_command, f"predict {model} {million} -o {output}")
    a_million = (f"`hbprior predict` on a million rows, in {peak:.1f} GB", taken, None, None)
    report("commands", [*lines, a_million])
