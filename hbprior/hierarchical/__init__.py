"""The full hierarchical models that the point estimates approximate, and their samplers."""

from importlib.util import find_spec

from hbprior.messages import MissingExtraError

if not all(map(find_spec, ("numpyro", "arviz", "xarray"))):
    raise MissingExtraError.of("mcmc", "Sampling the hierarchical models")

from hbprior.hierarchical.models import covariance_model, ensemble_model
from hbprior.hierarchical.new_task import sample_weights
from hbprior.hierarchical.result import Posterior
from hbprior.hierarchical.sampling import model_arguments, sample

__all__ = [
    "Posterior",
    "covariance_model",
    "ensemble_model",
    "model_arguments",
    "sample",
    "sample_weights",
]
