"""Further groups, on their way into the sampler and back into a prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hbprior.features.blocks import Groups
from hbprior.hierarchical.problems import MOST_WEIGHTS, Variables
from hbprior.latent.blocks import Nodes, RandomEffects
from hbprior.latent.markov import Process
from hbprior.learning.design import Design
from hbprior.messages import InputError


@dataclass(frozen=True, eq=False)
class SampledGroups:
    """The levels of all the kinds of group are numbered together. There may be none."""

    design: Design

    def __post_init__(self) -> None:
        if (count := len(self._group_of)) > MOST_WEIGHTS:
            raise InputError(
                f"This is too large for NUTS: the groups have {count:,} levels, and the limit is "
                f"{MOST_WEIGHTS:,}. Shrink it with --most-tasks or --rows-per-task."
            )

    @property
    def _blocks(self) -> list[Groups]:
        return [block for block in self.design.random_blocks if isinstance(block, Groups)]

    @cached_property
    def _group_of(self) -> np.ndarray:
        return np.array([k for k, block in enumerate(self._blocks) for _ in block.levels], int)

    @cached_property
    def _levels(self) -> np.ndarray:
        firsts = self._group_of.searchsorted(np.arange(len(self._blocks)))
        assert self.design.index
        levels = [self.design.index.levels[block.column] for block in self._blocks]
        return np.column_stack(levels) + firsts

    @property
    def arguments(self) -> dict[str, np.ndarray]:
        return {"levels": self._levels, "group_of": self._group_of} if self._blocks else {}

    @property
    def names(self) -> dict[str, list[str]]:
        levels = [f"{block.column}={level}" for block in self._blocks for level in block.levels]
        return {"group": [block.column for block in self._blocks], "level": levels}

    def stated(self, sampled: Variables, unit: float) -> dict[str, np.ndarray]:
        """`group_effects` has a last axis of scores only if a row has several."""
        if "group_z" not in sampled:
            return {}
        signed = unit * sampled["group_signed"]
        effects = signed[..., self._group_of, None] * sampled["group_z"]
        effects = effects if effects.shape[-1] > 1 else effects[..., 0]
        return {"group_sigma": np.abs(signed), "group_effects": effects}

    def scores(self, stated: Variables) -> Any:
        """What they add to each row in each draw."""
        if "group_effects" not in stated:
            return 0
        return sum(stated["group_effects"][:, levels] for levels in self._levels.T)

    def effects(self, stated: Variables, n_weights: int) -> RandomEffects | None:
        """Each level is the Gaussian with its draws' moments, and no wider than a new level."""
        blocks = []
        for k, block in enumerate(self._blocks):
            spread, count = np.sqrt(np.mean(stated["group_sigma"][:, k] ** 2)), len(block.levels)
            states = stated["group_effects"][:, self._group_of == k] / spread
            states = states.reshape(len(states), count, -1)
            means, variances = states.mean(axis=0), states.var(axis=0).clip(1e-9, 1)
            precision = (1 / variances - 1)[..., None] * np.eye(states.shape[2])
            known = Nodes(np.arange(count), np.zeros(count), precision, means[..., None])
            blocks.append(replace(block, process=Process.of_levels(spread), known=known))
        return RandomEffects.of(blocks, n_weights) if blocks else None
