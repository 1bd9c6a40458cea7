"""`EmpiricalBayes` and `Ensemble` on real tables against their peers; the guard; the clusters."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import gpboost
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from experiments.common import (
    TABLES,
    data_file,
    is_foliated,
    logistic_regression,
    publish,
    table,
)
from hbprior import EmpiricalBayes, Ensemble, evaluate, learn_prior, simulate_meetings
from hbprior.data.gathering import gather_tasks
from hbprior.data.tasks import Tasks
from hbprior.evaluation.curves import calibration, calibration_error, learning_curves, paired_tests
from hbprior.evaluation.episodes import Trial, draw_folds
from hbprior.evaluation.scoring import Results, best_settings, score_priors
from hbprior.features.table_layout import learn_layout
from hbprior.inference.labelled import Labelled
from hbprior.inference.single import fit
from hbprior.latent.belief import Fixed
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.layout import Layout

OURS, PEERS = "empirical Bayes", ["alone", "pooled", "shrunk", "GPBoost"]
SIZES = (2, 8)
EPISODES = 2000


def mixed_models(rows: np.ndarray, y: np.ndarray, task: np.ndarray) -> Iterator[Gaussian]:
    """GPBoost's logistic model with a random intercept and a random slope on every column.

    It is fitted in three ways, since the plain one breaks down. Where tasks are small, its Laplace
    objective leads past the optimum to variances in the hundreds, so one fit stops after 20 steps.
    Where tasks are few, free fixed effects overfit, so one holds them at a ridge fit.
    """
    slopes = rows[:, :-1]
    ridge = np.append(logistic_regression(0.1).fit(slopes, y).coef_, 0)
    for held, free, steps in ((0 * ridge, 0, 1000), (0 * ridge, 0, 20), (ridge, -1, 1000)):
        model = gpboost.GPModel(
            likelihood="bernoulli_logit",
            group_data=task,
            group_rand_coef_data=slopes,
            ind_effect_group_rand_coef=[1] * slopes.shape[1],
            matrix_inversion_method="cholesky",
        )
        model.fit(y=y, X=rows[:, free:], offset=rows @ held, params={"maxit": steps})
        mean = held.copy()
        mean[free:] = np.ravel(model.get_coef())[: len(mean[free:])]
        yield Gaussian.diagonal(np.roll(np.ravel(model.get_cov_pars())[: len(mean)], -1), mean)


def score_fold(tasks: Tasks, old: np.ndarray, trials: list[Trial]) -> Results:
    known, rng = tasks.subset(old), np.random.default_rng(0)
    ensemble = Ensemble().learn(known, rng, None)
    mixed = mixed_models(ensemble.layout.encode(known.X), known.y, known.index)
    settings = {
        f"GPBoost {number}": replace(ensemble, belief=Fixed(Mixture.of(gaussian), averaged))
        for number, (gaussian, averaged) in enumerate(product(mixed, (True, False)))
    }
    priors = {OURS: EmpiricalBayes().learn(known, rng, None), "ensemble": ensemble, **settings}
    scores, bins, *_ = score_priors(tasks, old, trials, priors, SIZES)
    for number, name in enumerate(settings):
        scores.loc[scores["model"] == name, ["model", "setting"]] = "GPBoost", number
    return Results(scores, bins[bins["model"] == OURS])


def peers() -> None:
    lines = []
    for name in TABLES:
        tasks = gather_tasks(*table(name))
        folds = draw_folds(tasks, max(SIZES), 5, EPISODES, np.random.default_rng(0))
        parts = Parallel(2)(delayed(score_fold)(tasks, *fold) for fold in folds)
        scores = best_settings(pd.concat([part.tasks for part in parts]))
        bins = (
            pd.concat([part.bins for part in parts])
            .groupby(["model", "n_labels", "bin"], as_index=False)
            .sum()
        )
        curves = learning_curves(scores)
        tests = (
            paired_tests(scores, OURS)
            .query("metric == 'log_loss'")
            .set_index(["n_labels", "baseline"])
        )
        for size, losses in curves.pivot(
            index="n_labels", columns="model", values="log_loss"
        ).iterrows():
            best = losses[PEERS].idxmin()
            interval = 1 + tests.loc[(size, best), ["low", "high"]].astype(float) / losses[best]
            ratios = {"ratio": losses[OURS] / losses[best], **interval}
            ece = calibration_error(calibration(bins))[size]
            lines.append(
                {
                    "table": name,
                    "labels": size,
                    **losses[[*PEERS, "ensemble", OURS]],
                    **ratios,
                    "ECE": ece,
                }
            )
    mean = {"table": "geometric mean", "ratio": stats.gmean([line["ratio"] for line in lines])}
    publish("tables", pd.DataFrame([*lines, mean]))


def meetings(**sizes: int) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    rows = simulate_meetings(**sizes)
    return rows.drop(columns=["task", "label"]), rows["label"], rows["task"]


def guard() -> None:
    """Held-out tasks as they are, and with their labels flipped."""
    lines = []
    simulated = {f"simulated, seed {seed}": meetings(random_state=seed) for seed in range(5)}
    for name, data in {"heart": table("heart"), **simulated}.items():
        tasks, rng, scores, warned = gather_tasks(*data), np.random.default_rng(0), [], []
        for old, trials in draw_folds(tasks, 32, 7, 400, rng):
            prior = EmpiricalBayes().learn(tasks.subset(old), rng, None)
            rows = prior.layout.encode(tasks.X)
            flipped = replace(tasks, y=np.where(np.isin(tasks.index, old), tasks.y, 1 - tasks.y))
            scores.append(score_priors(flipped, old, trials, {OURS: prior}, [32]).tasks)
            for first in (
                tasks.members[trial.task][train[:16]] for trial in trials for train in trial.train
            ):
                fits = (
                    fit(prior, Labelled.of(rows[first], y[first])) for y in (flipped.y, tasks.y)
                )
                warned.append([each.posterior.contradicts_prior[0] for each in fits])
        losses = best_settings(pd.concat(scores)).groupby("model")["log_loss"].mean()
        lines.append(
            (
                name,
                losses[OURS],
                losses["alone"],
                losses[OURS] / losses["alone"],
                *100 * np.mean(warned, axis=0),
            )
        )
    columns = [
        "table",
        "flipped log loss at 32",
        "alone",
        "ratio",
        "% flipped warned at 16",
        "% ordinary warned",
    ]
    publish("guard", pd.DataFrame(lines, columns=columns))


def ranges() -> None:
    """How often a held-out task draws the range warning: as it is, and with amounts × 100."""
    lines = []
    for path in sorted(data_file("tables").glob("*.csv")):
        X, _, task = table(path.stem)
        X = X.select_dtypes("number")
        amounts, fold = [name for name in X if X[name].nunique() > 10], pd.factorize(task)[0] % 5
        false, true = [], []
        for held in np.unique(fold):
            layout = learn_layout(X[fold != held])
            for _, rows in X[fold == held].groupby(task):
                false.append(_warns_of_range(layout, rows))
                true += [
                    _warns_of_range(layout, rows.assign(**{name: rows[name] * 100}))
                    for name in amounts
                    if rows[name].abs().sum()
                ]
        lines.append((path.stem, len(false), sum(false), len(true), sum(true)))
    found = pd.DataFrame(lines, columns=["table", "tasks", "warned", "× 100", "of those, warned"])
    publish("ranges", pd.concat([found, found.sum().to_frame().T.assign(table="all")]))


def _warns_of_range(layout: Layout, rows: pd.DataFrame) -> bool:
    with warnings.catch_warnings(record=True, action="always") as caught:
        layout.accept(rows)
    return any("far outside" in str(each.message) for each in caught)


def clusters() -> None:
    def recovered(data: tuple, group_of: Callable) -> tuple[int, float]:
        X, y, task = data
        members = (
            learn_prior(X, y, task=task, method=EmpiricalBayes(keep_tasks=True))
            .summary()
            .tables["members"]
        )
        return members["cluster"].nunique(), adjusted_rand_score(
            group_of(members["task"]), members["cluster"]
        )

    cases = {
        f"simulated: {researchers} researchers, {military} military": [
            (
                meetings(researchers=researchers, military=military, random_state=seed),
                lambda names: names.str[0],
            )
            for seed in range(10)
        ]
        for researchers, military in ((13, 8), (30, 30), (21, 0), (60, 0))
    } | {"landmine": [(table("landmine"), is_foliated)]}
    lines = []
    for name, runs in cases.items():
        counts, agreement = zip(
            *Parallel(2)(delayed(recovered)(*each) for each in runs), strict=True
        )
        lines.append((name, " ".join(map(str, counts)), np.mean(agreement)))
    publish(
        "clusters",
        pd.DataFrame(lines, columns=["tasks", "clusters in each run", "adjusted Rand index"]),
    )


def curve() -> None:
    """The README's figure."""
    X, y, task = table("speeddating")
    publish("learning-curve", evaluate(X, y, task=task, sizes=(2, 4, 8, 12), episodes=1000).plot())
