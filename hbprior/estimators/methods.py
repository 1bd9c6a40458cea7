"""The one table of methods."""

import warnings

from hbprior.data.tasks import Tasks
from hbprior.latent.rows import Features
from hbprior.learning.empirical_bayes.method import EmpiricalBayes
from hbprior.learning.method import Method
from hbprior.learning.text.method import Blocks
from hbprior.messages import InputError, listing
from hbprior.papers.marx import Ensemble
from hbprior.papers.raina.method import PairCovariance

# "auto" is the first that suits the rows.
_METHODS: tuple[type[Method], ...] = EmpiricalBayes, Ensemble, Blocks, PairCovariance
METHODS = {method.name: method for method in _METHODS}


def choose_method(method: str | Method, tasks: Tasks) -> Method:
    if isinstance(method, Method):
        return method
    return method_named(method, tasks.X, tasks.family.n_scores, tasks.roles.has_effects)()


def method_named(
    name: str, X: Features, n_scores: int = 1, has_effects: bool = False
) -> type[Method]:
    if name == "auto" and has_effects:
        return next(method for method in _METHODS if method.takes_effects)
    if name == "auto":
        with warnings.catch_warnings(action="ignore"):  # the method gives them when it encodes
            return next(method for method in _METHODS if method.suits(X, n_scores))
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(['auto', *METHODS])}.")
    return METHODS[name]
