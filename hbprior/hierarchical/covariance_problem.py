"""The covariance model set up on some old tasks, beside Raina et al.'s point estimate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.features.kinds import TABLE, TEXT
from hbprior.hierarchical import models
from hbprior.hierarchical.nuts import Kernel
from hbprior.hierarchical.problems import ModelSetup, Variables
from hbprior.hierarchical.request import MOST_WORDS, Request
from hbprior.inference.runtime import compiled
from hbprior.latent.prior import Prior
from hbprior.learning.method import require, require_yes_no
from hbprior.messages import InputError
from hbprior.papers.raina.belief import INTERCEPT_VARIANCE
from hbprior.papers.raina.equation_4 import gram, orthonormal_axes
from hbprior.papers.raina.features import PairFeatures
from hbprior.papers.raina.method import PairCovariance
from hbprior.text.vocabulary import CONTENT_WORDS, Bag, Vocabulary

_DRAWS_IN_A_COMPONENT = 100
_unit_root = compiled(models.unit_root)


class CovarianceProblem(ModelSetup):
    name = "covariance"
    reads = (TEXT, TABLE)
    usual_draws = 1000
    kernel = Kernel(turns=False)  # each gradient takes an eigendecomposition
    model = staticmethod(models.covariance_model)

    def _learn_point(self, rng: np.random.Generator) -> Prior:
        tasks, mu_scale = self.tasks, self.request.hyperpriors.get("mu_scale", 1)
        require_yes_no(tasks, "The covariance model", "for a table use the model 'correlated'")
        require(np.array_equal(mu_scale, 1), "mu_scale", mu_scale, "1: this model has no μ")
        q_scale = self.request.hyperpriors.get("sigma_scale", 1)
        require(np.isscalar(q_scale), "sigma_scale", q_scale, "one number: this model has one q")
        words = telling_words(tasks, self.request) if tasks.kind.has_pool else None
        width, allowed = len(words) if words else tasks.X.shape[1], f"at most {MOST_WORDS}"
        require(width <= MOST_WORDS, "The number of features (--features)", width, allowed)
        self._check_size(width + 1)
        method = PairCovariance(vocabulary=words, pair_features=self.request.pair_features)
        learner = method.learner(tasks)
        point, self._features = learner.for_one_vocabulary(rng, None)
        self._identity, self._axes = traceless_axes(self._features)
        self._basis = np.array([self._features.matrix(axis) for axis in self._axes.T])
        # A feature that is zero throughout this vocabulary has no ψ to speak of.
        self._identified = self._axes.any(axis=1)
        return point

    @property
    def arguments(self) -> dict[str, Any]:
        return super().arguments | {"basis": self._basis}

    @property
    def names(self) -> dict[str, Sequence]:
        identified = np.array(self._features.names)[self._identified]
        return super().names | {"pair_feature": identified.tolist()}

    def stated(self, draws: Variables) -> dict[str, np.ndarray]:
        if "phi" not in draws:
            return dict(draws)
        psi = self._identity + draws["phi"] @ self._axes.T
        return {"psi": psi[..., self._identified], "q": draws["q"], "weights": draws["weights"]}

    def _point_values(self) -> dict[str, Any]:
        """ψ for a mean diagonal of 1, and each q that was searched for times Σ's mean variance."""
        point: Any = self.point.belief
        psi, variance = np.array([*point.psi.values()]), (point.root**2).sum(axis=1).mean()
        return {"psi": psi[self._identified] / np.diag(self._features.matrix(psi)).mean()} | {
            f"q[searched at {size} labels]": q * variance
            for size, q in zip(point.sizes, point.scales, strict=True)
            if 1.5 * size <= max(3, *map(len, self.tasks.members))
        }

    @property
    def remarks(self) -> list[str]:
        belief: Any = self.point.belief
        if not (share := belief.isotropic_share):
            return []
        how_far = "" if share == 1 else f" {share:.0%} of the way"
        return [
            f"The point estimate's Σ fell back{how_far} to the identity, since its ψ was no safe "
            "gain on held-out old tasks."
        ]

    def _spread(self, values: Variables) -> np.ndarray:
        return values["q"]

    def _between_tasks(self, values: Variables) -> np.ndarray:
        thinned = slice(None, None, -(-len(values["q"]) // _DRAWS_IN_A_COMPONENT))
        roots = np.array([_unit_root(phi, self._basis) for phi in values["phi"][thinned]], float)
        slopes = (values["q"][thinned, None, None] * roots @ roots.mT).mean(axis=0)
        return self.point.layout.with_intercept(slopes, INTERCEPT_VARIANCE)


def traceless_axes(features: PairFeatures) -> tuple[np.ndarray, np.ndarray]:
    """The ψ that gives I, and directions in ψ whose matrices are orthogonal to it and each other.

    Each has eigenvalues of mean square 1.
    """
    identity, n = np.eye(len(features.names))[0], features.n_words
    products = gram(features) / n
    without_trace = np.eye(len(identity)) - np.outer(identity, products[0])
    remaining = without_trace.T @ products @ without_trace
    varies = np.diag(remaining) > 1e-12 * np.diag(products)
    axes = orthonormal_axes(remaining * np.outer(varies, varies))
    return identity, without_trace @ axes[:, axes.any(axis=0)]


def telling_words(tasks: Tasks, request: Request) -> list[str]:
    """Words that each task, in turn, uses more than the others do. No label is looked at.

    With a pool, every other word is one of its own.
    """
    bag = Bag.of([*tasks.X, *request.pool], CONTENT_WORDS.words_in)
    vocabulary = Vocabulary.of(bag, CONTENT_WORDS)
    if len(vocabulary) < 2:
        raise InputError("The old tasks' documents hold no words. Check the text column.")
    presence = vocabulary.presence(bag)
    pool = [np.arange(len(tasks.y), presence.shape[0])] if len(request.pool) else []
    used = np.array([presence[rows].mean(axis=0) for rows in [*tasks.members, *pool]])
    turns = 1.0 + np.argsort(used.mean(axis=0) - used, kind="stable").argsort()
    turns[len(tasks) :] /= len(tasks)
    chosen = np.argsort(turns.min(axis=0), kind="stable")[: request.words]
    return list(vocabulary.select(chosen).words)
