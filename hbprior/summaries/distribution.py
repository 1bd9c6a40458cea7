"""A prior or a task's posterior as plain arrays, for use in other tools."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import linalg

from hbprior.features.columns import Columns
from hbprior.features.dates import Dates
from hbprior.features.derived import Derived
from hbprior.features.intercept import Intercept
from hbprior.features.levels import Levels
from hbprior.features.noise_scale import NoiseScale
from hbprior.features.season import Growth, Harmonics, Season
from hbprior.inference.fitted import Fitted
from hbprior.latent.covariance import correlations
from hbprior.latent.layout import INTERCEPT, TASK_MEANS, Layout
from hbprior.latent.prior import Prior
from hbprior.latent.term import KnownTerm, Term
from hbprior.messages import InputError, MissingExtraError
from hbprior.text.words import Words

INTERCEPT_NAME = f"({INTERCEPT})"
_MOST_WEIGHTS, _MOST_IN_JSON = 5000, 200
_JITTER = 1e-12  # on the correlations, so that a singular Σ has a density


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """A mixture of Gaussians over a task's intercept and slopes, in the columns' own units.

    A row's score is the intercept plus the slopes times its features as they are, uncentred.

    Attributes:
        names: "(intercept)", then the features. With more than two classes they repeat for each,
            as in "age → high".
        weights: Each component's probability, of shape (components,).
        means: Of shape (components, names).
        covariances: Of shape (components, names, names).
    """

    names: list[str]
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def to_numpyro(self) -> Any:
        """The same mixture, for `numpyro.sample`.

        Returns:
            A `MixtureSameFamily` of multivariate normals, whose events are in the order of `names`.
        """
        if not find_spec("numpyro"):
            raise MissingExtraError.of("mcmc", "A distribution for NumPyro")
        import jax.numpy as jnp
        from numpyro import distributions

        # Factored here, since uncentred columns leave too few digits for JAX's single precision.
        roots = jnp.asarray(np.array([*map(_cholesky, self.covariances)]))
        return distributions.MixtureSameFamily(
            distributions.Categorical(probs=jnp.asarray(self.weights)),
            distributions.MultivariateNormal(jnp.asarray(self.means), scale_tril=roots),
        )

    def to_dict(self) -> dict[str, Any]:
        """The four attributes.

        Returns:
            A dict of lists, which JSON can hold.
        """
        return {name: np.asarray(values).tolist() for name, values in vars(self).items()}

    def __repr__(self) -> str:
        return f"<Distribution of {len(self.names)} weights, in {len(self.weights)} components>"


def _cholesky(covariance: np.ndarray) -> np.ndarray:
    scaled = correlations(covariance) + _JITTER * len(covariance) * np.eye(len(covariance))
    return np.sqrt(np.diag(covariance).clip(_JITTER**2))[:, None] * np.linalg.cholesky(scaled)


def prior_distribution(prior: Prior, n_labels: int = 10) -> Distribution:
    _check(prior)
    mixture = prior.mixture(np.full(2, n_labels / 2))
    means = [component.mean for component in mixture.components]
    covariances = [component.covariance.to_dense() for component in mixture.components]
    return _in_own_units(prior, mixture.mixture_weights, means, covariances)


def posterior_distribution(fitted: Fitted) -> Distribution:
    _check(prior := fitted.prior)
    if fitted.family.n_scores != prior.family.n_scores:
        raise InputError(
            "The old tasks did not share these classes, so the fit keeps no joint distribution "
            "over them. Fit two classes at a time, or use coef_ and predict_interval."
        )
    means = [centre[0].T.ravel() for centre in fitted.centres]
    identity = np.eye(prior.n_weights)
    covariances = [after.covariance(before, identity) for before, after in fitted.posterior]
    return _in_own_units(prior, fitted.mixture_weights, means, covariances)


def as_json(source: Prior | Fitted) -> dict[str, Any]:
    """Its distribution, or the reason why there is none."""
    prior = source.prior if isinstance(source, Fitted) else source
    try:
        _check(prior, _MOST_IN_JSON, "Call distribution() in Python.")
        if isinstance(source, Fitted):
            return {"distribution": posterior_distribution(source).to_dict()}
        return {"distribution": prior_distribution(source).to_dict()}
    except InputError as error:
        return {"distribution": None, "why_no_distribution": str(error)}


def _in_own_units(prior: Prior, weights: np.ndarray, means: Any, covariances: Any) -> Distribution:
    layout, n_scores = prior.layout, prior.family.n_scores
    slopes, intercept = layout.in_own_units(np.eye(layout.width))
    matrix = linalg.block_diag(*[np.vstack([intercept, slopes])] * n_scores)
    names = [INTERCEPT_NAME, *layout.feature_names]
    if n_scores > 1:
        names = [f"{name} → {label}" for label in prior.schema.classes for name in names]
    mapped = matrix @ np.array(covariances) @ matrix.T
    return Distribution(names, weights.copy(), means @ matrix.T, (mapped + mapped.mT) / 2)


def _check(prior: Prior, most: int = _MOST_WEIGHTS, remedy: str = "Use effects() instead.") -> None:
    if reasons := _reasons_against(prior.layout):
        raise InputError(f"This prior is not linear in its columns. {' '.join(reasons)}")
    if prior.n_weights > most:
        raise InputError(f"{prior.n_weights:,} weights are more than {most:,} to list. {remedy}")


def _reasons_against(layout: Layout) -> list[str]:
    return [*dict.fromkeys(filter(None, map(_why_not_linear, layout.terms)))]


def _why_not_linear(term: Term) -> str:
    if term.name == TASK_MEANS:
        return (
            "A task's level depends on its columns' means: learn it with EmpiricalBayes(noise="
            "'plain', trees=False, most_clusters=1, guard=0), the plain mixed model."
        )
    match term:
        case Columns() | Words() | Intercept() | NoiseScale():
            return ""
        case Derived():
            return "It has trees: learn it with EmpiricalBayes(trees=False) (--no-trees)."
        case KnownTerm() | Growth():  # these add to the score, beside the weights listed
            return ""
        case Dates() | Season() | Harmonics():
            return f"It derives features from the dates in {term.column!r}: give those as numbers."
        case Levels():
            return f"It pools the many levels of {term.column!r}: name that column in groups=."
    return (
        "It derives features from text or embeddings: leave out text_features=, or for text alone "
        "learn it with method='pair-covariance'."
    )
