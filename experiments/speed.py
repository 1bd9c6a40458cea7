"""Time and memory, each beside a peer in the same run. Run it on an otherwise idle machine."""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.resources import files
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

import hbprior
from experiments import oracles
from experiments.common import (
    corpus,
    logistic_regression,
    paired,
    peak_gb,
    publish,
    run,
    seconds,
    table,
    topics,
)
from hbprior.data.gathering import gather_tasks
from hbprior.features.table_layout import learn_layout
from hbprior.inference.objective import Problem
from hbprior.inference.separate_tasks import fit_many
from hbprior.latent.distributions import Gaussian
from hbprior.papers.raina import equation_4
from hbprior.papers.raina.algorithm_1 import Sampling
from hbprior.papers.raina.study import Study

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
        ("fit 10 labels × 400 features, s", one, "scikit-learn", peer),
        ("the same with compilation, s", first, None, None),
        ("fit 551 speeddating tasks, s", batch, "scikit-learn loop", loop),
        ("the same with compilation, s", first_batch, None, None),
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
        ("fit 10 rows of churn and predict one, s", both, "scikit-learn on arrays", theirs),
        ("predict one, s", *in_turns(500, lambda: model.predict_proba(row)), None, None),
    ]
    report("one-row", lines)


def pair_covariance() -> None:
    rows = paired(topics("newsgroups"))
    tasks = gather_tasks(rows["text"], rows["label"], rows["task"])
    rng = np.random.default_rng(0)
    study = Study.of_text(tasks, None)
    target, auxiliary = (
        study.frequent_words(0, 400),
        {task: study.class_words(task, 400) for task in range(1, 10)},
    )
    found = study.estimate(target, auxiliary, Sampling(), rng)
    algorithm_1 = seconds(lambda: study.estimate(target, auxiliary, Sampling(), rng), 3)
    presence, y = study.documents(1)
    presence = presence[:, auxiliary[1]].toarray()

    def one_fit() -> None:
        drawn = rng.integers(len(y), size=len(y))
        logistic_regression(1).fit(presence[np.ix_(drawn, rng.integers(400, size=5))], y[drawn])

    loop = seconds(lambda: [one_fit() for _ in range(1000)]) / 1000 * 16 * len(found.values)
    features = study.features(target, as_target=0)
    _, value = equation_4.solve([(features, found)], 1.0)
    solving, theirs = seconds(lambda: equation_4.solve([(features, found)], 1.0), 3), []
    peer = seconds(
        lambda: theirs.append(oracles.joint_objective_by_cvxpy(features, found, 1.0, solver="SCS"))
    )
    lines = [
        (f"Algorithm 1, {len(found.values):,} entries, s", algorithm_1, "scikit-learn loop", loop),
        ("equation (4), 400 words, s", solving, "CVXPY with SCS", peer),
        ("its objective", value, "CVXPY with SCS", theirs[0]),
    ]
    report("pair-covariance", lines)


def _large_vocabulary() -> tuple[float, float]:
    rows = paired(topics("newsgroups"))
    method = hbprior.PairCovariance(vocabulary_size=4000)
    return seconds(
        lambda: hbprior.learn_prior(rows["text"], rows["label"], task=rows["task"], method=method)
    ), peak_gb()


def large_vocabulary() -> None:
    taken, peak = apart(_large_vocabulary)
    report(
        "large-vocabulary",
        [
            ("learn over 4,000 words, s", taken, None, None),
            ("its peak memory, GB", peak, None, None),
        ],
    )


def _many_tasks(n_tasks: int) -> tuple[float, float, float]:
    """With a curve, so that the trees have work to do."""
    import lightgbm

    rng, task = np.random.default_rng(0), np.repeat(np.arange(n_tasks), 100)
    weights = rng.normal(0, 0.3, 30) + rng.normal(0, 0.2, (n_tasks, 30))
    X = rng.normal(size=(len(task), 30))
    y = rng.random(len(task)) < expit(np.einsum("ij,ij->i", X, weights[task]) + X[:, 0] * X[:, 1])
    ours, peak = seconds(lambda: hbprior.learn_prior(X, y, task=task)), peak_gb()
    return (
        ours,
        peak,
        seconds(lambda: lightgbm.LGBMClassifier(n_estimators=400, verbose=-1).fit(X, y)),
    )


def empirical_bayes() -> None:
    from experiments.tables import mixed_models

    X, y, task = table("speeddating")
    first, warm = (
        seconds(lambda: hbprior.learn_prior(X, y, task=task), repeats) for repeats in (1, 3)
    )
    linear = hbprior.EmpiricalBayes(trees=False)
    no_trees = seconds(lambda: hbprior.learn_prior(X, y, task=task, method=linear), 3)
    rows = learn_layout(X).encode(X)
    peer = seconds(lambda: next(mixed_models(rows, y.to_numpy(), task.to_numpy())))
    (small, peak, trees), (large, large_peak, _) = (apart(_many_tasks, n) for n in (1000, 10_000))
    lines = [
        ("learn on speeddating, s", warm, "GPBoost", peer),
        ("the same with compilation, s", first, "GPBoost", peer),
        ("the same without trees, s", no_trees, "GPBoost", peer),
        ("1,000 simulated tasks × 100 rows × 30 features, s", small, "LightGBM, 400 rounds", trees),
        ("its peak memory, GB", peak, None, None),
        ("10,000 such tasks, s", large, "1,000 tasks", small),
        ("its peak memory, GB", large_peak, None, None),
    ]
    report("empirical-bayes", lines)


def documents(count: int) -> list[str]:
    """Distinct documents, each made of two dmoz entries."""
    texts = corpus("dmoz")["text"].to_numpy()
    return [" ".join(pair) for pair in np.random.default_rng(0).choice(texts, (count, 2))]


def _large_pool(count: int) -> dict[str, float]:
    texts, labels, found = documents(count), np.arange(50) % 2, {}
    hbprior.PriorClassifier(hbprior.generic_prior()).fit(texts[:10], labels[:10])
    model = hbprior.PriorClassifier()
    found["adapt"] = seconds(lambda: model.set_params(prior=hbprior.generic_prior().adapt(texts)))
    model.fit(texts[:10], labels[:10])
    found["predict"] = seconds(lambda: model.predict_proba(texts))
    found["peak"] = peak_gb()
    found["suggest"] = seconds(lambda: hbprior.suggest(model, texts))
    found["refit"] = seconds(lambda: model.fit(texts[:11], labels[:11]), 20)
    return found


def blocks() -> None:
    from wordllama import WordLlama

    small, large, texts = (
        apart(_large_pool, 10_000),
        apart(_large_pool, 100_000),
        documents(100_000),
    )
    # It ships with its tokenizer, but looks for it only in its cache.
    cache = WordLlama.get_cache_dir(is_tokenizer_config=True)
    shutil.copytree(str(files("wordllama") / "tokenizers"), cache, dirs_exist_ok=True)
    static = WordLlama.load(disable_download=True)
    # It pads all that it is given to one length, so it gets a little at a time.
    batches = [texts[first : first + 64] for first in range(0, len(texts), 64)]
    peer = seconds(lambda: (TfidfVectorizer().fit_transform(texts), [*map(static.embed, batches)]))
    whole = large["adapt"] + large["predict"]
    lines = [
        ("adapt to 100,000 documents and predict them, s", whole, "TF-IDF and WordLlama", peer),
        ("the same, s", whole, "10,000 documents", small["adapt"] + small["predict"]),
        ("its peak memory, GB", large["peak"], None, None),
        ("refit with one more label, s", large["refit"], None, None),
        ("suggest 10 of 100,000, s", large["suggest"], "predicting them", large["predict"]),
    ]
    report("blocks", lines)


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
            ("hbprior --help, s", _command("--help")[0], None, None),
            (
                "hbprior fit, s",
                _command(f"fit {new} --prior {prior} -o {model}")[0],
                "importing scikit-learn and pandas",
                imports,
            ),
            (
                "hbprior predict, s",
                _command(f"predict {model} {new}")[0],
                "importing pandas",
                seconds(lambda: subprocess.run([*baseline[:2], "import pandas"], check=True), 5),
            ),
        ]
        taken, peak = apart(_command, f"predict {model} {million} -o {output}")
    report(
        "commands",
        [
            *lines,
            ("predict a million rows, s", taken, None, None),
            ("its peak memory, GB", peak, None, None),
        ],
    )


if __name__ == "__main__":
    run(
        __doc__, core, one_row, pair_covariance, large_vocabulary, empirical_bayes, blocks, commands
    )
