"""A prior with random effects, in the form that both its fit and its predictions take."""

from typing import NamedTuple

import numpy as np

from hbprior.families.family import Family
from hbprior.inference.batched_rows import BatchedRows
from hbprior.inference.elimination import narrowed, scores_of
from hbprior.inference.labelled import Labelled
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.blocks import Index, Placement, RandomEffects
from hbprior.latent.distributions import OWN_CLASS_SCALE
from hbprior.latent.markov import Process
from hbprior.latent.prior import Prior


class Component(NamedTuple):
    """Given the shared effects, a task's weights are `mean` + `root` · z."""

    mean: np.ndarray
    root: np.ndarray
    family: Family


class JointModel:
    """`family` may have classes that the old tasks did not. Each then has weights and effects of
    its own, like those of the prior's one score.
    """

    def __init__(self, prior: Prior, family: Family, effects: RandomEffects) -> None:
        self.prior, self.n_scores, self.effects = prior, family.n_scores, effects
        self.mixture = prior.belief.mixture(prior.layout, NO_LABELS)
        n_copies = family.n_scores // prior.family.n_scores
        self._scale = OWN_CLASS_SCALE if n_copies > 1 else 1.0
        self.components = [
            Component(
                np.tile(gaussian.mean, n_copies),
                np.kron(self._scale * np.eye(n_copies), gaussian.covariance.dense_root()),
                component_family,
            )
            for gaussian, component_family in self.mixture.with_families(family)
        ]
        n_weights = family.n_scores * prior.layout.width
        self.mean_shift = np.tile(effects.mean_shift, (n_weights // len(effects.mean_shift), 1))

    def placements(
        self, task: np.ndarray, index: Index | None, rows: np.ndarray
    ) -> list[Placement]:
        """In each block. Rows with no `index` only read a task's weights, and load on none."""
        if index is None:
            nowhere, blocks = np.zeros(len(task), int), self.effects.every_block
            return [
                Placement(nowhere, 0.0 * nowhere, 0 * block.process.multipliers(rows))
                for block in blocks
            ]
        placements = (block.placement(task, index, rows) for block in self.effects.every_block)
        return [placement.scaled(self._scale) for placement in placements]

    def evened_placements(self, labelled: Labelled, owner: np.ndarray) -> list[Placement]:
        """To go with the rows of `labelled.evened`."""
        rows = np.asarray(labelled.rows)
        placements = self.placements(owner, labelled.index, rows)
        noise = self.prior.layout.noise_scales(rows)
        return placements if noise is None else [part.scaled(1 / noise) for part in placements]

    def batched(
        self, rows: np.ndarray, task: np.ndarray, placements: list[Placement]
    ) -> BatchedRows:
        """Its tasks are numbered in the order of their positions in `task`."""
        sizes, members = np.unique(task, return_counts=True)[1], np.argsort(task, kind="stable")
        return BatchedRows(rows, sizes, members, self.n_scores, self.effects, placements)

    def design(self, rows: BatchedRows, batch: int, component: Component) -> np.ndarray:
        return narrowed(scores_of(rows.rows[batch], component.root))

    @property
    def local_process(self) -> Process | None:
        return self.effects.local.process if self.effects.local else None
