"""A task's rows with their labels: as they were given, and encoded."""

from dataclasses import dataclass, replace

import numpy as np

from hbprior.families.family import Family
from hbprior.features.time_column import times_in
from hbprior.latent.blocks import Index
from hbprior.latent.layout import OFFSET, SHARED_ERROR
from hbprior.latent.prior import Prior
from hbprior.latent.rows import Features, joined, take
from hbprior.matrices import Matrix, stacked
from hbprior.value import Value


@dataclass(frozen=True, eq=False)
class Labelled(Value):
    """Encoded rows, with each one's label as its family takes it: (rows,), or (rows, parts).

    Under a prior with random effects, the `index` says where the rows are in its blocks. A fit then
    leaves each row's Gaussian site under each component: `sites` is (rows, components, scores,
    scores + 1), which is the precision and then the information vector. `times` are as they were
    given, which the index's may not be, so that a row can be found again.
    """

    rows: Matrix
    y: np.ndarray
    weight: np.ndarray
    index: Index | None = None
    sites: np.ndarray | None = None
    times: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Matrix, y: np.ndarray, index: Index | None = None) -> "Labelled":
        return cls(rows, y, np.ones(len(y)), index)

    @classmethod
    def none(cls, width: int) -> "Labelled":
        """It goes with labels of any shape."""
        return cls.of(np.empty((0, width)), np.empty(0, dtype=int))

    def peaks(self, prior: Prior, family: Family) -> np.ndarray:
        """How high each label shows that its task's scores may go."""
        peaks = family.peaks(self.y, prior.layout.offsets(self.rows)) if len(self.y) else 0
        return np.where(self.weight > 0, peaks, -np.inf)

    def evened(self, prior: Prior) -> "Labelled":
        """So that the labels' noises are independent, and alike but for their standard errors.

        They are then on the scale that the family's loss takes.
        """
        if SHARED_ERROR in prior.layout and len(self.y):
            rows, (shared, y) = self.rows.copy(), prior.layout[SHARED_ERROR].separated(self.y)
            rows[:, prior.layout.slices[SHARED_ERROR]] = shared[:, None]
            return replace(self, rows=rows, y=y)
        if OFFSET in prior.layout and prior.family.is_curved:
            by_exposure = prior.family.exposure_weights(prior.layout.offsets(self.rows))
            return replace(self, weight=self.weight * by_exposure)
        y = prior.family.as_score(self.y)
        if (scales := prior.layout.noise_scales(self.rows)) is None:
            return replace(self, y=y)
        return replace(self, rows=self.rows / scales, y=y / scales[:, 0])

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        index, sites = self.index and self.index.take(rows), self.sites
        taken = self.rows[rows], self.y[rows], self.weight[rows]
        times = None if self.times is None else self.times[rows]
        return Labelled(*taken, index, None if sites is None else sites[rows], times)

    def __add__(self, other: "Labelled") -> "Labelled":
        """Without sites, which more labels would change."""
        y = np.concatenate([part.y for part in (self, other) if len(part.y)] or [self.y])
        index = (
            self.index + other.index if self.index and other.index else other.index or self.index
        )
        rows, weight = stacked(self.rows, other.rows), np.append(self.weight, other.weight)
        times: list = [part.times for part in (self, other) if len(part.y)]
        has_times = times and all(part is not None for part in times)
        return Labelled(rows, y, weight, index, times=np.concatenate(times) if has_times else None)


@dataclass(frozen=True, eq=False)
class Given(Value):
    """Accepted rows before they are encoded, some of which may have no label."""

    X: Features
    y: np.ndarray
    weight: np.ndarray
    has_label: np.ndarray

    def __add__(self, other: "Given") -> "Given":
        parts = zip(
            (self.y, self.weight, self.has_label),
            (other.y, other.weight, other.has_label),
            strict=True,
        )
        return Given(joined(self.X, other.X), *map(np.concatenate, parts))

    @property
    def labelled_rows(self) -> Features:
        return self.X if self.has_label.all() else take(self.X, self.has_label)

    def labelled(self, prior: Prior) -> Labelled:
        X, y, weight = self.labelled_rows, self.y[self.has_label], self.weight[self.has_label]
        return Labelled(
            prior.layout.encode(X), y, weight, prior.index_of(X), times=times_of(prior, X)
        )


def times_of(prior: Prior, X: Features) -> np.ndarray | None:
    """Of accepted rows, if the prior was learned with a time."""
    time = getattr(prior.layout.reader, "time", None)
    return times_in(X, time.name) if time else None
