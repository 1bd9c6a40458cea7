"""The exact posterior of a new task's weights, to check MAP and Laplace against."""

from typing import Any

import numpy as np
import numpyro
from jax import Array
from jax.scipy.special import logsumexp
from numpyro import distributions as dist
from scipy import linalg

from hbprior.estimators.classifier import PriorClassifier
from hbprior.families.family import Family
from hbprior.hierarchical.container import container, convergence, dataset
from hbprior.hierarchical.nuts import Sampler, run_nuts
from hbprior.hierarchical.verdict import troubles
from hbprior.inference.fitted import Fitted
from hbprior.inference.joint_scores import scores_and_weights
from hbprior.inference.runtime import pad
from hbprior.latent.distributions import Gaussian
from hbprior.latent.posterior import Subspace
from hbprior.matrices import Matrix, as_dense
from hbprior.messages import InputError, warn

_MOST_LABELS = 1000
_MOST_STORED = 50_000_000


def sample_weights(
    model: PriorClassifier,
    *,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 1000,
    target_accept: float = Sampler.target_accept,
    random_state: int | None = 0,
) -> Any:
    """Sample a new task's weights by NUTS, to check its fit's Gaussian posterior.

    Args:
        model: A fit on up to 1,000 labels, with one score for each row, such as one of two classes.
        chains, warmup, draws, target_accept, random_state: As in `sample`.

    Returns:
        ArviZ's container, whose posterior holds `weights` in the columns' own units.

    Examples:
        >>> import hbprior
        >>> from hbprior import hierarchical
        >>> rows = hbprior.simulate_meetings(researchers=5, military=0, invitations=40)
        >>> X, y = rows[["calendar_conflict"]], rows["label"]
        >>> prior = hbprior.learn_prior(X[40:], y[40:], task=rows["task"][40:], method="ensemble")
        >>> model = hbprior.PriorClassifier(prior).fit(X[:8], y[:8])
        >>> idata = hierarchical.sample_weights(model)
        >>> idata.posterior["weights"].shape  # chains, draws, weights
        (4, 1000, 2)
    """
    fitted, sampler = model.as_fitted(), Sampler(chains, warmup, draws, target_accept)
    labelled, layout = fitted.labelled.evened(fitted.prior), fitted.prior.layout
    if fitted.family.n_scores > 1 or fitted.family.robust or len(labelled.y) > _MOST_LABELS:
        raise InputError(
            f"Only a fit on up to {_MOST_LABELS:,} labels can be sampled, with one score for each "
            "row and no noise of the task's own to learn. Two classes and counts are such fits."
        )
    if chains * draws * layout.width > _MOST_STORED:
        raise InputError(f"{layout.width:,} weights are too many for so many draws. Lower draws.")
    rows, components = _components(fitted, labelled.rows)
    rng = np.random.default_rng(random_state)
    designs = [
        as_dense(subspace.project(prior.covariance.whiten(rows))) for prior, subspace in components
    ]
    width = max(design.shape[1] for design in designs)
    arguments = {
        "designs": np.array([pad(design, len(design), width) for design in designs]),
        "offsets": np.array([rows @ prior.mean for prior, _ in components]),
        "log_prior": np.log(fitted.posterior.prior.mixture_weights),
        "family": fitted.family,
        "y": labelled.y.astype(float),
        "weight": labelled.weight,
    }
    chains_run = run_nuts(_new_task_model, arguments, sampler, rng)
    informed, log_joint = (
        np.concatenate(chains_run.values[name]) for name in ("informed", "log_joint")
    )
    chosen = (log_joint + rng.gumbel(size=log_joint.shape)).argmax(axis=1)
    weights = np.empty((layout.width, len(chosen)))
    for k, (component, design) in enumerate(zip(components, designs, strict=True)):
        coordinates = informed[chosen == k, : design.shape[1]]
        weights[:, chosen == k] = _weights(*component, coordinates, rng)[-layout.width :]

    directions = {f"direction {k + 1}": chains_run.values["informed"][..., k] for k in range(width)}
    for trouble in troubles(convergence(directions), chains_run.statistics):
        warn(trouble)
    weights = np.vstack(layout.in_own_units(layout.summarised(weights)))
    values = {"weights": weights.T.reshape(chains, draws, -1)}
    names = {"feature": list(layout.names[layout.is_feature | ~layout.is_slope])}
    return container(
        posterior=dataset(values, {"weights": ["feature"]}, names),
        sample_stats=dataset(chains_run.statistics, {}, {}),
    )


def _components(fitted: Fitted, evened: Matrix) -> tuple[Matrix, list[tuple[Gaussian, Subspace]]]:
    """Rows that give the labels' scores; and each Gaussian, with the directions that they inform.

    Those are the `evened` rows. With random effects, a Gaussian is instead over the scores
    themselves, and then the weights.
    """
    labelled = fitted.labelled
    if not fitted.prior.random_effects:
        return evened, [(prior, posterior.subspace(prior)) for prior, posterior in fitted.posterior]
    gaussians = scores_and_weights(fitted.given_prior, labelled)
    rows = np.eye(len(labelled.y), len(gaussians[0].mean))
    bases = (linalg.orth(gaussian.covariance.whiten(rows).T) for gaussian in gaussians)
    return rows, [
        (gaussian, Subspace(len(basis), basis=basis))
        for gaussian, basis in zip(gaussians, bases, strict=True)
    ]


def _new_task_model(
    designs: Array, offsets: Array, log_prior: Array, family: Family, y: Array, weight: Array
) -> None:
    """The components share one standard normal, so which of them holds can be summed out."""
    informed = numpyro.sample("informed", dist.Normal(0, 1).expand([designs.shape[2]]).to_event(1))
    losses = family.loss(offsets + designs @ informed, y)
    log_joint = numpyro.deterministic("log_joint", log_prior - losses @ weight)
    numpyro.factor("labels", logsumexp(log_joint))


def _weights(
    prior: Gaussian, subspace: Subspace, informed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Directions that no label informs are drawn from the prior."""
    noise = rng.normal(size=(len(informed), subspace.width))
    z = noise.T + subspace.lift((informed - subspace.project(noise)).T)
    return prior.mean[:, None] + prior.covariance.colour(z)
