"""Further groups, on their way into the sampler and back into a prior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hbprior.features.effects import Groups
from hbprior.hierarchical.problems import MOST_WEIGHTS, Values
from hbprior.inference.sweeps import Latent
from hbprior.latent.markov import Process
from hbprior.messages import InputError


@dataclass(frozen=True, eq=False)
class SampledGroups:
    """The levels of all the kinds of group are numbered together. There may be none."""

    latent: Latent

    def __post_init__(self) -> None:
        if (count := len(self._group_of)) > MOST_WEIGHTS:
            raise InputError(
                f"This is too large for NUTS: the groups have {count:,} levels, and the limit is "
                f"{MOST_WEIGHTS:,}. Shrink it with --most-tasks or --rows-per-task."
            )

    @property
    def _terms(self) -> list[Groups]:
        return [term for term in self.latent.terms if isinstance(term, Groups)]

    @cached_property
    def _group_of(self) -> np.ndarray:
        return np.array([k for k, term in enumerate(self._terms) for _ in term.levels], int)

    @cached_property
    def _levels(self) -> np.ndarray:
        firsts = self._group_of.searchsorted(np.arange(len(self._terms)))
        return self.latent.keys.astype(int) + firsts

    @property
    def arguments(self) -> dict[str, np.ndarray]:
        return {"levels": self._levels, "group_of": self._group_of} if self._terms else {}

    @property
    def names(self) -> dict[str, list[str]]:
        levels = [f"{term.column}={level}" for term in self._terms for level in term.levels]
        return {"group": [term.column for term in self._terms], "level": levels}

    def stated(self, sampled: Values, unit: float) -> dict[str, np.ndarray]:
        """`group_effects` has a last axis of scores only if a row has several."""
        if "group_z" not in sampled:
            return {}
        signed = unit * sampled["group_signed"]
        effects = signed[..., self._group_of, None] * sampled["group_z"]
        effects = effects if effects.shape[-1] > 1 else effects[..., 0]
        return {"group_sigma": np.abs(signed), "group_effects": effects}

    def scores(self, stated: Values) -> Any:
        """What they add to each row in each draw."""
        if "group_effects" not in stated:
            return 0
        return sum(stated["group_effects"][:, each] for each in self._levels.T)

    def terms(self, stated: Values) -> Iterator[Groups]:
        """Each level is the Gaussian with its draws' moments, and no wider than a new level."""
        for k, term in enumerate(self._terms):
            spread, count = np.sqrt(np.mean(stated["group_sigma"][:, k] ** 2)), len(term.levels)
            states = stated["group_effects"][:, self._group_of == k] / spread
            states = states.reshape(len(states), count, term.n_scores)
            precision = 1 / states.var(axis=0).clip(1e-9, 1)
            yield replace(
                term,
                process=Process.of_levels(spread),
                owner=np.arange(count),
                times=np.zeros(count),
                precision=(precision - 1)[..., None] * np.eye(term.n_scores),
                pull=precision * states.mean(axis=0),
            )
