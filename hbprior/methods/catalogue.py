"""The one table of methods."""

import warnings

from hbprior.messages import InputError, listing
from hbprior.methods.blocks.method import Blocks
from hbprior.methods.empirical_bayes.method import EmpiricalBayes
from hbprior.methods.ensemble import Ensemble
from hbprior.methods.method import Method
from hbprior.methods.pair_covariance.method import PairCovariance
from hbprior.model.rows import Features

# "auto" is the first that suits the rows.
_METHODS: tuple[type[Method], ...] = EmpiricalBayes, Ensemble, Blocks, PairCovariance
METHODS = {method.name: method for method in _METHODS}


def choose_method(method: str | Method, X: Features, n_scores: int = 1) -> Method:
    return method if isinstance(method, Method) else method_named(method, X, n_scores)()


def method_named(name: str, X: Features, n_scores: int = 1) -> type[Method]:
    if name == "auto":
        with warnings.catch_warnings(action="ignore"):  # the method gives them when it encodes
            return next(method for method in _METHODS if method.suits(X, n_scores))
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(['auto', *METHODS])}.")
    return METHODS[name]
