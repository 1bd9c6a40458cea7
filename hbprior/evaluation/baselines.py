"""What a user could do without a learned prior. Each baseline is run at many settings."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy import sparse

from hbprior.data.encoding import with_intercept
from hbprior.data.tasks import Tasks
from hbprior.estimators.prior import Prior
from hbprior.evaluation.episodes import Trial
from hbprior.model.covariance import Matrix, squared_lengths
from hbprior.model.distributions import Gaussian
from hbprior.solve import posterior
from hbprior.solve.batch import fit_many
from hbprior.terms.inputs import is_text, take
from hbprior.terms.text.vocabulary import words_in

ALONE, POOLED, SHRUNK = "alone", "pooled", "shrunk"

# Prior variances of a typical row's logit, and of the intercept.
_TABLE_GRID = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30), (0.1, 1, 10)
_TEXT_GRID = (1, 10, 100, 1000), (1,)
_POOLED_VARIANCE = 10


def baseline_rows(tasks: Tasks, old: np.ndarray, trials: Sequence[Trial], prior: Prior) -> Matrix:
    """Every row, encoded without the test rows' help: as the prior does, or by TF-IDF."""
    if not is_text(tasks.X):
        return prior.encoding.encode(tasks.X)

    from sklearn.feature_extraction.text import TfidfVectorizer

    seen = [tasks.members[trial.task][trial.pool] for trial in trials]
    seen += [tasks.members[task] for task in old]
    vectoriser = TfidfVectorizer(analyzer=words_in, sublinear_tf=True)
    vectoriser.fit(take(tasks.X, np.concatenate(seen)))
    return with_intercept(sparse.csr_array(vectoriser.transform(tasks.X)))


def baseline_logits(
    tasks: Tasks, rows: Matrix, old: np.ndarray, trials: Sequence[Trial], sizes: Sequence[int]
) -> Iterator[tuple[str, int, list[np.ndarray]]]:
    """For each baseline and setting, each trial's test logits as (episodes, sizes, rows)."""
    width, old_rows = rows.shape[1], np.concatenate([tasks.members[task] for task in old])
    typical_length = max(squared_lengths(rows[old_rows]).mean() - 1, 1e-6)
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

    spreads, intercepts = _TEXT_GRID if is_text(tasks.X) else _TABLE_GRID
    slopes = np.array(spreads) / typical_length
    priors = {ALONE: [Gaussian.isotropic(width, *each) for each in product(slopes, intercepts)]}
    if tasks.schema.shared:
        weak = Gaussian.isotropic(width, _POOLED_VARIANCE / typical_length, 100)
        pooled = posterior.fit(weak, rows[old_rows], tasks.y[old_rows], np.ones(len(old_rows)))
        centre = pooled.mode[:, 0]
        yield POOLED, 0, test_logits(np.broadcast_to(centre, (len(labelled), width)))
        # Chelba and Acero (2004): one variance about the pooled weights.
        priors[SHRUNK] = [Gaussian.diagonal(np.full(width, each), centre) for each in slopes]
    for name, settings in priors.items():
        for setting, prior in enumerate(settings):
            yield name, setting, test_logits(fit_many(prior, rows, tasks.y, labelled)[0])
