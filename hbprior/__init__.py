"""Learn a prior from old tasks, and fit a new one from a few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hbprior.data.simulate import simulate_meetings
    from hbprior.estimators.classifier import PriorClassifier
    from hbprior.estimators.from_fits import learn_prior_from_fits
    from hbprior.estimators.gaussian_prior import GaussianPrior
    from hbprior.estimators.learning import learn_prior
    from hbprior.estimators.loading import load
    from hbprior.estimators.multi_task import MultiTaskClassifier, MultiTaskRegressor
    from hbprior.estimators.prior import Prior, generic_prior
    from hbprior.estimators.progress import progress
    from hbprior.estimators.regressor import PriorRegressor
    from hbprior.estimators.suggest import suggest
    from hbprior.evaluation.evaluate import Evaluation, evaluate
    from hbprior.files.new_rows import read_rows
    from hbprior.files.reading import read_tasks
    from hbprior.files.sheet import FileFormat
    from hbprior.labelling.references import read_references
    from hbprior.learning.empirical_bayes.method import EmpiricalBayes
    from hbprior.learning.text.method import Blocks
    from hbprior.messages import HbpriorWarning, InputError
    from hbprior.papers.marx import Ensemble
    from hbprior.papers.raina.method import PairCovariance

# Imported on first use, so that `hbprior --help` does not wait for JAX.
_HOMES = {
    "Blocks": "learning.text.method",
    "EmpiricalBayes": "learning.empirical_bayes.method",
    "Ensemble": "papers.marx",
    "Evaluation": "evaluation.evaluate",
    "FileFormat": "files.sheet",
    "GaussianPrior": "estimators.gaussian_prior",
    "HbpriorWarning": "messages",
    "InputError": "messages",
    "MultiTaskClassifier": "estimators.multi_task",
    "MultiTaskRegressor": "estimators.multi_task",
    "PairCovariance": "papers.raina.method",
    "Prior": "estimators.prior",
    "PriorClassifier": "estimators.classifier",
    "PriorRegressor": "estimators.regressor",
    "evaluate": "evaluation.evaluate",
    "generic_prior": "estimators.prior",
    "learn_prior": "estimators.learning",
    "learn_prior_from_fits": "estimators.from_fits",
    "load": "estimators.loading",
    "progress": "estimators.progress",
    "read_references": "labelling.references",
    "read_rows": "files.new_rows",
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
    "MultiTaskClassifier",
    "MultiTaskRegressor",
    "PairCovariance",
    "Prior",
    "PriorClassifier",
    "PriorRegressor",
    "evaluate",
    "generic_prior",
    "learn_prior",
    "learn_prior_from_fits",
    "load",
    "progress",
    "read_references",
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
