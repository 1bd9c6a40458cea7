"""The one table of methods and of stored kinds, and the two functions that read it."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from hbprior.data.tasks import Schema, Tasks, gather_tasks
from hbprior.estimators.classifier import PriorClassifier, SavedClassifier
from hbprior.estimators.fixed import FixedPrior, GaussianPrior, RidgePrior
from hbprior.estimators.pool import Pool
from hbprior.estimators.prior import NO_LABELS, Origin, Prior
from hbprior.messages import InputError, listing
from hbprior.methods import blocks, empirical_bayes, ensemble, pair_covariance
from hbprior.methods.method import Method
from hbprior.model.covariance import Dense, Diagonal, LowRank
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.store import archive
from hbprior.terms.columns import TableEncoding
from hbprior.terms.inputs import Features, is_text
from hbprior.terms.ranges import Ranges
from hbprior.terms.text.vocabulary import Vocabulary, WordEncoding

_METHODS: Iterable[type[Method]] = (
    ensemble.Ensemble,
    pair_covariance.PairCovariance,
    empirical_bayes.EmpiricalBayes,
    blocks.Blocks,
)
METHODS = {method.name: method for method in _METHODS}

_STORED: Iterable[Any] = (
    *(Diagonal, Dense, LowRank, Gaussian, Mixture),
    *(TableEncoding, Ranges, Vocabulary, WordEncoding, Schema, Origin),
    *(FixedPrior, GaussianPrior, RidgePrior, SavedClassifier, Pool),
    *(empirical_bayes.ClusteredPrior, empirical_bayes.TaskSummaries),
    *(pair_covariance.PairPrior, pair_covariance.Cooccurrence),
    *blocks.STORED,
)
KINDS = {stored.kind: stored for stored in _STORED}


def learn_prior(
    X: Any,
    y: Any,
    *,
    task: Any = None,
    method: str | Method = "auto",
    labels: str = "auto",
    positive: Any = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Prior:
    """Learn a prior from old tasks.

    Args:
        X: A DataFrame, array or sparse matrix, or a sequence of documents.
        y: Each row's label. Rows without one are left out.
        task: Each row's task. Without it, the classes of `y` are paired into tasks at random.
        method: "auto", "ensemble", "pair-covariance", "empirical-bayes" or "blocks", or one of
            their dataclasses with settings.
        labels: "shared" if the labels mean the same in every task, "own" if not, or "auto".
        positive: The values of a graded label that count as "yes". The others count as "no".
        random_state: The same seed gives the same prior.
        n_jobs: How many joblib workers share the work over tasks.
    """
    tasks = gather_tasks(X, y, task, labels=labels, positive=positive, random_state=random_state)
    return choose_method(method, tasks)._learn(tasks, np.random.default_rng(random_state), n_jobs)


def choose_method(method: str | Method, tasks: Tasks) -> Method:
    if isinstance(method, Method):
        return method
    return method_named(method, tasks.X)()


def method_named(name: str, X: Features) -> type[Method]:
    if name == "auto":
        name = "blocks" if is_text(X) else "ensemble" if _is_wide(X) else "empirical-bayes"
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(['auto', *METHODS])}.")
    return METHODS[name]


def _is_wide(X: Features) -> bool:
    most = empirical_bayes.MOST_FEATURES
    with warnings.catch_warnings(action="ignore"):  # the method gives them when it encodes
        return X.shape[1] > most or TableEncoding.width_for(X) > most


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved `Prior` or `PriorClassifier`. No code in the file is run."""
    content = archive.load(path, KINDS)
    try:
        return _restore(content)
    except InputError:
        raise
    except archive.DAMAGE as error:
        raise archive.damaged(path, error) from error


def _restore(content: Any) -> Prior | PriorClassifier:
    prior = content.prior if isinstance(content, SavedClassifier) else content
    prior.encoding.verify()
    prior._mixture(NO_LABELS).verify(len(prior.encoding.names) + 1)
    return content.restore() if isinstance(content, SavedClassifier) else prior
