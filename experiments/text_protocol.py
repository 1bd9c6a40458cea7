"""Episodes on held-out text tasks, and the peers that run on them."""

import warnings
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.semi_supervised import LabelSpreading

from experiments.common import logistic_regression, paired, sentence_vectors, topics
from hbprior.data.gathering import gather_tasks
from hbprior.data.tasks import Tasks, draw_labels
from hbprior.evaluation.metrics import metrics
from hbprior.inference.labelled import Labelled
from hbprior.inference.single import fit
from hbprior.latent.prior import Prior
from hbprior.matrices import Matrix
from hbprior.text.reader import Encoders, Text

DRAWS = 10
STRENGTHS = (1, 10, 100, 1000)
SPREADING = [
    *({"gamma": gamma, "alpha": alpha} for gamma, alpha in product((5, 10, 20, 40), (0.2, 0.9))),
    *(
        {"kernel": "knn", "n_neighbors": k, "alpha": alpha}
        for k, alpha in product((10, 25), (0.8, 0.99))
    ),
]


class Target(NamedTuple):
    """One held-out task. `train` holds, for each label count, draws of positions in the pool."""

    name: str
    variant: str
    pool: pd.Series
    pool_y: np.ndarray
    test: pd.Series
    test_y: np.ndarray
    train: dict[int, list[np.ndarray]]

    def scored(self, model: str, size: int, logits: list[np.ndarray], setting: int = 0) -> dict:
        log_loss, error, _ = metrics(np.array(logits), np.tile(self.test_y, (len(logits), 1)))
        cell = {"task": self.name, "variant": self.variant, "labels": size}
        return cell | {"model": model, "setting": setting, "log_loss": log_loss, "error": error}


def folds(corpus: str, seed: int) -> Iterator[tuple[Tasks, list[Target]]]:
    """Two folds of five pairs of topics, or of eight sentiment tasks. The rest are old tasks."""
    rows = topics(corpus) if corpus == "reviews" else paired(topics(corpus), seed)
    tasks, rng = (
        gather_tasks(rows["text"], rows["label"], rows["task"]),
        np.random.default_rng(seed),
    )
    for held_out in np.split(rng.permutation(len(tasks))[: 16 if corpus == "reviews" else 10], 2):
        targets = [
            target
            for task in held_out
            for target in variants(tasks.names[task], *tasks.task(task), rng)
        ]
        yield tasks.subset(np.setdiff1d(range(len(tasks)), held_out)), targets


def variants(name: str, X: pd.Series, y: np.ndarray, rng: np.random.Generator) -> Iterator[Target]:
    halves = np.array_split(rng.permutation(len(y)), 2)

    def thinned(rows: np.ndarray) -> np.ndarray:
        no, yes = rows[y[rows] == 0], rows[y[rows] == 1]
        return np.append(no, yes[: round(len(no) / 9)])

    for variant, (pool, test), share, sizes in (
        ("balanced", halves, 0.5, (2, 10, 50)),
        ("rare", map(thinned, halves), 0.1, (10, 50)),
    ):
        train = {
            size: [draw_labels(y[pool], size, rng, share) for _ in range(DRAWS)] for size in sizes
        }
        yield Target(name, variant, X.iloc[pool], y[pool], X.iloc[test], y[test], train)


def with_prior(model: str, prior: Prior, target: Target) -> list[dict]:
    prior = prior.adapt(target.pool)
    pool, test = prior.layout.encode(target.pool), prior.layout.encode(target.test)
    return [
        target.scored(
            model, size, [_logits(prior, pool[each], target.pool_y[each], test) for each in draws]
        )
        for size, draws in target.train.items()
    ]


def with_small_pool(model: str, prior: Prior, target: Target, unlabelled: int) -> list[dict]:
    """The prior sees only the labelled documents and `unlabelled` others."""
    pool, test = prior.layout.reader.read(target.pool), prior.layout.reader.read(target.test)
    rng, scores = np.random.default_rng(0), []
    for size, draws in target.train.items():
        logits = []
        for train in draws:
            others = rng.permutation(np.setdiff1d(range(len(target.pool)), train))[:unlabelled]
            adapted = prior.adapt(target.pool.iloc[[*train, *others]])
            rows = adapted.layout.encode_read
            logits.append(
                _logits(adapted, rows(pool.take(train)), target.pool_y[train], rows(test))
            )
        scores.append(target.scored(model, size, logits))
    return scores


def _logits(prior: Prior, rows: Matrix, y: np.ndarray, test: Matrix) -> np.ndarray:
    return fit(prior, Labelled.of(rows, y)).scores(test)[:, 0]


def with_peers(target: Target) -> list[dict]:
    tfidf = TfidfVectorizer(sublinear_tf=True, stop_words="english").fit(target.pool)
    views = {
        "TF-IDF": tfidf.transform,
        "static vectors": lambda texts: Text(encoders=Encoders.named(None)).read(texts).vectors[0],
        "MiniLM": sentence_vectors,
    }
    scores = []
    for model, view in views.items():
        pool, test = view(target.pool), view(target.test)
        for (size, draws), (setting, strength) in product(
            target.train.items(), enumerate(STRENGTHS)
        ):
            fits = (
                logistic_regression(strength).fit(pool[each], target.pool_y[each]) for each in draws
            )
            scores.append(
                target.scored(model, size, [it.decision_function(test) for it in fits], setting)
            )
    for (size, draws), (setting, options) in product(target.train.items(), enumerate(SPREADING)):
        logits = [_spread(pool, target.pool_y, each, test, options) for each in draws]
        scores.append(target.scored("label spreading", size, logits, setting))
    return scores


def _spread(
    pool: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, options: dict
) -> np.ndarray:
    known = np.where(np.isin(range(len(y)), train), y, -1)
    with warnings.catch_warnings(action="ignore"):  # a part of the graph may have no label
        p = LabelSpreading(**options).fit(pool, known).predict_proba(test)[:, 1]
    return special.logit(np.nan_to_num(p, nan=y[train].mean()).clip(0.002, 0.998))


def with_pooling(old: Tasks, targets: list[Target]) -> list[dict]:
    tfidf, scores = TfidfVectorizer(sublinear_tf=True).fit(old.X), []
    for setting, strength in enumerate((1, 3, 10, 30)):
        pooled = logistic_regression(strength).fit(tfidf.transform(old.X), old.y)
        for target in targets:
            logits = pooled.decision_function(tfidf.transform(target.test))
            scores += [target.scored("pooled", size, [logits], setting) for size in target.train]
    return scores


def at_best_settings(scores: pd.DataFrame) -> pd.DataFrame:
    """A line for each metric. Every peer gets, in hindsight, its best setting for each cell."""
    cell = ["corpus", "variant", "labels", "model", "metric"]
    long = scores.melt([*cell[:-1], "task", "setting"], ["error", "log_loss"], var_name="metric")
    means = long.groupby([*cell, "setting"], as_index=False)["value"].mean()
    return long.merge(means.loc[means.groupby(cell)["value"].idxmin()].drop(columns="value"))
