"""The generic prior on labels of every kind, with each corpus left out of its learning."""

import json
import warnings
from collections.abc import Iterator
from importlib.resources import files

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.feature_extraction.text import TfidfVectorizer

from experiments.common import (
    corpus,
    logistic_regression,
    publish,
    remembered,
    sentence_vectors,
)
from experiments.gate import (
    OFFLINE,
    held_out_gates,
    with_gate,
)
from experiments.label_kinds import (
    ACROSS,
    ANY,
    PAIR,
    RARE_PAIR,
    Task,
    all_tasks,
    some_classes,
    task,
)
from experiments.paths import RESULTS
from hbprior import PriorClassifier, generic_prior
from hbprior.families.classes import family_of
from hbprior.inference.labelled import Labelled
from hbprior.inference.runtime import one_off
from hbprior.inference.single import fit
from hbprior.latent.prior import Prior
from hbprior.learning.text.belief import BlockVariances
from hbprior.learning.text.gate import Gate
from hbprior.text.vocabulary import ENGLISH

DRAWS = 12
STRENGTHS = 0.3, 1, 3, 10, 30, 100, 1000
BASE, TOPICS_ONLY = "base rate", "clusters alone"


def _scored(each: Task, model: str, rows: np.ndarray, p: np.ndarray, setting: float = 0) -> dict:
    y, cell = each.y[each.test], {"kind": each.kind, "task": each.name, "labels": len(rows)}
    losses = {
        "log_loss": -np.log(p[np.arange(len(y)), y]).mean(),
        "error": np.mean(p.argmax(1) != y),
    }
    return cell | {"model": model, "setting": setting} | losses


def _under(prior: Prior, each: Task, model: str) -> Iterator[dict]:
    pool, test = (prior.layout.encode(each.text[rows]) for rows in (each.pool, each.test))
    for rows in each.draws(DRAWS, seed=1):
        labelled = Labelled.of(pool[rows], each.y[rows])
        with one_off():
            fitted = fit(prior, labelled, family_of(len(each.classes)))
        yield _scored(each, model, rows, fitted.expected(test))


def _ours(each: Task, gate: Gate) -> list[dict]:
    with warnings.catch_warnings(action="ignore"):
        prior = with_gate(generic_prior(), gate).adapt(each.text[each.pool])
    return [*_under(prior, each, OFFLINE), *_under(_topics_only(prior), each, TOPICS_ONLY)]


def _topics_only(prior: Prior) -> Prior:
    """The first hypothesis as a prior of its own, as it was learned on pairs of topics."""
    learned = json.loads(files("hbprior.learning.generic").joinpath("clusters.json").read_bytes())
    log_psi = np.array([learned["log_psi"][name] for name in prior.layout.block_names])
    calibration, seen = (np.array(learned[name]) for name in ("log_calibration", "context_range"))
    belief = BlockVariances.single(log_psi, calibration, 0.0, seen)
    return Prior(prior.layout, prior.family, belief, prior.schema, prior.origin)


def _regressions(each: Task, model: str, X: object) -> Iterator[dict]:
    """A class with no label keeps its share of the base rate, so that the loss is finite."""
    for rows in each.draws(DRAWS, seed=1):
        counts = np.bincount(each.y[rows], minlength=len(each.classes))
        base = np.tile((counts + 1) / (counts + 1).sum(), (len(each.test), 1))
        yield _scored(each, BASE, rows, base)
        for strength in STRENGTHS:
            p, seen = base.copy(), counts > 0
            if seen.sum() > 1:
                fitted = logistic_regression(strength).fit(X[rows], each.y[rows])
                p[:, seen] = fitted.predict_proba(X[each.test]) * base[0, seen].sum()
            yield _scored(each, model, rows, p, strength)


@remembered
def _peer(number: int, model: str) -> list[dict]:
    task = all_tasks()[number]
    if model == "MiniLM":
        X = sentence_vectors(task.text)
    else:
        tfidf = TfidfVectorizer(analyzer=ENGLISH.words_in, sublinear_tf=True)
        X = tfidf.fit(task.text[task.pool]).transform(task.text)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of many classes
        return [*_regressions(task, model, X)]


def _judged() -> dict[int, Task]:
    return {k: task for k, task in enumerate(all_tasks()) if task.kind in (ANY, ACROSS)}


def minilm_peer() -> None:
    """It is slow, and owes nothing to hbprior, so `any_label` reads what this last wrote."""
    cells = _cells([line for number in _judged() for line in _peer(number, "MiniLM")])
    publish("any-label-minilm", cells["MiniLM"].reset_index())


def _cells(scores: list[dict], metric: str = "log_loss") -> pd.DataFrame:
    """A column for each model. Every peer gets, in hindsight, its best setting for each cell."""
    cell = ["kind", "task", "labels", "model"]
    means = pd.DataFrame(scores).groupby([*cell, "setting"])[metric].mean()
    return means.groupby(cell).min().unstack()


def _geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def any_label() -> None:
    gates = held_out_gates()
    jobs = [delayed(_ours)(task, gates[task.corpus]) for task in _judged().values()]
    parts = Parallel(-1)([*jobs, *(delayed(_peer)(number, "TF-IDF") for number in _judged())])
    cells = _cells([line for part in parts for line in part])
    cells = cells.join(pd.read_csv(RESULTS / "any-label-minilm.csv", index_col=cells.index.names))
    publish("any-label", cells.reset_index())
    best, base = cells.loc[ANY, [BASE, "TF-IDF", "MiniLM"]].min(axis=1), cells[BASE]
    lines = [
        {
            "model": model,
            "to the best peer": _geometric_mean(cells.loc[ANY, model] / best),
            "worst cell": (cells.loc[ANY, model] / best).max(),
            "worst cell to the base rate": (cells[model] / base)[ANY].max(),
            "the same across topics": (cells[model] / base)[ACROSS].max(),
        }
        for model in (TOPICS_ONLY, OFFLINE)
    ]
    publish("any-label-ratios", pd.DataFrame(lines))


def topic_pairs() -> None:
    """What the caution costs. The clusters alone were learned on newsgroups and banking77."""
    gates, pairs = held_out_gates(), [it for it in all_tasks() if it.kind in (PAIR, RARE_PAIR)]
    parts = Parallel(-1)(delayed(_ours)(it, gates[it.corpus]) for it in pairs)
    scores = pd.DataFrame([line for part in parts for line in part])
    means = scores.groupby(["kind", "labels", "model"])[["error", "log_loss"]].mean().unstack()
    ratios = means.xs(OFFLINE, axis=1, level=1) / means.xs(TOPICS_ONLY, axis=1, level=1)
    ours = means.xs(OFFLINE, axis=1, level=1).join(ratios.add_suffix(" to clusters alone"))
    publish("any-label-pairs", ours.reset_index())


def _described(each: Task, gate: Gate) -> dict:
    names, X = each.names, each.text
    prior = with_gate(generic_prior(), gate).adapt(X[each.pool])
    test, y, classes = X[each.test], each.y[each.test], range(len(names))
    vectors = [prior.layout.reader.read(texts).vectors[-1] for texts in (test, names)]
    model = PriorClassifier(prior, descriptions=dict(enumerate(names)))
    error = 1 - model.fit(X[each.pool], [None] * len(each.pool)).score(test, y)

    def log_loss(**said: object) -> float:
        draws = [rows for rows in each.draws(4, seed=1) if len(rows) == 30]
        model = PriorClassifier(prior, classes=classes, **said)
        fits = (model.fit(X[rows], each.y[rows]) for rows in draws)
        return np.mean([-it.predict_log_proba(test)[np.arange(len(y)), y].mean() for it in fits])

    without = log_loss()
    return {
        "task": each.name,
        "error": error,
        "nearest name": np.mean((vectors[0] @ vectors[1].T).argmax(axis=1) != y),
        "true at 30 labels": log_loss(descriptions=dict(enumerate(names))) / without,
        "misleading": log_loss(descriptions=dict(enumerate(np.roll(names, 1).tolist()))) / without,
    }


def descriptions() -> None:
    """From the classes' names alone. Misleading ones are each another class's name."""
    chosen = (
        "assistant",
        "tweets, emotion",
        "dmoz, five classes",
        "banking77, ten",
        "banking77, thirty",
    )
    tasks = [each for each in all_tasks() if each.name in chosen]
    tasks.append(
        task(
            "newsgroups",
            "newsgroups, four",
            ANY,
            some_classes(corpus("newsgroups"), 4).groupby("label").head(200),
        )
    )
    with warnings.catch_warnings(action="ignore"):
        table = pd.DataFrame(_described(each, held_out_gates()[each.corpus]) for each in tasks)
    publish("any-label-descriptions", table.assign(ratio=table["error"] / table["nearest name"]))
