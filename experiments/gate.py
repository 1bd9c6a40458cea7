"""Learn the generic prior's gate from rehearsals on every kind of label, and write it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import minimize

from experiments.common import MINILM, minilm, remembered, sentence_vectors
from experiments.label_kinds import ANY, OTHER, PAIR, RARE_PAIR, Task, all_tasks
from hbprior import generic_prior
from hbprior.data.tasks import draw_labels
from hbprior.families.classes import family_of
from hbprior.inference.fitted import NO_HINTS, Hints
from hbprior.inference.hinted import fit_with_hints
from hbprior.inference.labelled import Labelled
from hbprior.inference.runtime import one_off
from hbprior.latent.prior import Prior
from hbprior.learning.text.gate import FEATURES, Gate, gated
from hbprior.text.vocabulary import ENGLISH, Bag

INPUTS = OFFLINE, ENCODER, EMBEDDINGS = "offline", "with MiniLM", "MiniLM's embeddings"
_DRAWS = {OFFLINE: 9, ENCODER: 3, EMBEDDINGS: 3}
_WEIGHTS = {
    PAIR: 0.5,
    RARE_PAIR: 1.5,
    "coins": 0.4,
    "described": 0.5,
    "noisy": 0.2,
    "one word": 0.2,
    "small pool": 0.3,
}
_TEST_ROWS = 150
_SHORT = 120  # characters
_RIDGE = 1.5e-3
_BEHIND = 4  # the extra penalty on a cell that is worse than the base rate
_NEGLIGIBLE_LOSS = 0.02
# It is for corpora unlike these, so it comes after the learning, which would undo it.
_HEDGE = 50.0
_FOLDS = (
    ("sms", "tweets", "banking77"),
    ("questions", "screening", "newsgroups"),
    ("chinese", "reviews"),
    ("assistant", "dmoz"),
)


class Rehearsal(NamedTuple):
    """A fit to a few labels. `scores` is (hypotheses, scores, test rows), uncalibrated."""

    corpus: str
    cell: str
    kind: str
    base_rate_loss: float
    features: np.ndarray
    level: np.ndarray
    base_rate: np.ndarray
    scores: np.ndarray
    y: np.ndarray


def prior_and_rows(task: Task, given: str) -> tuple[Prior, pd.Series | np.ndarray]:
    if given == EMBEDDINGS:
        return generic_prior(), sentence_vectors(task.text)
    if given == ENCODER:
        minilm()  # so that it remembers these documents
    return generic_prior(MINILM if given == ENCODER else None), task.text


def with_gate(prior: Prior, gate: Gate) -> Prior:
    return replace(prior, belief=replace(prior.belief, gate=gate))


def _relabelled(task: Task, rng: np.random.Generator) -> Iterator[Task]:
    """Few real labels say nothing or little, so the pools also get simulated ones."""
    yield task
    if task.kind in (ANY, OTHER):
        n_classes, size = len(task.classes), len(task.y)
        rare = rng.choice([0.5, 0.5, 0.25, 0.08, 0.03])
        shares = [1 - rare, rare] if n_classes == 2 or rng.random() < 0.5 else [0.25] * 4
        yield task._replace(kind="coins", y=rng.choice(len(shares), size, p=shares), classes=shares)
        y = (rng.permutation(n_classes) < n_classes // 2)[task.y]
        noisy = np.where(rng.random(size) < 0.4, rng.permutation(y), y)
        noisy &= rng.random(size) < rng.choice([1, 1, 0.2])
        yield task._replace(kind="noisy", y=noisy.astype(int), classes=[0, 1])
    if task.kind != RARE_PAIR:
        yield from _by_one_word(task, rng)


def _by_one_word(task: Task, rng: np.random.Generator) -> Iterator[Task]:
    """A simulated label that says whether a document has some common word, but for a few slips."""
    presence, words = Bag.of(task.text, ENGLISH.words_in)
    shares = presence.mean(axis=0)
    common = np.flatnonzero((shares > 0.15) & (shares < 0.7) & ~ENGLISH.is_stop(words))
    if len(common) and _is_short(task):
        has_word = presence[:, [rng.choice(common)]].toarray()[:, 0] > 0
        y = has_word ^ (rng.random(len(has_word)) < 0.05)
        yield task._replace(kind="one word", y=y.astype(int), classes=[0, 1])


def _is_short(task: Task) -> bool:
    return task.text.str.len().mean() < _SHORT


def _draws(task: Task, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """With some drawn the other way, so that the way of drawing gives no kind of label away."""
    yield from task.draws(count, rng)
    y = task.y[task.pool]
    for _ in range(-(-count // 2)):
        if task.kind == PAIR:
            yield from (rng.permutation(len(y))[:size] for size in (4, 10))
        elif len(task.classes) > 2:
            order = rng.permutation(len(y))
            rank = pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy()
            yield from (order[rank < size] for size in (1, 2))
        elif 0.2 < y.mean() < 0.8:
            yield from (draw_labels(y, size, rng, 0.5) for size in (2, 4))


def _rehearsal(
    task: Task, prior: Prior, labelled: Labelled, test: object, hints: Hints = NO_HINTS
) -> Rehearsal:
    with one_off():
        fitted = fit_with_hints(prior, labelled, family_of(len(task.classes)), hints)
    y, counts = task.y[_test_rows(task)], fitted.counts
    return Rehearsal(
        task.corpus,
        f"{task.name}, {task.kind}, {len(labelled.y)}",
        task.kind,
        -np.log((counts + 1) / (counts + 1).sum())[y].mean(),
        *prior.belief.gate.inputs(prior.layout, fitted.seen),
        np.array([(test @ each.mode[0]).T for each in fitted.posteriors], dtype=np.float32),
        y,
    )


def _test_rows(task: Task) -> np.ndarray:
    return np.resize(task.test, _TEST_ROWS)


@remembered
def _rehearse(number: int, given: str) -> list[Rehearsal]:
    real, rng = all_tasks()[number], np.random.default_rng([number, INPUTS.index(given)])
    unadapted, X = prior_and_rows(real, given)
    # The weight of descriptions depends on the gate, which must not be an earlier one.
    unadapted = with_gate(
        unadapted, Gate(np.zeros((len(FEATURES), 3, 4)), np.zeros((2, len(FEATURES))))
    )
    prior, found = unadapted.adapt(X[real.pool]), []
    pool, test = prior.layout.encode(X[real.pool]), prior.layout.encode(X[_test_rows(real)])
    for task in _relabelled(real, rng):
        for rows in _draws(task, _DRAWS[given] // (1 if task is real else 3), rng):
            found.append(_rehearsal(task, prior, Labelled.of(pool[rows], task.y[rows]), test))
    if real.names:
        names = sentence_vectors(real.names) if given == EMBEDDINGS else pd.Series(real.names)
        hints, task = Hints(names, np.ones(len(names), bool)), real._replace(kind="described")
        for rows in (rng.choice(real.pool, size, replace=False) for size in (0, 4, 20)):
            labelled = Labelled.of(pool[rows], real.y[rows])
            found.append(_rehearsal(task, prior, labelled, test, hints))
    for rows in real.draws(1, rng):
        small = unadapted.adapt(
            X[np.append(rows, rng.choice(real.pool, rng.choice([0, 0, 20, 80])))]
        )
        labelled = Labelled.of(small.layout.encode(X[rows]), real.y[rows])
        test = small.layout.encode(X[_test_rows(real)])
        found.append(_rehearsal(real._replace(kind="small pool"), small, labelled, test))
    return found


def rehearsals(inputs: Sequence[str] = INPUTS) -> list[Rehearsal]:
    """MiniLM reads only the tasks with short documents, since it is slow on long ones."""
    chosen = [
        (number, given)
        for number, task in enumerate(all_tasks())
        for given in inputs
        if given == OFFLINE or _is_short(task)
    ]
    for task in (all_tasks()[number] for number, given in chosen if given != OFFLINE):
        sentence_vectors([*task.text, *task.names])  # once, before the workers want them
    parts = Parallel(-1)(delayed(_rehearse)(*job) for job in chosen)
    return [rehearsal for part in parts for rehearsal in part]


def _log_losses(weights: jax.Array, stack: list[jax.Array]) -> jax.Array:
    *inputs, scores, y = stack
    shares, calibration, shift = gated(weights, *inputs)
    scores = calibration[..., None, None] * scores + shift[..., None]
    if scores.shape[2] == 1:
        p = jax.nn.sigmoid(scores[:, :, 0] * (2 * y[:, None] - 1))
    else:
        p = jnp.take_along_axis(jax.nn.softmax(scores, 2), y[:, None, None], 2)[:, :, 0]
    return -jnp.log((shares[..., None] * p).sum(axis=1) + 1e-6).mean(axis=1)


def learn_gate(given: Sequence[Rehearsal]) -> Gate:
    """It minimises the mean over cells, each a task at one size, of the log of their log loss."""
    table = pd.DataFrame(given).assign(width=[len(it.level) for it in given]).sort_values("width")
    learned_on = np.quantile([*table["features"]], [0.002, 0.998], axis=0)
    table["features"] = [*(found := np.clip([*table["features"]], *learned_on))]
    stacks = [
        [
            jnp.array(np.stack(part[name]))
            for name in ("features", "level", "base_rate", "scores", "y")
        ]
        for _, part in table.groupby("width")
    ]
    # The penalty treats the features alike once they are standardised.
    standardise = np.diag(1 / np.where((spread := found.std(axis=0)) > 0, spread, 1))
    standardise[0, 1:] = -found[:, 1:].mean(axis=0) * np.diag(standardise)[1:]
    cell, shape = pd.factorize(table["cell"])[0], (len(FEATURES), 3, len(given[0].scores))

    def by_cell(values: object) -> jax.Array:
        return jax.ops.segment_sum(jnp.array(values), cell, cell.max() + 1) / np.bincount(cell)

    log_base = jnp.log(by_cell(table["base_rate_loss"]) + _NEGLIGIBLE_LOSS)
    weight = by_cell(table["kind"].map(_WEIGHTS).fillna(1) * np.where(table["width"] > 1, 1.5, 1))

    @jax.jit
    @jax.value_and_grad
    def objective(point: jax.Array, stacks: list[list[jax.Array]]) -> jax.Array:
        weights = jnp.tensordot(standardise, point.reshape(shape), 1)
        losses = jnp.concatenate([_log_losses(weights, each) for each in stacks])
        ratios = jnp.log(by_cell(losses) + _NEGLIGIBLE_LOSS) - log_base
        ratios += _BEHIND * jax.nn.softplus(50 * ratios) / 50
        return jnp.average(ratios, weights=weight) + _RIDGE * (point.reshape(shape)[1:] ** 2).sum()

    def as_scipy_wants(point: np.ndarray) -> list[np.ndarray]:
        return [np.asarray(each, dtype=float) for each in objective(point, stacks)]

    start, options = np.zeros(np.prod(shape)), {"maxiter": 100}
    best = minimize(as_scipy_wants, start, jac=True, method="L-BFGS-B", options=options).x
    return Gate(np.tensordot(standardise, best.reshape(shape), 1), learned_on, hedge=_HEDGE)


@remembered
def held_out_gates() -> dict[str, Gate]:
    """For each corpus, a gate that was learned without it, and without an encoder."""
    offline, gates = rehearsals([OFFLINE]), {}
    for fold in _FOLDS:
        others = [rehearsal for rehearsal in offline if rehearsal.corpus not in fold]
        gates |= dict.fromkeys(fold, learn_gate(others))
    return gates


def shipped() -> None:
    """From all the corpora."""
    gate, tasks = learn_gate(rehearsals()), all_tasks()
    learned = {"n_tasks": len(tasks), "n_rows": sum(len(task.y) for task in tasks)}
    learned |= {"hedge": gate.hedge}
    learned |= {"weights": dict(zip(gate.features, gate.weights.round(3).tolist(), strict=True))}
    learned |= {"learned_on": gate.learned_on.round(3).tolist()}
    lines = json.dumps(learned).replace("]], ", "]],\n  ")
    files("hbprior.learning.generic").joinpath("gate.json").write_text(lines + "\n")


if __name__ == "__main__":
    shipped()
