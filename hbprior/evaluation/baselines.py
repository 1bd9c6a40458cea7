"""What a user could do without a learned prior. Each baseline is run at many settings."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.evaluation.episodes import Trial
from hbprior.model.distributions import Gaussian
from hbprior.model.fitted import Labelled
from hbprior.model.layout import Layout
from hbprior.model.matrices import squared_lengths
from hbprior.model.rows import take
from hbprior.solve.batch import fit_many
from hbprior.solve.single import posterior_under
from hbprior.terms.kinds import TABLE, TEXT
from hbprior.terms.table_layout import plain_layout

ALONE, POOLED, SHRUNK = "alone", "pooled", "shrunk"

# Prior variances of a typical row's logit, and of the intercept.
_GRIDS = {
    TABLE: ((0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30), (0.1, 1, 10)),
    TEXT: ((1, 10, 100, 1000), (1,)),
}
_POOLED_VARIANCE = 10


def baseline_logits(
    tasks: Tasks, learned: Layout, old: np.ndarray, trials: Sequence[Trial], sizes: Sequence[int]
) -> Iterator[tuple[str, int, list[np.ndarray]]]:
    """For each baseline and setting, each trial's test logits as (episodes, sizes, rows)."""
    old_rows = np.concatenate([tasks.members[task] for task in old])
    seen = np.concatenate([*(tasks.members[trial.task][trial.pool] for trial in trials), old_rows])
    features = tasks.kind.usual_features(tasks.X, take(tasks.X, seen), learned)
    layout = plain_layout(features.shape[1])
    rows, width = layout.encode(features), layout.width
    typical_length = max(squared_lengths(features[old_rows]).mean(), 1e-6)
    held_out = [tasks.members[trial.task] for trial in trials]
    labelled = [
        members[train[:size]]
        for members, trial in zip(held_out, trials, strict=True)
        for train, size in product(trial.train, sizes)
    ]
    task_rows = [rows[members] for members in held_out]

    def test_logits(weights: np.ndarray) -> list[np.ndarray]:
        logits = []
        for own_rows, trial, own in zip(
            task_rows, trials, np.split(weights, len(trials)), strict=True
        ):
            every = (own_rows @ own.T).T.reshape(len(trial.train), len(sizes), -1)
            logits.append(np.take_along_axis(every, trial.test[:, None], axis=2))
        return logits

    spreads, intercepts = _GRIDS[tasks.kind]
    slopes = np.array(spreads) / typical_length
    priors = {
        ALONE: [Gaussian.diagonal(layout.filled(*each)) for each in product(slopes, intercepts)]
    }
    if tasks.schema.shared:
        weak = Gaussian.diagonal(layout.filled(_POOLED_VARIANCE / typical_length, 100))
        pooled = posterior_under(weak, Labelled.of(rows[old_rows], tasks.y[old_rows]))
        centre = pooled.mode[:, 0]
        yield POOLED, 0, test_logits(np.broadcast_to(centre, (len(labelled), width)))
        # Chelba and Acero (2004): one variance about the pooled weights.
        priors[SHRUNK] = [Gaussian.diagonal(np.full(width, each), centre) for each in slopes]
    for name, settings in priors.items():
        for setting, prior in enumerate(settings):
            yield name, setting, test_logits(fit_many(prior, rows, tasks.y, labelled)[0])
