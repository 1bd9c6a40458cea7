"""From a mixture of posteriors to predictions, for the rows of one task or of many."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from hbprior.families.duration import as_duration
from hbprior.families.family import Family, Noise, Scores, mixed
from hbprior.families.wording import warn_if_off_the_scale, warn_if_past_the_follow_up
from hbprior.features.time_blocks import Drift
from hbprior.inference.growth import Standstill
from hbprior.inference.joint_model import JointModel
from hbprior.inference.joint_scores import JointScores
from hbprior.inference.labelled import Labelled
from hbprior.latent.blocks import Block, Index
from hbprior.latent.posterior import MixturePosterior, differences
from hbprior.latent.prior import Prior, Schema
from hbprior.matrices import Matrix, as_dense, by_score
from hbprior.messages import InputError

_LEAST_VARIANCE_KEPT = 0.1  # under guesses, whose own model is not certain either


class Predictive(ABC):
    """Its methods take encoded rows."""

    prior: Prior
    family: Family

    @property
    @abstractmethod
    def mixture_weights(self) -> np.ndarray:
        """Of the components: for all the rows, or with a second axis for each."""

    @property
    @abstractmethod
    def is_averaged(self) -> bool: ...

    @abstractmethod
    def parts(self, rows: Matrix, with_variance: bool) -> list[Scores]:
        """The rows' scores under each component."""

    def expected(self, rows: Matrix) -> np.ndarray:
        parts = self.parts(rows, self.is_averaged and self.family.mean_needs_variance)
        return mixed(self.mixture_weights, [*map(self.family.expected, parts)])

    def predicted(self, rows: Matrix) -> np.ndarray:
        parts = self.parts(rows, self.is_averaged and self.family.mean_needs_variance)
        return self.family.predicted(parts, self.mixture_weights)

    def survival(self, rows: Matrix, times: np.ndarray) -> np.ndarray:
        duration = as_duration(self.family)
        return duration.survival(self.parts(rows, self.is_averaged), self.mixture_weights, times)

    def scores(self, rows: Matrix) -> np.ndarray:
        """The scores that would give `expected` if they were certain."""
        if self.is_averaged or len(self.mixture_weights) > 1 or not self.family.has_classes:
            return self.prior.levelled(self.family.link(self.expected(rows)))
        return self.prior.levelled(self.parts(rows, with_variance=False)[0].centre)

    def compared_scores(self, rows: Matrix) -> np.ndarray:
        """`scores`, for the family `as_compared`."""
        compared = self.family.as_compared()
        return self.scores(rows) if compared is self.family else compared.link(self.expected(rows))

    def interval(self, rows: Matrix, level: float) -> np.ndarray:
        """Its two ends lie along the last axis."""
        parts = self.parts(rows, with_variance=True)
        return np.stack(
            [self.family.quantile(parts, self.mixture_weights, tail) for tail in tails(level)], -1
        )


class UnderPosterior(Predictive):
    """Each row is of the task at its place in a stack. `places` is sorted, or 0 for all."""

    posterior: MixturePosterior
    places: Any = 0
    peaks: np.ndarray

    @property
    def centres(self) -> Sequence[np.ndarray]:
        """For each component, the tasks' weights that predictions centre on."""
        return [part.mean if self.is_averaged else part.mode for part in self.posterior.components]

    @property
    def weights(self) -> np.ndarray:
        """With a column for each score: one task's, or with a first axis each row's."""
        centres = [centre[self.places] for centre in self.centres]
        return self.prior.levelled(mixed(self.mixture_weights, centres))

    @property
    def kept(self) -> float:
        """The labels' share of the scores, where another model's guesses have a say."""
        return 1.0

    @property
    def deviation_scale(self) -> Any:
        """Guesses narrow the posterior, as when two estimates are averaged by their precisions."""
        return max(self.kept, _LEAST_VARIANCE_KEPT) ** 0.5 * self.widening

    @property
    def widening(self) -> Any:
        """Of forecasts, and their noise: for all the rows, or as a column."""
        return 1.0

    def block_effects(self, rows: Matrix) -> list[tuple[Block, np.ndarray]]:
        """What each block adds to the rows' scores, beside their weights."""
        return []

    def parts(self, rows: Matrix, with_variance: bool) -> list[Scores]:
        layout, places = self.prior.layout, self.places
        offset, noise_scale = layout.offsets(rows)[:, None], layout.noise_scales(rows)
        if np.ndim(self.widening):
            noise_scale = self.widening * (1 if noise_scale is None else noise_scale)
        centres, variances = self._moments(
            as_dense(rows) if np.ndim(places) else rows, with_variance
        )
        return [
            Scores(
                centre,
                self.deviation_scale**2 * variances[k] if with_variance else None,
                offset,
                None if posterior.noise is None else Noise(*posterior.noise[places].T[..., None]),
                self.peaks[..., None],
                noise_scale,
            )
            for k, (posterior, centre) in enumerate(
                zip(self.posterior.components, centres, strict=True)
            )
        ]

    def _moments(self, rows: Matrix, with_variance: bool) -> tuple[Sequence, Sequence]:
        """For each component, the scores' centres and any variances, as `Scores` holds them."""
        components = self.posterior if with_variance else ()
        variances = [
            posterior.variances(prior, rows, self.places) for prior, posterior in components
        ]
        return self._from_weights(rows), variances

    def _from_weights(self, rows: Matrix) -> list[np.ndarray]:
        if np.ndim(self.places):
            return [np.einsum("nd,nds->ns", rows, centre[self.places]) for centre in self.centres]
        return [rows @ centre[0] for centre in self.centres]

    def covariance(self, component: int, rows: Matrix, contrasts: np.ndarray | None) -> np.ndarray:
        """Between one task's rows: of their scores, or of `contrasts` (rows, scores) of those."""
        prior, posterior = [*self.posterior][component]
        if contrasts is not None and self.prior.family.n_scores > 1:
            rows = np.einsum("ns,nsw->nw", contrasts, by_score(rows, self.family.n_scores))
        return posterior.covariance(prior, rows)


class WithRandomEffects(UnderPosterior):
    """The tasks' `lasting` weights, and the blocks at the rows' `index`.

    `task` is each row's, or one for all. `labelled` holds those tasks' rows, each of its `owner`.
    """

    def __init__(
        self,
        lasting: UnderPosterior,
        labelled: Labelled,
        owner: np.ndarray,
        task: np.ndarray | int,
        index: Index | None,
    ) -> None:
        assert lasting.prior.random_effects
        self.prior, self.family, self.posterior = lasting.prior, lasting.family, lasting.posterior
        self.places, self.peaks, self._lasting = lasting.places, lasting.peaks, lasting
        self._model = JointModel(self.prior, self.family, lasting.prior.random_effects)
        self._labelled, self._owner, self._task, self._index = labelled, owner, task, index

    @property
    def mixture_weights(self) -> np.ndarray:
        return self._lasting.mixture_weights

    @property
    def is_averaged(self) -> bool:
        return self._lasting.is_averaged

    @property
    def centres(self) -> Sequence[np.ndarray]:
        return self._lasting.centres

    @property
    def kept(self) -> float:
        return self._lasting.kept

    @cached_property
    def widening(self) -> Any:
        if not (self._index and isinstance(drift := self._model.effects.local, Drift)):
            return 1.0
        task = np.broadcast_to(self._task, len(self._index.times))
        return drift.deviation_scales(task, self._index)

    def joint(self, rows: Matrix, with_variance: bool = True) -> JointScores:
        # The shared effects' means are known already, and only local ones need the labels again.
        owner = self._owner if with_variance or self._model.effects.local else self._owner[:0]
        task = np.broadcast_to(self._task, rows.shape[0])
        rows = as_dense(rows)
        placements = self._model.placements(task, self._index, rows)
        return JointScores(self._model, self._labelled, owner, rows, task, placements)

    def block_effects(self, rows: Matrix) -> list[tuple[Block, np.ndarray]]:
        by_component = self.joint(rows, with_variance=False).block_means() if rows.shape[0] else ()
        return [
            (block, self.prior.levelled(self.kept * mixed(self.mixture_weights, means)))
            for block, means in by_component
        ]

    def _at(self, index: Index) -> "WithRandomEffects":
        return WithRandomEffects(self._lasting, self._labelled, self._owner, self._task, index)

    def _standstill(self, rows: Matrix) -> Standstill | None:
        if not (self._index and self.is_averaged and self.family.has_log_link):
            return None
        task = np.broadcast_to(self._task, rows.shape[0])
        return Standstill.of(self.prior, task, self._index, as_dense(rows))

    def _moments(self, rows: Matrix, with_variance: bool) -> tuple[Sequence, Sequence]:
        centres, n_scores = np.array(self._from_weights(rows)), self.family.n_scores
        covariances = np.zeros((*centres.shape, n_scores))
        if rows.shape[0]:
            standstill = self._standstill(rows)
            with_variance = with_variance or standstill is not None
            joint = self.joint(rows, with_variance)
            centres += self.kept * sum(means for _, means in joint.block_means())
            covariances = joint.covariances() if with_variance else covariances
            if standstill:
                still = self._at(standstill.index).joint(standstill.rows).covariances()
                centres -= standstill.inflation(
                    self.family, self.widening**2 * covariances[..., 0], still[..., 0]
                )
        if n_scores > 1:
            return [*centres], [*map(differences, covariances)]
        return [*centres], [*covariances[..., 0]]

    def covariance(self, component: int, rows: Matrix, contrasts: np.ndarray | None) -> np.ndarray:
        """Between rows of any tasks."""
        contrasts = np.ones((rows.shape[0], 1)) if contrasts is None else contrasts
        one_by_one = contrasts[..., None] * np.eye(len(contrasts))[:, None]
        return np.einsum(
            "ns,nsm->nm", contrasts, self.joint(rows).covariance_times(component, one_by_one)
        )


Compute: TypeAlias = Callable[[Predictive, Matrix], np.ndarray]


class Fit(ABC):
    """Its methods take a user's rows."""

    prior: Prior
    family: Family
    schema: Schema

    @abstractmethod
    def apply(self, compute: Compute, X: Any) -> np.ndarray: ...

    @property
    def given_prior(self) -> Prior:
        """Before any of its terms moved."""
        return self.prior

    def announce_new_groups(self, X: Any) -> None:
        self.prior.announce_new_groups(X)

    def as_fitted(self) -> Any:
        return self

    @property
    def classes(self) -> np.ndarray:
        return np.array(self.schema.classes or (0, 1))

    def predictions(self, X: Any) -> np.ndarray:
        """The likeliest class, or the number that the family predicts."""
        predicted = self.apply(Predictive.predicted, X)
        warn_if_past_the_follow_up(self.family, predicted)
        return predicted if predicted.ndim == 1 else self.classes[predicted.argmax(axis=1)]

    def intervals(self, X: Any, level: float) -> np.ndarray:
        ends = self.apply(lambda fit, rows: fit.interval(rows, level), X)
        warn_if_off_the_scale(self.family, ends)
        return ends

    def survival_curves(self, X: Any, times: Any) -> np.ndarray:
        try:
            at = np.array(times, dtype=float, ndmin=1)
        except (TypeError, ValueError):
            at = np.empty(0)
        if at.ndim != 1 or not len(at) or not (np.isfinite(at) & (at >= 0)).all():
            raise InputError(
                "The times must be a list of numbers of zero or more, in the label's units."
            )
        return self.apply(lambda fit, rows: fit.survival(rows, at), X)


def tails(level: float) -> tuple[float, float]:
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a share between 0 and 1, such as 0.9.")
    return (1 - level) / 2, (1 + level) / 2
