"""Ten labels chosen by `suggest`, at random, and by uncertainty sampling, under the same prior."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from experiments.common import publish, table
from experiments.text_protocol import folds
from hbprior import Blocks, EmpiricalBayes, Prior, suggest
from hbprior.data.gathering import gather_tasks
from hbprior.evaluation.metrics import metrics
from hbprior.inference.labelled import Labelled
from hbprior.inference.single import fit
from hbprior.latent.rows import Features, take

BUDGET = 10
REPEATS = 8


def compare(
    prior: Prior, pool: Features, pool_y: np.ndarray, test: Features, test_y: np.ndarray
) -> Iterator[dict]:
    """Each repeat offers a random 70% of the pool, so that `suggest` varies too."""
    prior, rng = prior.adapt(pool), np.random.default_rng(0)
    rows, test_rows = prior.layout.encode(pool), prior.layout.encode(test)

    def logits(chosen: list[int], at: np.ndarray) -> np.ndarray:
        return fit(prior, Labelled.of(rows[chosen], pool_y[chosen])).scores(at)[:, 0]

    for _ in range(REPEATS):
        offered = rng.permutation(len(pool_y))[: int(0.7 * len(pool_y))]
        least_sure = [offered[0]]
        while len(least_sure) < BUDGET:
            left = np.setdiff1d(offered, least_sure)
            least_sure.append(left[np.abs(logits(least_sure, rows[left])).argmin()])
        picks = {
            "suggest": offered[suggest(prior, take(pool, offered), n=BUDGET)],
            "random": offered[:BUDGET],
            "uncertainty": least_sure,
        }
        for name, chosen in picks.items():
            loss = metrics(logits(chosen, test_rows)[None], test_y[None])[0]
            yield {"choice": name, "log_loss": loss, "positive": pool_y[chosen].any()}


def on_text(corpus: str) -> Iterator[dict]:
    for old, targets in folds(corpus, 0):
        prior = Blocks().learn(old, np.random.default_rng(0), None)
        for it in targets:
            data = corpus if it.variant == "balanced" else f"rare {corpus}"
            for line in compare(prior, it.pool, it.pool_y, it.test, it.test_y):
                yield line | {"data": data, "task": it.name}


def on_table(name: str) -> Iterator[dict]:
    tasks, rng = gather_tasks(*table(name)), np.random.default_rng(0)
    for held_out in np.array_split(rng.permutation(len(tasks)), 5):
        prior = EmpiricalBayes().learn(
            tasks.subset(np.setdiff1d(range(len(tasks)), held_out)), rng, None
        )
        for task in held_out:
            X, y = tasks.task(task)
            pool, test = np.array_split(rng.permutation(len(y)), 2)
            for line in compare(prior, take(X, pool), y[pool], take(X, test), y[test]):
                yield line | {"data": name, "task": task}


def choices() -> None:
    cases = (on_text, "newsgroups"), (on_text, "dmoz"), (on_table, "landmine")
    parts = Parallel(2)(
        delayed(lambda score, name: pd.DataFrame(score(name)))(*case) for case in cases
    )
    scores = pd.concat(parts)
    by_task = scores.pivot_table("log_loss", ["data", "task"], "choice", sort=False)
    gaps = (by_task["suggest"] - by_task["random"]).groupby("data")
    margin = (gaps.sem() * stats.t.ppf(0.975, gaps.count() - 1)).rename("± on suggest - random")
    found = 100 * scores.pivot_table("positive", "data", "choice")[["suggest", "random"]]
    publish(
        "suggest",
        by_task.groupby("data")
        .mean()
        .join([margin, found.add_prefix("% with a positive: ")])
        .reset_index(),
    )
