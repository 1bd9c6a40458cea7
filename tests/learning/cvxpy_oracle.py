"""Equation (4) as the paper writes it, for CVXPY: an oracle."""

import cvxpy as cp
import numpy as np

from hbprior.papers.raina.equation_4 import PairEstimates
from hbprior.papers.raina.features import PairFeatures


def joint_objective_by_cvxpy(
    features: PairFeatures,
    estimates: PairEstimates,
    weight: float,
    diagonal: bool = False,
    **options: object,
) -> float:
    size = features.word.shape[1]
    every = features.at(*np.indices((size, size)).reshape(2, -1))
    # Orthonormal features change nothing in the optimum, and spare the solver bad conditioning.
    left, strengths, _ = np.linalg.svd(
        every / np.linalg.norm(every, axis=0).clip(1e-300), full_matrices=False
    )
    basis = left[:, strengths > 1e-6]
    psi = cp.Variable(basis.shape[1])
    covariance = (
        cp.diag(cp.Variable(size, nonneg=True)) if diagonal else cp.Variable((size, size), PSD=True)
    )
    misfit = cp.sum_squares(estimates.values - basis[estimates.i * size + estimates.j] @ psi)
    distance = cp.sum_squares(cp.vec(covariance, order="C") - basis @ psi)
    return cp.Problem(cp.Minimize(misfit + weight * distance)).solve(**options)
