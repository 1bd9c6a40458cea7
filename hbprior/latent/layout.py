"""The terms in order, and where each one's weights are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pandas as pd

from hbprior.latent.rows import Features
from hbprior.latent.term import Contributions, Pool, Reader, Rows, Term
from hbprior.matrices import Matrix, as_dense, selection, side_by_side
from hbprior.value import Value

INTERCEPT, OFFSET, NOISE_SCALE, TASK_MEANS = "intercept", "offset", "noise scale", "task means"
SHARED_ERROR, TIME = "shared error", "time"


@dataclass(frozen=True, eq=False)
class Layout(Value):
    """One of the terms is named `INTERCEPT`. `pool_size` counts the rows that it was adapted to."""

    reader: Reader
    terms: tuple[Term, ...]
    pool_size: int = 0

    def __getitem__(self, name: str) -> Any:
        return {term.name: term for term in self.terms}[name]

    def __contains__(self, name: str) -> bool:
        return name in self.slices

    def with_term(self, new: Term) -> "Layout":
        """With `new` in place of the term of its name."""
        terms = (new if term.name == new.name else term for term in self.terms)
        return replace(self, terms=tuple(terms))

    @cached_property
    def slices(self) -> dict[str, slice]:
        ends = accumulate(len(term.names) for term in self.terms)
        return {
            term.name: slice(end - len(term.names), end)
            for term, end in zip(self.terms, ends, strict=True)
        }

    @cached_property
    def names(self) -> np.ndarray:
        return np.array([*chain.from_iterable(term.names for term in self.terms)], dtype=object)

    @property
    def width(self) -> int:
        return len(self.names)

    def filled(self, slopes: Any, intercept: float) -> np.ndarray:
        """One number for each weight."""
        values = np.full(self.width, float(intercept))
        values[self.is_slope] = slopes
        return values

    def with_intercept(self, covariance: np.ndarray, variance: float) -> np.ndarray:
        """A covariance over the slopes, extended by an intercept that is independent of them."""
        matrix = np.diag(self.filled(0, variance))
        matrix[np.ix_(self.is_slope, self.is_slope)] = covariance
        return matrix

    @property
    def is_slope(self) -> np.ndarray:
        is_slope = np.ones(self.width, dtype=bool)
        is_slope[self.slices[INTERCEPT]] = False
        return is_slope

    @cached_property
    def is_feature(self) -> np.ndarray:
        listed = np.repeat(
            [term.listed for term in self.terms], [len(term.names) for term in self.terms]
        )
        return listed & self.is_slope

    @property
    def feature_names(self) -> list[str]:
        return self.names[self.is_feature].tolist()

    @property
    def is_reported(self) -> np.ndarray:
        """The weights whose effects a user is shown: the features', or with none the intercept."""
        return self.is_feature if self.is_feature.any() else ~self.is_slope

    def offsets(self, rows: Matrix) -> np.ndarray:
        """The part of each encoded row's score that the user fixed."""
        if OFFSET not in self:
            return np.zeros(rows.shape[0])
        return as_dense(rows[:, self.slices[OFFSET]])[:, 0]

    def noise_scales(self, rows: Matrix) -> np.ndarray | None:
        """Each encoded row's noise over its task's usual one, as a column, if they differ."""
        return np.exp(rows[:, self.slices[NOISE_SCALE]]) if NOISE_SCALE in self else None

    def held_out(self, fold: int) -> "Layout":
        return replace(self, terms=tuple(term.held_out(fold) for term in self.terms))

    @property
    def is_linear(self) -> bool:
        return not any(term.stand_ins for term in self.terms)

    def summarised(self, weights: np.ndarray) -> np.ndarray:
        """Columns of weights, with those of unlisted terms passed on to their stand-ins."""
        summary = weights.copy()
        for term in self.terms:
            for name, stand_in in term.stand_ins.items():
                summary[self.slices[name]] += stand_in @ weights[self.slices[term.name]]
        return summary

    @cached_property
    def block_names(self) -> tuple[str, ...]:
        return tuple(name for term in self.terms for name in term.blocks)

    @cached_property
    def block_of(self) -> np.ndarray:
        """Each weight's position in `block_names`."""
        block_of = np.empty(self.width, dtype=int)
        for term in self.terms:
            for name, columns in term.blocks.items():
                block_of[self.slices[term.name]][columns] = self.block_names.index(name)
        return block_of

    def accept(self, X: Any) -> Features:
        """Check a user's X, say how it differs from what was learned, and make it encodable."""
        X = self.reader.accept(X)
        for term in self.terms:
            term.check(X)
        return X

    def encode(self, X: Features) -> Matrix:
        """The design matrix of accepted rows."""
        return self.encode_read(self.reader.read(X))

    def encode_read(self, read: Any) -> Matrix:
        return side_by_side(*self.through(read).columns.values())

    def through(self, read: Any) -> Rows:
        rows = Rows(self.reader, read)
        for term in self.terms:
            rows.add(term)
        return rows

    @property
    def adapts(self) -> bool:
        return any(term.adapts for term in self.terms)

    def adapt(self, pool: Pool) -> "Layout":
        sample = Rows(self.reader, pool.sample)
        last = max(position for position, term in enumerate(self.terms) if term.adapts)
        for term in self.terms[:last]:
            sample.add(term.adapt(pool, sample))
        terms = *sample.terms.values(), *(term.adapt(pool, sample) for term in self.terms[last:])
        return Layout(self.reader, terms, pool.size)

    def split(
        self, rows: Rows, weights: np.ndarray, others: Sequence[Contributions] = ()
    ) -> Contributions:
        """Each row's score, split among the user's columns or words, with any `others` added. The
        `weights` are the same for all the rows, or have a first axis of them.
        """
        parts = []
        for term in self.terms:
            split = term.split if weights.ndim == 1 else term.split_by_row
            parts += split(rows, weights[..., self.slices[term.name]])
        return _added_by_name([*parts, *others])

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        centres, scales = zip(*(term.units() for term in self.terms), strict=True)
        return np.concatenate(centres)[self.is_feature], np.concatenate(scales)[self.is_feature]

    @property
    def scales(self) -> np.ndarray:
        """How many of its own units make one encoded unit, for each of `feature_names`."""
        return self._units[1]

    def in_own_units(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Columns of weights as slopes on the unscaled features, and their intercepts."""
        centres, scales = self._units
        slopes = weights[self.is_feature] / scales[:, None]
        return slopes, weights[self.slices[INTERCEPT]][0] - centres @ slopes

    @property
    def examples(self) -> Sequence[str]:
        return [example for term in self.terms for example in term.examples]

    def verify(self) -> None:
        """Raise if this layout, just read from a file, does not hang together."""
        if (
            self.encode_read(self.reader.specimen()).shape[1] != self.width
            or self.scales.min(initial=1) <= 0
        ):
            raise ValueError("its terms do not match their columns")


def _added_by_name(parts: Iterable[Contributions]) -> Contributions:
    amounts, names = zip(*parts, strict=True)
    owner, distinct = pd.factorize(np.array([*chain(*names)], dtype=object))
    together = side_by_side(*amounts)
    return Contributions(together @ selection(owner, len(distinct)), list(distinct))
