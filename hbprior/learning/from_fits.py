"""A prior from sites that share their fitted coefficients, and no rows.

A fit b ~ N(w, V) says just what k independent estimates would, at k suitable rows. So each fit is
restated as such rows, and the default method learns from those.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.families.family import Family, Start
from hbprior.families.measurement import Measurement
from hbprior.families.number import UNITS_IN_A_DEVIATION
from hbprior.features.columns import COLUMNS
from hbprior.features.ranges import Ranges
from hbprior.features.table_layout import plain_layout
from hbprior.latent.covariance import Dense
from hbprior.latent.layout import Layout
from hbprior.latent.prior import Prior, Schema
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.method import EmpiricalBayes

# A rare indicator's 1 lies many deviations out, and no site said where its values end.
_RANGE_WIDENING = 5


class SiteFit(NamedTuple):
    """The intercept is first. A column that the site lacks has a coefficient of NaN."""

    name: Any
    coefficients: np.ndarray
    covariance: np.ndarray


class _EquivalentRows(NamedTuple):
    """Each of `y` estimates the score of its row of X, with an error of that `precision`."""

    X: np.ndarray
    y: np.ndarray
    precision: np.ndarray


def learn_from_fits(
    fits: list[SiteFit],
    columns: list[Any],
    family: Family,
    schema: Schema,
    noise: float | None,
    method: EmpiricalBayes,
    rng: np.random.Generator,
) -> Prior:
    """`noise` is a number's deviation. Other outcomes have scores with no unit."""
    by_site = [_equivalent_rows(fit) for fit in fits]
    X, y, precision = (np.concatenate(parts) for parts in zip(*by_site, strict=True))
    members = np.split(np.arange(len(y)), np.cumsum([len(rows.y) for rows in by_site])[:-1])
    labels, estimate = np.c_[y, precision**-0.5], Measurement().plain()
    frame, names = pd.DataFrame(X, columns=columns), [fit.name for fit in fits]
    tasks = Tasks(frame, labels, np.ones(len(y)), members, names, schema, estimate)

    # A gap is encoded as the average, whose effect the site's intercept has indeed absorbed.
    layout = _standardised(plain_layout(len(columns), columns), X, precision)
    centre, spread = _moments(y, precision)
    unit = 1.0 if noise is None else np.hypot(spread, noise) / UNITS_IN_A_DEVIATION
    varies = np.ones((layout.width, 1), bool)
    start, blocks = Start(estimate, float(centre), float(unit)), np.zeros(layout.width, int)
    design = Design(tasks, layout, layout.encode(X), start, 0.0 * varies, varies, blocks)
    prior = method.learn_on(design, rng)
    origin = replace(prior.origin, method=f"{method.name}, from fits", n_rows=0)
    return replace(prior, family=family, origin=origin)


def _equivalent_rows(fit: SiteFit) -> _EquivalentRows:
    """Rows A with AᵀA = V⁻¹, turned so that each has the same part in the intercept.

    Their columns then have the means and covariances of the site's own, as its fit weighed them.
    A direction with no variance is one that the site could not estimate, for collinear columns.
    """
    is_fitted = np.isfinite(fit.coefficients)
    root = np.linalg.pinv(Dense.of(fit.covariance[np.ix_(is_fitted, is_fitted)]).root)
    n_rows, information = len(root), root[:, 0] @ root[:, 0]
    rows = _turning(root[:, 0], np.ones(n_rows)) @ root
    rows /= rows[:, :1]
    X = np.full((n_rows, len(is_fitted)), np.nan)
    X[:, is_fitted] = rows
    precision = np.full(n_rows, information / n_rows)
    return _EquivalentRows(X[:, 1:], rows @ fit.coefficients[is_fitted], precision)


def _turning(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """An orthogonal matrix that takes the line of one vector to that of another."""
    source_axes, target_axes = (
        np.linalg.qr(vector[:, None], mode="complete").Q for vector in (source, target)
    )
    return target_axes @ source_axes.T


def _standardised(plain: Layout, X: np.ndarray, precision: np.ndarray) -> Layout:
    centre, spread = _moments(X, precision[:, None] * np.isfinite(X))
    scale = np.where(spread > 1e-9 * np.abs(centre), spread, np.abs(centre) + (centre == 0))
    ranges = Ranges.around(centre, _RANGE_WIDENING * scale)
    layout = plain.with_term(replace(plain[COLUMNS], centre=centre, scale=scale, ranges=ranges))
    reader: Any = layout.reader
    return replace(layout, reader=replace(reader, fills_missing=True))


def _moments(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and deviation of each column."""
    values = np.nan_to_num(values)
    mean = (weight * values).sum(axis=0) / weight.sum(axis=0)
    return mean, np.sqrt((weight * (values - mean) ** 2).sum(axis=0) / weight.sum(axis=0))
