"""One task that was taken from a fit of many: what only the others say of the shared effects.

That fit left those effects as functions of factors ξ ~ N(0, I), with this task's labels in them.
Its sites gave ξ a precision P and an information vector h. As in expectation propagation (Minka
2001), dividing them out leaves the cavity, with the precision I − P and the information −h.
"""

from dataclasses import replace

import numpy as np

from hbprior.inference.elimination import scores_of
from hbprior.inference.fitted import Fitted
from hbprior.inference.joint_model import JointModel
from hbprior.inference.shared import Eliminated, SharedSystem
from hbprior.inference.sites import Sites
from hbprior.latent.blocks import Block, RandomEffects

# Of ξ's precision in any direction. Where draws stand in for the covariance, P can pass 1 by luck.
_MOST_REMOVED = 0.95
_TOLERANCE = 1e-9


def ready_to_refit(fitted: Fitted) -> Fitted:
    """With a given prior that holds none of its labels, so that a refit counts them once."""
    before, after = fitted.before, fitted.prior.random_effects
    if not (before and after and fitted.prior.schema.shared and len(fitted.labelled.y)):
        return fitted
    if not np.array_equal(before.mean_shift, after.mean_shift):  # the labels came after `before`
        return fitted
    system = _counted_again(fitted, replace(before, local=after.local))
    return replace(fitted, before=_restated(before, _cavity(system)))


def _counted_again(fitted: Fitted, effects: RandomEffects) -> SharedSystem:
    """With the task's sites as they were fitted. ξ then has the precision I + P."""
    labelled, model = fitted.labelled, JointModel(fitted.prior, fitted.family, effects)
    assert labelled.sites is not None
    owner, evened = np.zeros(len(labelled.y), int), labelled.evened(fitted.prior)
    rows = model.batched(np.asarray(evened.rows), owner, model.evened_placements(labelled, owner))
    [batch], [columns] = rows.batches, rows.rows

    by_component = []
    for k, component in enumerate(model.components):
        stored = batch.take(labelled.sites[:, k]) * batch.real[..., None, None]
        by_component.append((Sites.from_stored(stored), model.design(rows, 0, component)))
    eliminations = rows.eliminations(0, by_component, model.local_process)
    prior_scores = (scores_of(columns, component.mean[:, None]) for component in model.components)
    task = [*map(Eliminated, eliminations, prior_scores, fitted.posterior.mixture_weights)]
    processes = [block.process for block in effects.blocks]
    return SharedSystem(rows, [task], processes, model.mean_shift, _TOLERANCE)


def _cavity(system: SharedSystem) -> np.ndarray:
    """The matrix that takes (1, new standard factors) to (1, ξ)."""
    variances, axes = np.linalg.eigh(system.best_approximation.factors_covariance)
    # P and h, along axes in which P is diagonal.
    precisions, information = 1 / variances - 1, system.mean[system.n_states :] @ axes / variances
    share_removed = _MOST_REMOVED / precisions.clip(_MOST_REMOVED)
    precisions_left = 1 - share_removed * precisions

    matrix = np.eye(1 + len(axes))
    matrix[1:, 0] = -axes @ (share_removed * information / precisions_left)
    matrix[1:, 1:] = axes / np.sqrt(precisions_left)
    return matrix


def _restated(effects: RandomEffects, to_old_factors: np.ndarray) -> RandomEffects:
    def restated(block: Block) -> Block:
        known = block.known and replace(block.known, means=block.known.means @ to_old_factors)
        return replace(block, known=known)

    blocks = tuple(map(restated, effects.blocks))
    return replace(effects, blocks=blocks, mean_shift=effects.mean_shift @ to_old_factors)
