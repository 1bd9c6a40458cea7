"""The posteriors of many tasks of like size, as arrays with a first axis of tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import special

from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.matrices import by_score
from hbprior.model.posterior import Posterior, Subspace, differences
from hbprior.model.value import Value


@dataclass(frozen=True, eq=False)
class Stack(Value):
    """Under one Gaussian. Each field is that of `Posterior`, and `inlier` is padded."""

    mode: np.ndarray
    mean: np.ndarray
    basis: np.ndarray | None
    explained: np.ndarray
    log_evidence: np.ndarray
    converged: np.ndarray
    noise: np.ndarray | None
    inlier: np.ndarray | None

    @property
    def _arrays(self) -> list[np.ndarray | None]:
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def shapes(self) -> tuple:
        return tuple(None if each is None else each.shape[1:] for each in self._arrays)

    @classmethod
    def joined(cls, stacks: Sequence["Stack"]) -> "Stack":
        by_field = zip(*(each._arrays for each in stacks), strict=True)
        return cls(*(None if it[0] is None else np.concatenate(it) for it in by_field))  # type: ignore[arg-type]

    def take(self, places: np.ndarray) -> "Stack":
        return Stack(*(None if it is None else it[places] for it in self._arrays))  # type: ignore[arg-type]

    def one(self, place: int, n_labels: int) -> Posterior:
        explained, basis = self.explained[place], None if self.basis is None else self.basis[place]
        return Posterior(
            self.mode[place],
            self.mean[place],
            Subspace(len(explained if basis is None else basis), None, basis),
            explained,
            float(self.log_evidence[place]),
            bool(self.converged[place]),
            noise=None if self.noise is None else tuple(self.noise[place].tolist()),
            inlier=None if self.inlier is None else self.inlier[place, :n_labels],
        )

    def variances(self, prior: Gaussian, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """As `Posterior.variances`, with each row under the task at its place, in sorted order."""
        n_scores = self.mode.shape[2]
        spread = rows if n_scores == 1 else by_score(rows, n_scores).reshape(-1, len(prior.mean))
        whitened = prior.covariance.whiten(spread).reshape(len(rows), n_scores, -1)
        covariances = np.einsum("nsr,nur->nsu", whitened, whitened)
        for tasks, positions in _rectangles(places):
            seen = whitened.take(positions, 0).reshape(len(tasks), -1, whitened.shape[2])
            seen = seen if self.basis is None else seen @ self.basis[tasks]
            both = (
                it.reshape(*positions.shape, n_scores, -1)
                for it in (seen @ self.explained[tasks], seen)
            )
            covariances[positions] -= np.einsum("thsm,thum->thsu", *both)
        return differences(covariances) if n_scores > 1 else np.maximum(covariances[:, 0], 0)


def _rectangles(places: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Tasks with about as many rows, and those rows' positions. The last one repeats as padding."""
    starts = np.flatnonzero(np.diff(places, prepend=-1))
    sizes = np.diff(starts, append=len(places))
    grades = np.ceil(2 * np.log2(sizes))
    for own in (grades == grade for grade in np.unique(grades)):
        steps = np.minimum(np.arange(sizes[own].max()), sizes[own, None] - 1)
        yield places[starts[own]], starts[own, None] + steps


@dataclass(frozen=True, eq=False)
class Block(Value):
    """A stack for each of the prior's Gaussians, over the same `tasks`."""

    tasks: np.ndarray
    stacks: tuple[Stack, ...]

    def take(self, places: np.ndarray) -> "Block":
        return Block(self.tasks[places], tuple(each.take(places) for each in self.stacks))

    @cached_property
    def _log_evidence(self) -> np.ndarray:
        return np.array([each.log_evidence for each in self.stacks])

    def mixture_weights(self, prior: Mixture, places: slice = slice(None)) -> np.ndarray:
        return special.softmax(
            np.log(prior.mixture_weights)[:, None] + self._log_evidence[:, places], 0
        )


def merged(blocks: Sequence[Block]) -> tuple[Block, ...]:
    """One block for each shape, so that updates do not pile them up."""
    alike: dict[tuple, list[Block]] = {}
    for block in (each for each in blocks if len(each.tasks)):
        alike.setdefault(tuple(each.shapes for each in block.stacks), []).append(block)
    return tuple(
        Block(
            np.concatenate([each.tasks for each in group]),
            tuple(map(Stack.joined, zip(*(each.stacks for each in group), strict=True))),
        )
        for group in alike.values()
    )
