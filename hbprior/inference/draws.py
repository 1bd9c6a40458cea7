"""Joint draws from the posterior, for any rows of any tasks.

One draw takes the effects that tasks share, μ among them, and then for each task a component, its
weights and its noise. So rows of one task move together, and doubt that tasks share does not
average out of a total. Draws come a few at a time, so that no array need hold them all.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hbprior.families.drawing import draw_labels, mean_label, predicts_the_mean, usual_noise
from hbprior.families.family import Noise, Scores, mixed
from hbprior.inference.fitted import Fitted
from hbprior.inference.joint_scores import JointScores
from hbprior.inference.many import NONE, ManyFitted
from hbprior.inference.predictive import UnderPosterior, WithRandomEffects
from hbprior.latent.blocks import Index
from hbprior.matrices import Matrix, as_dense

_VALUES_AT_ONCE = 1_000_000  # larger arrays cost more in fresh memory than they save in calls


class Part(NamedTuple):
    """Some encoded `rows`, their `positions` among all, and the fit that is right for them."""

    fit: UnderPosterior
    rows: Matrix
    positions: np.ndarray


class Draws:
    """Row i is of the task `task[i]`, and no task has rows in two of the `parts`.

    Results are (rows, columns, draws), with a column for each class or else one.
    """

    def __init__(self, parts: Sequence[Part], task: np.ndarray, joint: JointScores | None) -> None:
        self._parts = [_DrawnPart(part, task[part.positions]) for part in parts]
        self._given = parts
        self._joint, self._n_rows, fit = joint, len(task), parts[0].fit
        self.family, components = fit.family, fit.posterior.prior.components
        couplings = [gaussian.coupling for gaussian in components if gaussian.coupling is not None]
        self._n_factors = couplings[0].shape[1] if couplings else 0
        n_values = joint.n_values if joint else sum(part.n_values for part in self._parts)
        self._at_once = max(_VALUES_AT_ONCE // n_values, 1)
        self._offset, self._peak = np.empty((2, len(task), 1, 1))
        for part in self._parts:
            self._offset[part.positions, 0], self._peak[part.positions, 0] = part.offset, part.peak

    @classmethod
    def of_one_task(cls, fitted: Fitted, rows: Matrix, index: Index | None) -> "Draws":
        fit, task = fitted.at(index), np.zeros(rows.shape[0], int)
        joint = fit.joint(rows) if isinstance(fit, WithRandomEffects) else None
        return cls([Part(fit, rows, np.arange(len(task)))], task, joint)

    @classmethod
    def of_many(
        cls, many: ManyFitted, rows: Matrix, task: np.ndarray, index: Index | None
    ) -> "Draws":
        """Unknown tasks are negative, and may differ."""
        chunks = many.in_chunks(np.maximum(task, NONE), index, len(task))
        parts = [Part(fit, rows[positions], positions) for fit, positions in chunks]
        return cls(parts, task, many.joint(as_dense(rows), task, index) if index else None)

    def expected(self) -> np.ndarray | None:
        """(rows, columns): the exact mean of `means`, where the family has it."""
        if not predicts_the_mean(self.family):
            return None
        by_part = [
            fit.expected(rows).reshape(len(positions), -1) for fit, rows, positions in self._given
        ]
        order = np.argsort(np.concatenate([part.positions for part in self._given]))
        return np.concatenate(by_part)[order]

    def at_the_centre(self) -> np.ndarray:
        """(rows, columns): the mean label were each task's scores exactly as expected."""
        scores = np.empty((self._n_rows, self.family.n_scores, 1))
        for part in self._parts:
            scores[part.positions, :, 0] = part.centre
        return mean_label(self.family, Scores(scores, None, self._offset, None, self._peak))[..., 0]

    def means(self, n_draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Of the expected label, or of each class's probability."""
        for scores in self._scores(n_draws, rng):
            yield mean_label(self.family, scores)

    def labels(
        self, n_draws: int, label_parts: np.ndarray, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """`label_parts` are the given ones, such as trials. A class is a 1 in its column."""
        for scores in self._scores(n_draws, rng):
            yield draw_labels(self.family, scores, label_parts, rng)

    def _scores(self, n_draws: int, rng: np.random.Generator) -> Iterator[Scores]:
        """Their `centre` is (rows, scores, draws), and their noise (rows, 1, draws)."""
        for first in range(0, n_draws, self._at_once):
            count = min(self._at_once, n_draws - first)
            shared = _Shared(rng.random(count), rng.standard_normal((self._n_factors, count)))
            deviations = self._joint.deviations(count, rng) if self._joint else None

            scores = np.empty((self._n_rows, self.family.n_scores, count))
            noise = np.ones((self._n_rows, 1, count))
            for part in self._parts:
                chosen, rows = part.components(shared.quantile, rng), part.positions
                if deviations is None:
                    scores[rows] = part.scores(chosen, shared.factors, rng)
                else:
                    by_component = part.centres[..., None] + part.scale * deviations[:, rows]
                    scores[rows] = part.picked(chosen, by_component)
                noise[rows] = part.noise(chosen, rng)
            yield Scores(scores, None, self._offset, Noise(noise, np.inf), self._peak)


class _Shared(NamedTuple):
    """What tasks share in each draw: a `quantile` of the spread between them, and μ's `factors`."""

    quantile: np.ndarray
    factors: np.ndarray


class _DrawnPart:
    """The tasks of one part. `chosen` is each task's component in each draw."""

    def __init__(self, part: Part, task: np.ndarray) -> None:
        self._fit, self._rows, self.positions = part
        fit, rows = part.fit, part.rows
        _, self._first_rows, self._task = np.unique(task, return_index=True, return_inverse=True)
        self._places = np.broadcast_to(fit.places, len(task))[self._first_rows]
        self._parts = fit.parts(rows, with_variance=False)
        self.centres = np.array([scores.centre for scores in self._parts])
        self.scale = np.expand_dims(fit.deviation_scale, -1)
        self.offset, self.peak = self._parts[0].offset, self._parts[0].peak

        by_row = fit.mixture_weights.reshape(len(self._parts), -1)
        by_row = np.broadcast_to(by_row, (len(by_row), len(task)))
        self._mixture_weights = by_row[:, self._first_rows]
        self.n_values = fit.family.n_scores * max(len(task), len(self._places) * rows.shape[1])

    @property
    def centre(self) -> np.ndarray:
        return mixed(self._fit.mixture_weights, self.centres)

    def components(self, shared_quantile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(tasks, draws). Components that stand for values of the spread are one choice for all."""
        mixture, ends = self._fit.posterior.prior, self._mixture_weights.cumsum(axis=0)[..., None]
        quantile = rng.random((len(self._places), len(shared_quantile)))
        if mixture.guarded > 1 and self._fit.posterior.components[-1].noise is None:
            # Only labels can put a task in other units. Any total would drown in the chance.
            quantile *= ends[-2]
        if mixture.is_over_spreads:
            usual = ends[len(ends) - 1 - mixture.guarded]
            quantile = np.where(quantile < usual, usual * shared_quantile, quantile)
        return (quantile >= ends[:-1]).sum(axis=0)

    def picked(self, chosen: np.ndarray, by_component: np.ndarray) -> np.ndarray:
        """From values of (components, rows, columns, draws or 1)."""
        return np.take_along_axis(by_component, chosen[self._task][None, :, None], axis=0)[0]

    def scores(
        self, chosen: np.ndarray, factors: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Without random effects, so that the tasks' weights are all there is to draw."""
        n_scores, (n_tasks, n_draws) = self._fit.family.n_scores, chosen.shape
        weights = np.empty((n_tasks, self._rows.shape[1], n_scores, n_draws))
        for k, ((prior, posterior), centre) in enumerate(
            zip(self._fit.posterior, self._fit.centres, strict=True)
        ):
            if (is_chosen := chosen == k).any():
                deviations = posterior.deviations(prior, self._places, factors, n_scores, rng)
                drawn = centre[self._places, ..., None] + self.scale * deviations
                np.copyto(weights, drawn, where=is_chosen[:, None, None])
        scores = self._by_task @ weights.reshape(-1, n_scores * n_draws)
        return scores.reshape(-1, n_scores, n_draws)

    @cached_property
    def _by_task(self) -> Matrix:
        """Each row, over the weights of all the tasks side by side."""
        if len(self._places) == 1:
            return self._rows
        entries = sparse.coo_array(self._rows)
        columns = self._task[entries.row] * self._rows.shape[1] + entries.col
        shape = entries.shape[0], len(self._places) * entries.shape[1]
        return sparse.csr_array((entries.data, (entries.row, columns)), shape)

    def noise(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray | float:
        """(rows, 1, draws): a number's variance about its score, unsure for a whole task."""
        if (usual := usual_noise(self._fit.family)) is None:
            return 1.0
        known = np.array(
            [
                np.broadcast_arrays(*(scores.noise or usual), self.offset)[:2]
                for scores in self._parts
            ]
        )
        by_task = known[:, :, self._first_rows, 0]  # (components, 2, tasks)
        variance, degrees = np.moveaxis(by_task[chosen, :, np.arange(len(chosen))[:, None]], -1, 0)
        variances = (variance * degrees / rng.chisquare(degrees))[self._task, None]
        scale = self._parts[0].noise_scale
        return variances if scale is None else variances * scale[..., None] ** 2
