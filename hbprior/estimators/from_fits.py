"""From the fits that sites publish to a prior."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hbprior.estimators.gaussian_prior import check_covariance
from hbprior.estimators.prior import Prior
from hbprior.families.count import Count
from hbprior.families.family import Family
from hbprior.families.number import Number
from hbprior.families.yes_no import YES_NO
from hbprior.latent.prior import Schema
from hbprior.learning.empirical_bayes.method import MOST_FEATURES, EmpiricalBayes
from hbprior.learning.from_fits import SiteFit, learn_from_fits
from hbprior.learning.method import require
from hbprior.messages import InputError, listing
from hbprior.summaries.distribution import INTERCEPT_NAME

_POISSON = Count(shape=1e12)


def learn_prior_from_fits(
    coefficients: pd.DataFrame,
    covariances: Any,
    *,
    outcome: str = "auto",
    classes: Sequence[Any] | None = None,
    noise: float | None = None,
    method: EmpiricalBayes | None = None,
    random_state: int | None = 0,
) -> Prior:
    """Learn a prior from sites that each give only their fitted coefficients, and no rows.

    This is Marx et al.'s ensemble of separate fits, with each fit's own error taken out of the
    spread between them, as in a multivariate random-effects meta-analysis.

    Args:
        coefficients: A line for each site, which its index names, with "(intercept)" and a column
            for each feature in its own units. A gap is a column that the site's fit left out.
        covariances: Each fit's covariance, of shape (sites, k, k) and in the same order; or for
            each site a DataFrame with its own names. Entries of columns left out are ignored.
        outcome: "classes" for logistic regressions, "number" for linear ones, or "count" for
            Poisson ones. "auto" is "number" if there is a `noise`, and otherwise "classes".
        classes: The two labels, with the one that the coefficients favour last. By default 0 and 1.
        noise: For a number, the standard deviation of a label about its site's line.
        method: Settings for the learner. With its plain mixed model the fit is by REML.
        random_state: The same seed gives the same prior.

    Returns:
        The `Prior`, which fits a new site's rows like any other.

    Examples:
        >>> import numpy as np, pandas as pd, hbprior
        >>> fits = pd.DataFrame({"(intercept)": [-1.2, -0.7, -1.0], "dose": [0.5, 0.7, 0.6]})
        >>> errors = np.tile(np.diag([0.04, 0.01]), (3, 1, 1))
        >>> prior = hbprior.learn_prior_from_fits(fits, errors, classes=["well", "ill"])
        >>> prior.predict(pd.DataFrame({"dose": [0, 4]})).tolist()
        ['well', 'ill']
    """
    method = EmpiricalBayes() if method is None else method
    require(isinstance(method, EmpiricalBayes), "method", method, "an EmpiricalBayes")
    family = _family(outcome, noise)
    table = _checked_table(coefficients)
    if len(covariances) != len(table):
        raise InputError(
            f"There are {len(table)} lines of coefficients and {len(covariances)} covariances. "
            "Give one matrix for each site, in the same order."
        )
    fits = [
        _site_fit(site, line, covariance, coefficients.columns)
        for (site, line), covariance in zip(table.iterrows(), covariances, strict=True)
    ]
    is_fitted = np.isfinite([fit.coefficients for fit in fits]).any(axis=0)
    if not is_fitted.all():
        raise InputError(f"No site has fitted {listing(table.columns[~is_fitted])}. Leave it out.")
    schema, rng = Schema(True, _classes(classes, family)), np.random.default_rng(random_state)
    columns = table.columns[1:].tolist()
    return Prior.of(learn_from_fits(fits, columns, family, schema, noise, method, rng))


def _family(outcome: str, noise: float | None) -> Family:
    if noise is not None:
        require(0 < noise < np.inf, "noise", noise, "above 0")
    number = Number(float(noise or 1) ** 2).plain()
    families = {family.outcome: family for family in (YES_NO, number, _POISSON)}
    families["auto"] = YES_NO if noise is None else number
    require(outcome in families, "outcome", outcome, f"one of {listing(families)}")
    if (families[outcome] is number) != (noise is not None):
        raise InputError(
            f"outcome is {outcome!r} and noise is {noise}. For a number give the sites' usual "
            "residual standard deviation as noise=, and for other outcomes leave it out."
        )
    return families[outcome]


def _classes(classes: Sequence[Any] | None, family: Family) -> tuple[Any, ...]:
    if not family.has_classes:
        require(classes is None, "classes", classes, f"None, since the label is {family.noun}")
        return ()
    labels = (0, 1) if classes is None else tuple(pd.Series(classes).tolist())
    require(len(labels) == len({*labels}) == 2, "classes", classes, "two different labels")
    return labels


def _checked_table(coefficients: Any) -> pd.DataFrame:
    """With the intercept first."""
    if not isinstance(coefficients, pd.DataFrame) or INTERCEPT_NAME not in coefficients:
        raise InputError(
            f"coefficients must be a DataFrame with a column {INTERCEPT_NAME!r}. If the fits call "
            "it 'const' or 'Intercept', rename that."
        )
    n_sites, width = coefficients.shape
    require(n_sites >= 2, "The number of sites", n_sites, "2 or more")
    require(width <= MOST_FEATURES, "The number of columns", width, f"at most {MOST_FEATURES}")
    if len(repeated := coefficients.columns[coefficients.columns.duplicated()]):
        raise InputError(f"coefficients has {listing(repeated)} twice. Keep one of each.")
    try:
        order = [INTERCEPT_NAME, *coefficients.columns.drop(INTERCEPT_NAME)]
        return coefficients[order].astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"coefficients must hold only numbers ({error}). Put the sites' names in its index."
        ) from error


def _site_fit(site: Any, line: pd.Series, covariance: Any, given_order: pd.Index) -> SiteFit:
    what = f"The covariance of site {site!r}"
    if not isinstance(covariance, pd.DataFrame):
        if (shape := np.shape(covariance)) != (len(line),) * 2:
            raise InputError(
                f"{what} has shape {shape}. Make it {len(line)} × {len(line)}, with NaN for any "
                "column that the site lacks, or give it as a DataFrame with names."
            )
        covariance = pd.DataFrame(covariance, given_order, given_order)
    matrix = covariance.reindex(index=line.index, columns=line.index).to_numpy(float)
    is_given = line.notna().to_numpy()
    given = matrix[np.ix_(is_given, is_given)]
    if not (is_given[0] and np.isfinite(given).all() and np.isfinite(line[is_given]).all()):
        raise InputError(
            f"Site {site!r} has no intercept, or a coefficient or covariance that is not finite. "
            "Mark a column that it lacks with a gap among the coefficients, or leave the site out."
        )
    check_covariance(given, what)
    if not matrix[0, 0] > 0:
        raise InputError(
            f"{what} gives the intercept no variance. Give the fit's whole covariance."
        )
    # Some tools give a column that they could not fit a coefficient with no variance.
    coefficients = np.where(np.diag(matrix) > 0, line, np.nan)
    return SiteFit(site, coefficients, (matrix + matrix.T) / 2)
