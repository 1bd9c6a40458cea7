"""Learning the prior over dynamics from each old task's posterior over its log variances."""

from dataclasses import replace

import numpy as np

from hbprior.inference.dynamics import Stepped
from hbprior.latent.dynamics import Dynamics
from hbprior.latent.markov import Process
from hbprior.learning.empirical_bayes import tuning


def with_mean_stepped(dynamics: Process, guess: Process, tasks: Stepped) -> Dynamics:
    """Newton's step, with each task's own log variances integrated out."""
    assert isinstance(dynamics, Dynamics) and isinstance(guess, Dynamics)
    precision = np.linalg.inv(dynamics.covariance)
    score = precision @ (tasks.log_variances - dynamics.mean).sum(axis=0)
    information = (precision - precision @ tasks.covariance @ precision).sum(axis=0)

    hyperprior = np.eye(len(score)) / tuning.MEAN_LOG_VARIANCE_DEVIATION**2
    score -= hyperprior @ (dynamics.mean - guess.mean)
    move = np.linalg.solve(information + hyperprior, score)
    return dynamics.with_mean(dynamics.mean + move.clip(-1, 1))


def with_covariance_stepped(dynamics: Process, guess: Process, tasks: Stepped) -> Dynamics:
    """EM's step, with the `guess` counted as some more tasks."""
    assert isinstance(dynamics, Dynamics) and isinstance(guess, Dynamics)
    if dynamics.is_common:
        return dynamics
    apart = tasks.log_variances - dynamics.mean
    scatter = apart.T @ apart + tasks.covariance.sum(axis=0)
    scatter += tuning.DYNAMICS_GUESS_IN_TASKS * guess.covariance
    return replace(dynamics, covariance=scatter / (len(apart) + tuning.DYNAMICS_GUESS_IN_TASKS))
