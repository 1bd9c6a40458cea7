"""The sampler's easier coordinates leave the model as it is."""

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import stats

from hbprior.hierarchical.blocks import in_blocks
from hbprior.hierarchical.marginal import grams_of, integrated
from hbprior.hierarchical.models import correlated_model
from hbprior.inference.runtime import compiled

RNG = np.random.default_rng(0)
TASK = RNG.permutation(np.repeat(range(3), [1, 7, 40]))
X, Y = RNG.normal(size=(48, 2)), RNG.integers(2, size=48)
ROWS = {"X": X, "task": TASK, "y": Y, "n_tasks": 3, "offset": RNG.normal(size=48)}
ROWS["weight"] = RNG.random(48)
POINT = {"signed": np.array([0.5, -2]), "root": np.array([[1, 0], [0.6, 0.8]])}
POINT["z"] = RNG.normal(size=(3, 2))


def density(arguments, **point):
    with jax.enable_x64(True):
        value, trace = log_density(correlated_model, (), arguments, POINT | point)
        return float(value), np.asarray(trace["mu"]["value"])


def test_rows_in_blocks_give_the_same_density():
    blocked = in_blocks(ROWS)
    assert blocked["y"].size > 48
    assert density(blocked, mu=np.ones(2))[0] == pytest.approx(density(ROWS, mu=np.ones(2))[0])


def test_moving_in_the_pooled_fit_gives_the_same_density():
    sheared, mu = density(ROWS | {"influence": RNG.random((3, 2, 2))}, pooled=np.ones(2))
    assert not np.allclose(mu, 1)
    assert sheared == pytest.approx(density(ROWS, mu=mu)[0])


def test_integrating_the_weights_out_matches_the_joint_normal_and_its_slope():
    y, members = RNG.normal(size=48), [np.flatnonzero(k == TASK) for k in range(3)]
    grams, mu, root = grams_of(np.c_[X, y], np.ones(48), members), np.ones(2), POINT["root"]

    def exact(scale):
        between = (TASK[:, None] == TASK) * (X @ root @ root.T @ X.T) * scale**2
        return stats.multivariate_normal.logpdf(y, X @ mu, between + np.eye(48))

    ours = jax.value_and_grad(lambda scale: integrated(grams, mu, scale * root, POINT["z"])[0])
    value, slope = compiled(ours)(1.0)
    assert value - 24 * np.log(2 * np.pi) == pytest.approx(exact(1))
    assert slope == pytest.approx((exact(1.0001) - exact(0.9999)) / 0.0002, rel=1e-5)

    own, precision = members[1], np.linalg.inv(root @ root.T)
    covariance = np.linalg.inv(precision + X[own].T @ X[own])
    mean, *moved = (
        compiled(integrated)(grams, mu, root, np.tile(z, (3, 1)))[1][1]
        for z in np.vstack([np.zeros(2), np.eye(2)])
    )
    assert mean == pytest.approx(covariance @ (precision @ mu + X[own].T @ y[own]))
    assert (moved - mean).T @ (moved - mean) == pytest.approx(covariance)
