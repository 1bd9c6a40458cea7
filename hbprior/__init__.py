"""Learn a prior from old classification tasks, and fit a new one from a few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hbprior.data.simulate import simulate_meetings
    from hbprior.estimators.classifier import PriorClassifier
    from hbprior.estimators.fixed import GaussianPrior
    from hbprior.estimators.prior import Prior
    from hbprior.estimators.suggest import suggest
    from hbprior.evaluation.evaluate import Evaluation, evaluate
    from hbprior.files.reading import read_rows, read_tasks
    from hbprior.files.sheet import FileFormat
    from hbprior.messages import HbpriorWarning, InputError
    from hbprior.methods.blocks import Blocks, english_prior
    from hbprior.methods.catalogue import learn_prior, load
    from hbprior.methods.empirical_bayes import EmpiricalBayes
    from hbprior.methods.ensemble import Ensemble
    from hbprior.methods.pair_covariance import PairCovariance

# Imported on first use, so that `hbprior --help` does not wait for JAX.
_HOMES = {
    "Blocks": "methods.blocks",
    "EmpiricalBayes": "methods.empirical_bayes",
    "Ensemble": "methods.ensemble",
    "Evaluation": "evaluation.evaluate",
    "FileFormat": "files.sheet",
    "GaussianPrior": "estimators.fixed",
    "HbpriorWarning": "messages",
    "InputError": "messages",
    "PairCovariance": "methods.pair_covariance",
    "Prior": "estimators.prior",
    "PriorClassifier": "estimators.classifier",
    "english_prior": "methods.blocks",
    "evaluate": "evaluation.evaluate",
    "learn_prior": "methods.catalogue",
    "load": "methods.catalogue",
    "read_rows": "files.reading",
    "read_tasks": "files.reading",
    "simulate_meetings": "data.simulate",
    "suggest": "estimators.suggest",
}

__all__ = [
    "Blocks",
    "EmpiricalBayes",
    "Ensemble",
    "Evaluation",
    "FileFormat",
    "GaussianPrior",
    "HbpriorWarning",
    "InputError",
    "PairCovariance",
    "Prior",
    "PriorClassifier",
    "english_prior",
    "evaluate",
    "learn_prior",
    "load",
    "read_rows",
    "read_tasks",
    "simulate_meetings",
    "suggest",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("hbprior")
    if name not in _HOMES:
        raise AttributeError(f"module 'hbprior' has no attribute {name!r}")
    return getattr(import_module(f"hbprior.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
