"""The approximate posteriors of tasks' weights, as arrays with a first axis of tasks.

One task is a stack of one. Each is stated in the coordinates of its prior, which it does not
repeat.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from hbprior.families.family import mixed
from hbprior.latent.distributions import OWN_CLASS_SCALE, Gaussian, Mixture
from hbprior.matrices import Matrix, as_dense, by_score, gram, squared_lengths
from hbprior.value import Value

_ALARMING_BAYES_FACTOR = 5


class Subspace(NamedTuple):
    """Orthonormal directions in z that the labels inform: `basis`, over `columns` of z.

    No `columns` stands for all of them, and no `basis` for those columns themselves.
    """

    width: int
    columns: np.ndarray | None = None
    basis: np.ndarray | None = None

    def project(self, whitened: Matrix) -> Matrix:
        touched = whitened if self.columns is None else whitened[:, self.columns]
        return touched if self.basis is None else touched @ self.basis

    def lift(self, coordinates: np.ndarray) -> np.ndarray:
        """Each column of `coordinates` as a z. Leading axes list tasks, as the basis's may."""
        z = np.zeros((*coordinates.shape[:-2], self.width, coordinates.shape[-1]))
        touched = slice(None) if self.columns is None else self.columns
        z[..., touched, :] = coordinates if self.basis is None else self.basis @ coordinates
        return z


@dataclass(frozen=True, eq=False)
class GaussianPosterior(Value):
    """Under one Gaussian. A task's weights have a column for each score. With w = μ + Lz and B its
    `Subspace`, the covariance of z is I - B · `explained` · Bᵀ.

    For many classes that is the covariance of the difference between two typical ones. Where the
    problem is small enough, `by_class` says the same of each two classes' own weights, as
    (class, direction, class, direction). Where the old tasks shared those classes, the prior is
    over all their weights at once, class by class, and so is z.

    For numbers, `noise` holds each task's own `Noise`, and `inlier` each label's chance of being
    no outlier, padded to one length. Only a task that was solved alone has `columns` or `by_class`.
    """

    mode: np.ndarray
    mean: np.ndarray
    explained: np.ndarray
    log_evidence: np.ndarray
    converged: np.ndarray
    columns: np.ndarray | None = None
    basis: np.ndarray | None = None
    by_class: np.ndarray | None = None
    noise: np.ndarray | None = None
    inlier: np.ndarray | None = None

    @classmethod
    def of_one(cls, *values: Any, **named: Any) -> "GaussianPosterior":
        """From one task's values, which have no axis of tasks."""
        return cls(*values, **named)._mapped(lambda array: np.asarray(array)[None])

    @classmethod
    def without_labels(cls, prior: Gaussian, shape: tuple[int, int]) -> "GaussianPosterior":
        mean = np.broadcast_to(prior.mean.reshape(-1, shape[0]).T, shape)
        return cls.of_one(mean, mean, np.empty((0, 0)), 0.0, True, np.empty(0, dtype=int))

    @classmethod
    def joined(cls, posteriors: Sequence["GaussianPosterior"]) -> "GaussianPosterior":
        by_field = zip(*(posterior._arrays for posterior in posteriors), strict=True)
        arrays: list[Any] = [
            None if stacks[0] is None else np.concatenate(stacks) for stacks in by_field
        ]
        return cls(*arrays)

    @property
    def _arrays(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def _mapped(self, function: Callable[[Any], np.ndarray]) -> "GaussianPosterior":
        arrays: list[Any] = [None if array is None else function(array) for array in self._arrays]
        return GaussianPosterior(*arrays)

    @property
    def shapes(self) -> tuple:
        return tuple(None if array is None else array.shape[1:] for array in self._arrays)

    def take(self, places: np.ndarray | slice) -> "GaussianPosterior":
        return self._mapped(lambda array: array[places])

    def subspace(self, prior: Gaussian) -> Subspace:
        """The first task's."""
        parts = (None if array is None else array[0] for array in (self.columns, self.basis))
        return Subspace(prior.covariance.n_directions, *parts)

    def covariance(self, prior: Gaussian, rows: Matrix) -> np.ndarray:
        """Between the rows' scores, for the first task."""
        whitened = prior.covariance.whiten(rows)
        seen = self._seen(prior, whitened)
        return gram(whitened) - seen @ self.explained[0] @ seen.T

    def variances(self, prior: Gaussian, rows: Matrix, places: Any = 0) -> np.ndarray:
        """Of each row's scores, as `Scores` holds them. `places` lists the rows' tasks, sorted."""
        height, n_scores = rows.shape[0], len(prior.mean) // rows.shape[1]
        if n_scores == 1:
            whitened = prior.covariance.whiten(rows)
            covariances = squared_lengths(whitened)[:, None, None]
        else:
            spread = by_score(rows, n_scores).reshape(-1, len(prior.mean))
            whitened = prior.covariance.whiten(spread)
            each_row = whitened.reshape(height, n_scores, whitened.shape[1])
            covariances = each_row @ each_row.mT
        if self.by_class is not None:
            return _between_classes(covariances, self._seen(prior, whitened), self.by_class[0])
        for tasks, positions, seen in self._rectangles(prior, whitened, places):
            shape = *positions.shape, n_scores, seen.shape[-1]
            both = (values.reshape(shape) for values in (seen @ self.explained[tasks], seen))
            covariances[positions] -= np.einsum("thsm,thum->thsu", *both)
        return differences(covariances) if n_scores > 1 else np.maximum(covariances[:, 0], 0)

    def deviations(
        self,
        prior: Gaussian,
        places: np.ndarray,
        factors: np.ndarray,
        n_scores: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Draws of the weights about their mean, as (places, width, scores, draws).

        Each is a draw from the prior, given the `factors` that all tasks share, less what its
        labels would have explained of it (Matheron's rule).
        """
        n_copies = n_scores * self.mode.shape[1] // len(prior.mean)  # for classes of its own
        z = prior.draws_of_z((len(places), n_copies), factors, rng)
        if self.explained.size:
            touched = slice(None) if self.columns is None else self.columns[0]
            basis = None if self.basis is None else self.basis[places, None]
            informed = z[:, :, touched] if basis is None else basis.mT @ z[:, :, touched]

            explained, root = (matrices[places, None] for matrices in self._explained_and_root)
            flat = informed.reshape(len(places), -1, explained.shape[-1], z.shape[-1])
            change = root @ rng.standard_normal(flat.shape) - explained @ flat
            change = change.reshape(informed.shape)
            z[:, :, touched] += change if basis is None else basis @ change

        weights = prior.covariance.colour(np.moveaxis(z, 2, 0).reshape(z.shape[2], -1))
        weights = weights.reshape(-1, self.mode.shape[1], len(places), n_copies, z.shape[-1])
        weights = weights.transpose(2, 1, 0, 3, 4).reshape(len(places), -1, n_scores, z.shape[-1])
        return OWN_CLASS_SCALE * weights if n_copies > 1 else weights

    @cached_property
    def _explained_and_root(self) -> tuple[np.ndarray, np.ndarray]:
        """E, and a root of E - E², which is what the labels' noise adds to a draw."""
        explained = self.explained
        if self.by_class is not None:
            explained = self.by_class.reshape(1, *[np.prod(self.by_class.shape[1:3])] * 2)
        shares, axes = np.linalg.eigh(explained)
        return explained, axes * np.sqrt((shares - shares**2).clip(0))[:, None]

    def _seen(self, prior: Gaussian, whitened: Matrix) -> np.ndarray:
        return as_dense(self.subspace(prior).project(whitened))

    def _rectangles(self, prior: Gaussian, whitened: Matrix, places: Any) -> Iterator[tuple]:
        """Tasks with about as many rows, those rows' positions, and the rows in their subspaces.

        A task's last row repeats as padding.
        """
        n_scores = len(prior.mean) // self.mode.shape[1]
        if len(self.mode) == 1:  # its rows may be sparse
            positions = np.arange(whitened.shape[0] // n_scores)
            yield [0], positions[None], self._seen(prior, whitened)[None]
            return
        starts, width = np.flatnonzero(np.diff(places, prepend=-1)), whitened.shape[1]
        sizes, by_row = np.diff(starts, append=len(places)), whitened.reshape(len(places), -1)
        grades = np.ceil(2 * np.log2(sizes))
        for in_grade in (grades == grade for grade in np.unique(grades)):
            steps = np.minimum(np.arange(sizes[in_grade].max()), sizes[in_grade, None] - 1)
            tasks, positions = places[starts[in_grade]], starts[in_grade, None] + steps
            seen = by_row.take(positions, 0).reshape(len(tasks), -1, width)
            yield tasks, positions, seen if self.basis is None else seen @ self.basis[tasks]


def _between_classes(before: np.ndarray, seen: np.ndarray, by_class: np.ndarray) -> np.ndarray:
    removed = [
        np.einsum("nks,ns->nk", np.tensordot(seen, of_class, 1), seen) for of_class in by_class
    ]
    covariances = before * np.eye(len(removed)) - np.stack(removed, axis=1)
    return differences(covariances / 2)  # each class has half of Σ


def differences(covariances: np.ndarray) -> np.ndarray:
    """The variance of the difference between each two scores."""
    variances = np.einsum("nkk->nk", covariances)
    return np.maximum(variances[:, :, None] + variances[:, None] - 2 * covariances, 0)


@dataclass(frozen=True, eq=False)
class MixturePosterior(Value):
    """The same tasks under each of the prior's Gaussians. All that it says is task by task."""

    prior: Mixture
    components: tuple[GaussianPosterior, ...]

    def __iter__(self) -> Iterator[tuple[Gaussian, GaussianPosterior]]:
        return zip(self.prior.components, self.components, strict=True)

    @property
    def _log_joint(self) -> np.ndarray:
        before = np.log(self.prior.mixture_weights)[:, None]
        return before + [component.log_evidence for component in self.components]

    @cached_property
    def mixture_weights(self) -> np.ndarray:
        """(components, tasks)"""
        return special.softmax(self._log_joint, axis=0)

    @property
    def log_evidence(self) -> np.ndarray:
        return np.logaddexp.reduce(self._log_joint)

    @property
    def converged(self) -> np.ndarray:
        return np.all([component.converged for component in self.components], axis=0)

    @property
    def conflict(self) -> np.ndarray:
        """The chance of being unlike the old tasks, which is the guard's share."""
        return self.mixture_weights[len(self.components) - self.prior.guarded :].sum(axis=0)

    @property
    def contradicts_prior(self) -> np.ndarray:
        """Whether the labels are several times likelier under the guard."""
        before = self.prior.mixture_weights[len(self.components) - self.prior.guarded :].sum()
        return self.conflict * (1 - before) > _ALARMING_BAYES_FACTOR * before * (1 - self.conflict)

    def outliers(self, n_labels: np.ndarray) -> np.ndarray:
        """(tasks, labels): those that were set aside."""
        is_real = np.arange(n_labels.max()) < n_labels[:, None]
        inliers = [
            component.inlier[:, : is_real.shape[1]]
            for component in self.components
            if component.inlier is not None
        ]
        return is_real & (mixed(self.mixture_weights, inliers) < 0.5 if inliers else False)
