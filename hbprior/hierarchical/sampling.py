"""The way in: from a user's old tasks to a sampled posterior."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.gathering import gather_tasks
from hbprior.data.roles import ColumnRoles
from hbprior.data.tasks import Tasks
from hbprior.hierarchical.correlated_problem import CorrelatedProblem
from hbprior.hierarchical.covariance_problem import CovarianceProblem
from hbprior.hierarchical.ensemble_problem import EnsembleProblem
from hbprior.hierarchical.nuts import Sampler
from hbprior.hierarchical.problems import ModelSetup
from hbprior.hierarchical.request import Request
from hbprior.hierarchical.result import Posterior
from hbprior.learning.method import require
from hbprior.messages import InputError, counted, listing, logger, warn
from hbprior.text.reader import accept_documents

PROBLEMS: dict[str, type[ModelSetup]] = {
    problem.name: problem for problem in (EnsembleProblem, CovarianceProblem, CorrelatedProblem)
}
MOST_STORED = 200_000_000
_FEWEST_USUAL_DRAWS = 500


def sample(
    X: Any,
    y: Any,
    *,
    task: Any = None,
    model: str = "auto",
    labels: str = "auto",
    positive: Any = None,
    outcome: str = "auto",
    offset: str | int | None = None,
    sample_weight: Any = None,
    text_features: Sequence[str] = (),
    time: str | int | None = None,
    groups: Sequence[str] = (),
    event: str | int | None = None,
    trials: str | int | None = None,
    standard_error: str | int | None = None,
    pair_features: Any = None,
    mu_scale: Any = 1.0,
    sigma_scale: Any = 1.0,
    concentration: float = 2.0,
    chains: int = 4,
    warmup: int = 500,
    draws: int | None = None,
    target_accept: float = Sampler.target_accept,
    words: int = 100,
    rows_per_task: int | None = None,
    most_tasks: int | None = None,
    pool: Sequence[str] | None = None,
    folds: int = 3,
    random_state: int | None = 0,
    n_jobs: int | None = -1,
) -> Posterior:
    """Sample a hierarchical model of the old tasks by Hamiltonian Monte Carlo.

    Each task's weights θₜ are random effects, N(μ, Σ), and the hyperparameters are sampled with
    them. It warns if the chains have not converged.

    Args:
        X, y, task, labels, positive, outcome, offset, sample_weight, text_features, groups:
            The old tasks, as `learn_prior` takes them. Only the correlated model takes groups.
        time: It is refused, since no sampled model has drift.
        event, trials, standard_error, random_state: As in `learn_prior`.
        model: "ensemble" for (μ, σ), "covariance" for (ψ, q), or "correlated" for the default
            method's μ, σ and correlations. "auto" picks the first that can take the tasks.
        pair_features: As in `PairCovariance`. They go with the covariance model.
        mu_scale, sigma_scale: Factors on the scales of the priors of μ, and of σ or √q. For μ and
            σ each may be a dict by column, with "(intercept)", or have a value for each feature.
        concentration: Of the correlations' LKJ prior. At 1 every matrix is as likely.
        chains, warmup, draws, target_accept: The sampler's; warmup and draws are for each chain.
            By default there are 2,500 draws, or 1,000 for the covariance model and for a number.
        words: For text, the size of the vocabulary.
        rows_per_task, most_tasks: Keep only a random sample. For text, 60 rows is the default.
        pool: For text, a new task's unlabelled documents, which then supply half of the words.
        folds: How many groups of tasks `compare` holds out, each at the price of a short run; or 0.
        n_jobs: How many processes run chains. -1 is one for each core.

    Returns:
        The `Posterior`, with its diagnostics, its prior for a new task and the point estimate.

    Examples:
        >>> import hbprior
        >>> from hbprior import hierarchical
        >>> rows = hbprior.simulate_meetings(researchers=5, military=0, invitations=40)
        >>> X, y, task = rows[["calendar_conflict", "own_project"]], rows["label"], rows["task"]
        >>> short = {"chains": 1, "warmup": 50, "draws": 50, "n_jobs": 1}
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore"):  # so short a run has not converged
        ...     posterior = hierarchical.sample(X, y, task=task, folds=0, **short)
        >>> posterior.idata.posterior["mu"].shape  # chains, draws, weights
        (1, 50, 3)
    """
    if time is not None:
        raise InputError(
            "No sampled model has drift. Leave out the time (time=, --time), and its column is an "
            "ordinary feature. To test a model that drifts, use evaluate with the time."
        )
    sampler = Sampler(chains, warmup, Sampler.draws if draws is None else draws, target_accept)
    require(np.isscalar(concentration), "concentration", concentration, "one number")
    scales = {"mu_scale": mu_scale, "sigma_scale": sigma_scale}
    hyperpriors = {
        name: scale.to_dict() if isinstance(scale, pd.Series) else scale
        for name, scale in scales.items()
    } | {"concentration": concentration}
    pool = () if pool is None else list(accept_documents(pool))
    request = Request(
        words, rows_per_task, most_tasks, pool, hyperpriors, sampler, folds, n_jobs, pair_features
    )
    tasks = gather_tasks(
        X,
        y,
        task,
        ColumnRoles(offset, text_features, time, groups, event, trials, standard_error),
        labels=labels,
        positive=positive,
        outcome=outcome,
        sample_weight=sample_weight,
        random_state=random_state,
    )
    rng = np.random.default_rng(random_state)
    problem = _chosen(tasks, model, pair_features)(tasks, request, rng)
    n_rows = len(problem.tasks.y)
    per_draw = chains * (n_rows + len(problem.tasks) * len(problem.names["feature"]))
    if draws is None:
        draws = max(min(problem.usual_draws, MOST_STORED // per_draw), _FEWEST_USUAL_DRAWS)
        sampler = replace(sampler, draws=draws)
    if (stored := draws * per_draw) > MOST_STORED:
        raise InputError(
            f"The draws would hold {stored:,} numbers, and the limit is {MOST_STORED:,}. Lower "
            "--draws, --rows-per-task or --most-tasks."
        )
    logger.info(
        f"Sampling the {problem.name} model on {counted(n_rows, 'row')}: "
        f"{counted(chains, 'chain')} of {counted(draws, 'draw')}, after {warmup} to warm up."
    )
    started = perf_counter()
    draws_made, seed = problem.sample(sampler, rng), int(rng.integers(2**31))
    posterior = Posterior(tasks, problem, draws_made, seed, perf_counter() - started)
    for trouble in posterior.troubles:
        warn(trouble)
    return posterior


def model_arguments(
    X: Any,
    y: Any,
    *,
    task: Any = None,
    model: str = "auto",
    labels: str = "auto",
    positive: Any = None,
    pair_features: Any = None,
    words: int = 100,
    rows_per_task: int | None = None,
    random_state: int | None = 0,
) -> dict[str, Any]:
    """Keyword arguments for `ensemble_model` or `covariance_model`, for a sampler of your own.

    Args:
        X, y, task, model, labels, positive, pair_features, words, rows_per_task, random_state:
            As in `sample`.

    Returns:
        The encoded rows `X`, their `task` and `y`, and `n_tasks`. The ensemble model also gets
        `shared`, and the covariance model its `basis`.

    Examples:
        >>> import hbprior
        >>> from hbprior import hierarchical
        >>> rows = hbprior.simulate_meetings(researchers=5, military=0, invitations=40)
        >>> X, y, task = rows[["calendar_conflict", "own_project"]], rows["label"], rows["task"]
        >>> hierarchical.model_arguments(X, y, task=task)["X"].shape  # with the intercept
        (200, 3)
    """
    tasks = gather_tasks(X, y, task, labels=labels, positive=positive, random_state=random_state)
    rng = np.random.default_rng(random_state)
    request = Request(words, rows_per_task, pair_features=pair_features)
    return _chosen(tasks, model, pair_features)(tasks, request, rng).arguments


def _chosen(tasks: Tasks, model: str, pair_features: Any) -> type[ModelSetup]:
    if pair_features is not None:
        allowed = "'covariance', which alone takes pair_features"
        require(model in ("auto", CovarianceProblem.name), "model", model, allowed)
        return CovarianceProblem
    if model == "auto" and (tasks.groups or not (tasks.is_plain_yes_no or tasks.kind.has_pool)):
        return CorrelatedProblem
    if model == "auto":
        return next(problem for problem in PROBLEMS.values() if tasks.kind in problem.reads)
    if model not in PROBLEMS:
        raise InputError(
            f"There is no model {model!r}. Choose from {listing(['auto', *PROBLEMS])}."
        )
    return PROBLEMS[model]
