"""What a classifier would have said of each labelled row, had it not seen that row's label."""

import numpy as np
import pandas as pd

from hbprior.families.classes import centred_covariance
from hbprior.families.family import Scores, mixed
from hbprior.inference.fitted import Fitted
from hbprior.latent.posterior import differences
from hbprior.messages import InputError

_LEAST_KEPT = 0.01  # of a score's precision, once its own label is gone


def left_out(fit: Fitted) -> np.ndarray:
    """Each class's probability, after one Newton step that takes the label and its copies away.

    The score moves by g·v / (1 - h·v), for the loss's slope g and curvature h, and the score's
    posterior variance v (Rahnama Rad and Maleki 2020).
    """
    family, labelled, copies, probabilities = fit.family, fit.labelled, fit.copies, []
    weight = copies.summed(copies.leaving)
    is_variational = fit.prior.random_effects or (fit.prior.is_variational and family.n_scores == 1)
    parts = fit.at(labelled.index).parts(labelled.rows, with_variance=True)
    for part, posterior, calibration in zip(
        parts, fit.posteriors, fit.blend.calibrations, strict=True
    ):
        assert part.variance is not None
        # The fit balanced the labels at its mode, or if it is variational, on average.
        p = family.expected(part if is_variational else Scores(labelled.rows @ posterior.mode[0]))
        residual = p - np.eye(p.shape[1])[labelled.y]
        gradient = copies.summed(copies.leaving[:, None] * residual)
        if part.variance.ndim == 3:
            step, variance = _by_class(p, gradient, weight, part.variance)
        else:
            curvature = weight * family.information(p) / (p.shape[1] - 1)
            leverage = curvature[:, None] * part.variance
            variance = part.variance / np.maximum(1 - leverage, _LEAST_KEPT)
            # Each of many classes has half the variance of a difference.
            step = gradient[:, 1:] * variance if family.n_scores == 1 else gradient * variance / 2
        centre = part.centre + calibration * step + (fit.hints.lean.unseen if fit.hints.lean else 0)
        probabilities.append(family.expected(Scores(centre, variance if fit.is_averaged else None)))
    return mixed(fit.mixture_weights, probabilities)


def _by_class(
    p: np.ndarray, gradient: np.ndarray, weight: np.ndarray, of_differences: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same step where v and h are matrices, and the variances that it leaves."""
    identity = np.eye(p.shape[1])
    covariance = centred_covariance(of_differences)
    curvature = weight[:, None, None] * p[:, None] * (identity - p[..., None])
    covariance = np.linalg.solve(identity - covariance @ curvature, covariance)
    return (covariance @ gradient[..., None])[..., 0], differences(covariance)


def doubts(fit: Fitted, n: int) -> pd.DataFrame:
    """The labels that lag furthest behind another class, once each is left out. Copies are
    listed once.
    """
    if n < 1:
        raise InputError(f"n is {n}. Ask for at least one label.")
    y, p = fit.labelled.y, left_out(fit)
    of_label = p[np.arange(len(y)), y]
    others = np.where(np.eye(p.shape[1], dtype=bool)[y], -1, p)
    rows = np.flatnonzero(fit.given_labels)
    table = pd.DataFrame(
        {"row": rows, "label": fit.classes[y], "probability": of_label}, index=rows
    )
    table["alternative"] = fit.classes[others.argmax(axis=1)]
    table["its_probability"] = others.max(axis=1)
    order = np.argsort(of_label - others.max(axis=1), kind="stable")
    return table.iloc[order[fit.copies.is_first[order]][:n]]
