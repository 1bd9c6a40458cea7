"""What a user could do without a learned prior. Each baseline is run at many settings."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.evaluation.episodes import Trial
from hbprior.families.family import Family
from hbprior.features.kinds import TABLE, TEXT
from hbprior.features.table_layout import plain_layout
from hbprior.inference.labelled import Labelled
from hbprior.inference.objective import Problem
from hbprior.inference.separate_tasks import fit_many
from hbprior.inference.single import posterior_under
from hbprior.latent.distributions import Gaussian
from hbprior.latent.prior import Prior
from hbprior.latent.rows import take
from hbprior.learning.empirical_bayes.boosting import boost, could_gain
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals, deal_folds
from hbprior.matrices import Matrix, squared_lengths, squeezed

ALONE, POOLED, SHRUNK = "alone", "pooled", "shrunk"
LINEAR, TREES = "pooled + intercept", "trees + intercept"

# Prior variances of a typical row's score, and of the intercept.
_GRIDS = {
    TABLE: ((0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30), (0.1, 1, 10)),
    TEXT: ((1, 10, 100, 1000), (1,)),
}
_INTERCEPTS = 0.01, 0.1, 0.3, 1, 3, 10
_POOLED_VARIANCE = 10
_TREE_FOLDS = 3


def baseline_logits(
    tasks: Tasks, learned: Prior, old: np.ndarray, trials: Sequence[Trial], sizes: Sequence[int]
) -> Iterator[tuple[str, int, list[np.ndarray]]]:
    """For each baseline and setting, each trial's test scores as `prior_logits` gives them.

    From the `learned` prior they take only its encoding, and its noise or overdispersion.
    """
    old_rows = np.concatenate([tasks.members[task] for task in old])
    seen = np.concatenate([*(tasks.members[trial.task][trial.pool] for trial in trials), old_rows])
    features = tasks.kind.usual_features(tasks.X, take(tasks.X, seen), learned.layout)
    layout = plain_layout(features.shape[1])
    family = learned.family.as_compared(tasks.y[old_rows]).without_robust_weights()
    y, weight, n_scores = tasks.y, tasks.weight, family.n_scores
    _, centre, unit = family.start(y[old_rows], tasks.offsets[old_rows], weight[old_rows])
    rows = unit * layout.encode(features)
    start = np.outer(tasks.offsets + centre, np.ones(n_scores))
    held_out = [tasks.members[trial.task] for trial in trials]
    labelled = [
        members[train[:size]]
        for members, trial in zip(held_out, trials, strict=True)
        for train, size in product(trial.train, sizes)
    ]

    def tested(design: Matrix, offset: np.ndarray, variances: np.ndarray) -> list[np.ndarray]:
        """Of a fit on each episode's labels, under independent Gaussians about `offset`."""
        prior = Gaussian.diagonal(np.tile(variances, n_scores))
        problem = Problem(design, squeezed(offset), y, weight)
        weights = fit_many(prior, problem, labelled, family)[0]
        results = []
        for members, trial, task_weights in zip(
            held_out, trials, np.split(weights, len(trials)), strict=True
        ):
            every = design[members] @ task_weights.reshape(-1, design.shape[1]).T
            every = every.reshape(len(members), len(trial.train), len(sizes), n_scores)
            every = np.moveaxis(every, 0, 2) + offset[members]
            of_test_rows = np.take_along_axis(every, trial.test[:, None, :, None], axis=2)
            results.append(squeezed(of_test_rows))
        return results

    spreads, intercepts = _GRIDS[tasks.kind]
    typical_length = max(squared_lengths(features[old_rows]).mean(), 1e-6)
    slopes = np.array(spreads) / typical_length
    for setting, variances in enumerate(product(slopes, intercepts)):
        yield ALONE, setting, tested(rows, start, layout.filled(*variances))
    if not tasks.schema.shared:
        return
    weak = Gaussian.diagonal(
        np.tile(layout.filled(_POOLED_VARIANCE / typical_length, 100), n_scores)
    )
    known = Labelled(rows[old_rows], y[old_rows], weight[old_rows])
    pooled_fit = posterior_under(weak, known, family, offset=squeezed(start)[old_rows])
    pooled = start + rows @ pooled_fit.mode[0]
    ones = np.full((len(y), 1), unit)
    yield POOLED, 0, tested(ones, pooled, np.zeros(1))
    for setting, variance in enumerate(slopes):  # Chelba and Acero (2004)
        yield SHRUNK, setting, tested(rows, pooled, np.full(layout.width, variance))
    models = {LINEAR: pooled}
    if isinstance(features, np.ndarray):
        models[TREES] = _tree_scores(tasks, family, features, start, old)
    for (name, scores), (setting, variance) in product(models.items(), enumerate(_INTERCEPTS)):
        yield name, setting, tested(ones, scores, np.full(1, variance))


def _tree_scores(
    tasks: Tasks, family: Family, features: np.ndarray, start: np.ndarray, old: np.ndarray
) -> np.ndarray:
    """Of trees boosted on all the old rows, for as many rounds as held-out old tasks favour."""
    rng, known = np.random.default_rng(0), tasks.subset(old)
    old_rows = np.concatenate([tasks.members[task] for task in old])
    folds = deal_folds(np.bincount(known.index), rng)[known.index] % _TREE_FOLDS
    labels = family, known.y, known.weight
    residuals = WorkingResiduals(*labels, start[old_rows], known.index, folds).centred()
    level, inputs = residuals.scores[0] - start[old_rows[0]], features[old_rows]
    forests = boost(inputs, residuals, rng)[0] if could_gain(inputs, residuals, rng) else []
    from_trees = sum(forest.scores(features, len(level)) / len(forests) for forest in forests)
    return start + level + from_trees
