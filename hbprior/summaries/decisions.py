"""What people decide on: totals, differences and ranks. Each summarises joint draws."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.families.drawing import label_parts_in, label_size
from hbprior.features.table import Table
from hbprior.features.task_means import with_task_means
from hbprior.features.trees import TREES
from hbprior.inference.draws import Draws
from hbprior.inference.many import NONE, ManyFitted
from hbprior.inference.predictive import Fit, tails
from hbprior.latent.blocks import Index
from hbprior.latent.rows import joined
from hbprior.matrices import Matrix, selection, stacked
from hbprior.messages import InputError, listing, silenced
from hbprior.summaries.tagged import Tagged

N_DRAWS = 1000  # an interval's end is then within about 2% of its width
MOST_VALUES, MOST_LINES = 250_000_000, 200_000
_REFERENCE_ROWS = 10, 200  # for each task in a ranking, and about `_RANKED_ROWS` in all
_RANKED_ROWS = 20_000


class _Asked:
    """Some tables of a user's rows, one after another, with their joint posterior.

    Arrays over them have a second axis of classes or tags, or else of one column.
    """

    def __init__(self, fit: Fit, *tables: Any) -> None:
        self._fit, self._has_tags = fit, isinstance(fit, Tagged)
        if isinstance(fit, ManyFitted):
            self._tables, ids = zip(*map(fit.split, tables), strict=True)
            all_ids = np.concatenate([np.asarray(part, object) for part in ids])
            self._task = fit.known.distinct_positions(all_ids)
        else:
            self._tables = tuple(map(fit.prior.layout.accept, tables))
        self.sizes = [X.shape[0] for X in self._tables]
        if not all(self.sizes):
            raise InputError("X has no rows. Give the rows to be predicted.")

        is_sparse = sparse.issparse(self._tables[0])
        self._X = X = stacked(*self._tables) if is_sparse else reduce(joined, self._tables)
        if isinstance(fit, ManyFitted):
            self._draws = self._draws_at(fit.encoded(X, np.maximum(self._task, NONE)))
        else:
            self._draws = self._draws_at(fit.prior.layout.encode(X))

    def _draws_at(self, rows: Matrix) -> list[Draws]:
        fit = self._fit
        if isinstance(fit, ManyFitted):
            return [Draws.of_many(fit, rows, self._task, fit.index_of(self._X))]
        fits: Any = fit.fits.values() if isinstance(fit, Tagged) else [fit]
        index = fit.prior.index_of(self._X)
        return [Draws.of_one_task(fitted, rows, index) for fitted in fits]

    def by_forest(self) -> Iterator[np.ndarray]:
        """The means under each of any shared trees' forests, with all else as it is expected."""
        prior, X = self._fit.prior, self._X
        if isinstance(self._fit, ManyFitted):
            prior, X = self._fit.prior_of(NONE), self._fit.placed(X, np.maximum(self._task, NONE))
        for fold in range(len(prior.layout[TREES].forests) if TREES in prior.layout else 0):
            draws = self._draws_at(prior.held_out(fold).layout.encode(X))
            yield self._columns([of_tag.at_the_centre() for of_tag in draws])

    def _columns(self, by_tag: Sequence[np.ndarray]) -> np.ndarray:
        if not self._has_tags:
            return by_tag[0]
        return np.stack([values[:, 1] for values in by_tag], axis=1)

    def expected(self) -> np.ndarray | None:
        """As `predict` or `predict_proba` gives them, if those are means."""
        by_tag: Any = [draws.expected() for draws in self._draws]
        return None if by_tag[0] is None else self._columns(by_tag)

    def means(self, n_draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        by_tag = (draws.means(n_draws, rng) for draws in self._draws)
        return map(self._columns, zip(*by_tag, strict=True))

    def labels(self, n_draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        by_tag = (draws.labels(n_draws, self.label_parts, rng) for draws in self._draws)
        return map(self._columns, zip(*by_tag, strict=True))

    @cached_property
    def label_parts(self) -> np.ndarray:
        return label_parts_in(self._fit.family, self._X, self._fit.prior.label_parts)


def draws(fit: Fit, X: Any, n: int, of: str, rng: np.random.Generator) -> np.ndarray:
    if of not in ("label", "mean"):
        raise InputError(f"of is {of!r}. Give 'label' or 'mean'.")
    asked, n_columns = _Asked(fit, X), len(fit.schema.classes) or 1
    if not 1 <= n <= (most := MOST_VALUES // (asked.sizes[0] * n_columns)):
        raise InputError(f"n is {n}. For so many rows, ask for 1 to {most:,} draws, or use totals.")
    chunks = asked.labels(n, rng) if of == "label" else asked.means(n, rng)
    values = np.concatenate([np.moveaxis(chunk, -1, 0) for chunk in chunks])
    if isinstance(fit, Tagged):
        return values
    if of == "label" and fit.family.has_classes:
        return fit.classes[values.argmax(axis=2)]
    return values if values.shape[2] > 2 else values[..., -1].astype(float, copy=False)


def totals(
    fit: Fit, X: Any, by: pd.DataFrame, level: float, rng: np.random.Generator
) -> pd.DataFrame:
    """`by` holds each row's keys, and may have no column."""
    asked, (lines, group), ends = _Asked(fit, X), _groups(fit, by), tails(level)
    to_groups = selection(group, len(lines)).T
    drawn = _summed(to_groups, asked.labels(N_DRAWS, rng))
    if (expected := asked.expected()) is None:
        total = drawn.mean(axis=2)
    else:
        total = to_groups @ (expected * label_size(fit.family, asked.label_parts))
    low, high = np.quantile(drawn, ends, axis=2, method="inverted_cdf")
    return _table(lines, _classes(fit), total=total, low=low, high=high)


def compare(
    fit: Fit,
    tables: tuple[Any, Any],
    by: tuple[pd.DataFrame, pd.DataFrame],
    level: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """The second of the `tables` less the first."""
    asked, ends = _Asked(fit, *tables), tails(level)
    (lines, group), (other_lines, other_group) = (_groups(fit, keys) for keys in by)
    if lines.astype(str).to_numpy().tolist() != other_lines.astype(str).to_numpy().tolist():
        if len(group) != len(other_group):
            raise InputError(
                f"X and other have different values of {listing(lines.columns)}, and are not the "
                "same rows changed. Give both some rows of every group."
            )
        other_group = group  # what is compared is one of the keys, so the rows pair up

    def to_means(group: np.ndarray) -> sparse.csr_array:
        return selection(group, len(lines)).T / np.bincount(group)[:, None]

    to_both = sparse.block_diag([to_means(group), to_means(other_group)], "csr")
    columns, expected = _columns_compared(fit), asked.expected()
    before, after = np.split(_summed(to_both, asked.means(N_DRAWS, rng))[:, columns], 2)
    difference = (after - before).mean(axis=2)
    by_forest = [
        np.subtract(*np.split(to_both @ means[:, columns], 2)) for means in asked.by_forest()
    ]
    after += _jackknife_errors(by_forest, rng)
    if expected is not None:
        difference = np.diff(np.split((to_both @ expected)[:, columns], 2), axis=0)
    low, high = np.quantile(after - before, ends, axis=2)
    numbers = {"difference": difference, "low": low, "high": high}
    return _table(lines, _classes(fit, columns), **numbers, p_greater=_above(after, before))


def _jackknife_errors(
    by_fold: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray | float:
    """Draws of how far the trees' own shape may be off: each forest left out one fold of tasks."""
    if (n_folds := len(by_fold)) < 2:
        return 0.0
    gaps = np.stack(by_fold, axis=-1) - np.mean(by_fold, axis=0)[..., None]
    return np.sqrt(1 - 1 / n_folds) * gaps @ rng.standard_normal((n_folds, N_DRAWS))


def ranking(many: ManyFitted, level: float, rng: np.random.Generator) -> pd.DataFrame:
    """Every task on the same rows, so that its own mix of rows is not held against it."""
    ends, n_tasks, columns = tails(level), len(many.names), _columns_compared(many)
    if not len(many.owner) or n_tasks > MOST_LINES:
        raise InputError(
            f"A ranking takes labels, and at most {MOST_LINES:,} tasks. This model has "
            f"{len(many.owner):,} labels and {n_tasks:,} tasks."
        )
    rows, index = _reference_rows(many)
    task, row = np.indices((n_tasks, rows.shape[0])).reshape(2, -1)
    rows = with_task_means(many.prior_of(NONE).layout, rows[row], task)
    posterior = Draws.of_many(many, rows, task, index and index.take(row))

    to_means = selection(task, n_tasks).T / (row.max() + 1)
    drawn = _summed(to_means, posterior.means(N_DRAWS, rng))[:, columns]
    exact = posterior.expected()
    expected = drawn.mean(axis=2) if exact is None else (to_means @ exact)[:, columns]
    low, high = np.quantile(drawn, ends, axis=2)
    rank_low, rank_high = np.quantile(_ranks(drawn), ends, axis=2, method="inverted_cdf")

    lines = pd.DataFrame({"task": many.names, "n_labels": many.n_labels}).infer_objects()
    numbers = {"expected": expected, "low": low, "high": high}
    numbers |= {"p_above_average": _above(drawn, drawn.mean(axis=0))}
    numbers |= {"rank": _ranks(expected), "rank_low": rank_low, "rank_high": rank_high}
    table = _table(lines, _classes(many, columns), **numbers)
    return table.sort_values([*table.filter(["class"]), "rank"], ignore_index=True)


def _reference_rows(many: ManyFitted) -> tuple[Matrix, Index | None]:
    """A sample of the labelled rows, moved to have the same means as all of them."""
    labelled = many.labelled
    count = int(np.clip(_RANKED_ROWS // len(many.names), *_REFERENCE_ROWS))
    if not (many.family.is_curved or labelled.index or sparse.issparse(labelled.rows)):
        count = 1  # the mean of a line is the line at the mean
    sample = labelled.take(np.random.default_rng(0).permutation(len(labelled.y))[:count])
    if sparse.issparse(sample.rows):
        return sample.rows, sample.index
    usual = np.average(labelled.rows, axis=0, weights=labelled.weight)
    return sample.rows - sample.rows.mean(axis=0) + usual, sample.index


def _ranks(values: np.ndarray) -> np.ndarray:
    """Along the first axis, with 1 for the highest."""
    return np.argsort(np.argsort(-values, axis=0, kind="stable"), axis=0, kind="stable") + 1


def _above(drawn: np.ndarray, mark: np.ndarray) -> np.ndarray:
    """The share of the draws, with those that only rounding tells from the `mark` as half."""
    is_tie = np.isclose(drawn, mark, rtol=1e-12, atol=0)
    return np.where(is_tie, 0.5, drawn > mark).mean(axis=2)


def _groups(fit: Fit, by: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct keys in order, and each row's position among them."""
    if by.columns.empty:
        return pd.DataFrame(index=[0]), np.zeros(len(by), int)
    grouped = _sortable(fit, by).groupby([*by.columns], dropna=False, observed=True)
    group = grouped.ngroup().to_numpy()
    if (count := group.max(initial=0) + 1) > MOST_LINES:
        raise InputError(
            f"by makes {count:,} groups, and the limit is {MOST_LINES:,}. Take fewer at a time."
        )
    return by.iloc[np.unique(group, return_index=True)[1]].reset_index(drop=True), group


def _sortable(fit: Fit, by: pd.DataFrame) -> pd.DataFrame:
    """With any time as dates, since as text April would come before January."""
    table = fit.prior.layout.reader
    if not (isinstance(table, Table) and table.time and table.time.name in by):
        return by
    with silenced():  # the rows have been accepted already
        return by.assign(**table.with_dates(by[[table.time.name]]))


def _summed(weights: sparse.sparray, chunks: Iterator[np.ndarray]) -> np.ndarray:
    """(lines, columns, draws), with no array of every row's draws."""
    return np.concatenate(
        [
            (weights @ chunk.reshape(len(chunk), -1)).reshape(-1, *chunk.shape[1:])
            for chunk in chunks
        ],
        axis=2,
    )


def _columns_compared(fit: Fit) -> slice:
    """Of two classes, the second says it all."""
    is_binary = fit.family.has_classes and fit.family.n_scores == 1 and not isinstance(fit, Tagged)
    return slice(1, None) if is_binary else slice(None)


def _classes(fit: Fit, columns: slice = slice(None)) -> np.ndarray | None:
    """If there is to be a line for each."""
    return fit.classes if fit.family.has_classes and columns.start is None else None


def _table(lines: pd.DataFrame, classes: np.ndarray | None, **numbers: np.ndarray) -> pd.DataFrame:
    """The `numbers` are (lines, columns). A user's key may have the same name as one of them."""
    n_columns = 1 if classes is None else len(classes)
    keys = lines.iloc[np.arange(len(lines)).repeat(n_columns)].reset_index(drop=True)
    results = {} if classes is None else {"class": np.tile(classes, len(lines))}
    results |= {name: values.ravel() for name, values in numbers.items()}
    keys = keys.rename(columns={name: f"by_{name}" for name in results})
    return pd.concat([keys, pd.DataFrame(results)], axis=1)
