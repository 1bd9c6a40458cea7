"""Guesses and routing on the "Any label" tasks, with the generic prior as it ships."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from experiments.common import corpus, publish
from experiments.label_kinds import ANY, Task, all_tasks, task
from hbprior import HbpriorWarning, PriorClassifier, generic_prior
from hbprior.estimators.assessing import assess
from hbprior.estimators.routing import Router
from hbprior.families.classes import family_of
from hbprior.inference.fitted import Fitted, Hints
from hbprior.inference.guessed import lean_on, learn_guesses
from hbprior.inference.labelled import Labelled
from hbprior.inference.runtime import one_off
from hbprior.inference.single import fit
from hbprior.latent.prior import Prior
from hbprior.matrices import Matrix

DRAWS, SIZES, PRECISIONS = 4, (10, 30, 100), (0.8, 0.9)


def _tasks() -> list[Task]:
    return [task for task in all_tasks() if task.kind == ANY]


def _fits(each: Task) -> tuple[Prior, Matrix, list[tuple[np.ndarray, Fitted]]]:
    """The adapted prior, the test rows, and the fit to each draw of labels."""
    rng = np.random.default_rng(2)
    prior, family = generic_prior().adapt(each.text[each.pool]), family_of(len(each.classes))
    pool, test = (prior.layout.encode(each.text[it]) for it in (each.pool, each.test))
    draws = [rng.permutation(each.pool)[:size] for size in SIZES for _ in range(DRAWS)]
    with one_off():
        fits = [fit(prior, Labelled.of(pool[it], each.y[it]), family) for it in draws]
    schema = replace(prior.schema, classes=tuple(each.classes))
    fits = [replace(it, schema=schema) for it in fits]
    return prior, test, [*zip(draws, fits, strict=True)]


def _guessers(each: Task) -> Iterator[tuple[str, np.ndarray]]:
    """All simulated, but for VADER, a sentiment lexicon with rules (Hutto and Gilbert 2014)."""
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    rng, y = np.random.default_rng(1), each.y[each.pool]
    good = np.where(rng.random(len(y)) < 0.8, y, rng.permutation(y))
    yield "80% right", good
    yield "random", rng.permutation(y)
    yield "swapped", (good + 1) % len(each.classes)
    yield "biased", np.where(rng.random(len(y)) < 0.25, np.bincount(y).argmin(), y)
    if each.corpus == "reviews":
        scores = map(SentimentIntensityAnalyzer().polarity_scores, each.text[each.pool])
        yield "VADER", np.array([it["compound"] > 0 for it in scores], dtype=int)


def _guessed(each: Task) -> Iterator[dict]:
    (prior, test, fits), y = _fits(each), each.y[each.test]
    for guesser, codes in _guessers(each):
        guesses = learn_guesses(prior, each.text[each.pool], codes, len(each.classes))
        accuracy = np.mean(codes == each.y[each.pool])
        truth = [*np.bincount(y, minlength=len(each.classes)) / len(y), accuracy]
        for rows, alone in fits:
            own = guesses.with_labels_at(rows)
            helped = replace(alone, hints=Hints(guesses=own, lean=lean_on(own, alone)))
            with_them, without = helped.expected(test), alone.expected(test)
            table = assess(helped, with_them).table[1:]
            is_inside = (table["low"] <= truth) & (truth <= table["high"])
            yield {"guesses": guesser, "task": each.name, "labels": len(rows)} | {
                "right": accuracy,
                "with": -np.log(with_them[np.arange(len(y)), y]).mean(),
                "without": -np.log(without[np.arange(len(y)), y]).mean(),
                "shares covered": is_inside[:-1].mean(),
                "accuracy covered": float(is_inside.iloc[-1]),
            }


def guesses() -> None:
    warnings.simplefilter("ignore", HbpriorWarning)
    lines = pd.DataFrame([line for each in _tasks() for line in _guessed(each)])
    cells = lines.groupby(["guesses", "labels", "task"]).mean()
    cells["ratio"] = cells["with"] / cells["without"]
    groups = cells.groupby(["guesses", "labels"])
    table = groups[["right", "shares covered", "accuracy covered"]].mean()
    table["ratio"] = groups["ratio"].agg(lambda it: np.exp(np.log(it).mean()))
    publish("guesses", table.assign(worst=groups["ratio"].max()).reset_index())


def _routed(each: Task) -> Iterator[dict]:
    (_, test, fits), y = _fits(each), each.y[each.test]
    for _, fitted in fits[-DRAWS:]:
        p = fitted.expected(test)
        is_right = p.argmax(axis=1) == y
        in_hindsight = is_right[np.argsort(-p.max(axis=1))].cumsum() / np.arange(1, len(y) + 1)
        for precision in PRECISIONS:
            is_routed = Router(fitted, precision).choose(fitted, test) >= 0
            yield {"precision": precision, "task": each.name, "accuracy": is_right.mean()} | {
                "routed": is_routed.mean(),
                "best": (np.flatnonzero(in_hindsight >= precision).max(initial=-1) + 1) / len(y),
                "reached": is_right[is_routed].mean() >= precision if is_routed.any() else np.nan,
            }


def routing() -> None:
    warnings.simplefilter("ignore", HbpriorWarning)
    runs = pd.DataFrame([line for each in _tasks() for line in _routed(each)])
    cells = runs.astype({"reached": float}).groupby(["precision", "task"]).mean()
    to_best = (cells["routed"] / cells["best"])[cells["accuracy"] > 0.8].groupby("precision")
    table = runs.groupby("precision")["reached"].agg(routing="count", reached="mean")
    publish("routing", table.join(to_best.agg(to_best="mean", worst="min")).reset_index())


def _with_two_kept_out(seed: int) -> Iterator[dict]:
    rows, rng = corpus("assistant"), np.random.default_rng(seed)
    is_new = rows["label"].isin(rng.choice(sorted(rows["label"].unique()), 2, replace=False))
    each, new = task("assistant", "assistant", ANY, rows[~is_new]), rows["text"][is_new][:300]
    y = pd.Series(each.y[each.pool], dtype=object).where(each.pool < 100)
    model = PriorClassifier(generic_prior()).fit(each.text[each.pool], y)
    for precision in PRECISIONS:
        old, held = (model.route(it, precision=precision) for it in (each.text[each.test], new))
        yield {"precision": precision, "old": pd.notna(old).mean(), "new": pd.notna(held).mean()}


def new_kinds() -> None:
    """The share routed of assistant's documents, when two scenarios were not in the pool."""
    warnings.simplefilter("ignore", HbpriorWarning)
    runs = pd.DataFrame([line for seed in range(10) for line in _with_two_kept_out(seed)])
    groups = runs.groupby("precision")
    publish("routing-new-kinds", groups.mean().assign(worst=groups["new"].max()).reset_index())
