"""Curved effects: the scores of trees that all the old tasks fit together."""

from dataclasses import replace

import numpy as np

from hbprior.features.forest import Forest
from hbprior.features.trees import Trees
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.boosting import SHAPES, boost, could_gain
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals


def with_trees(
    design: Design,
    plain: Design,
    residuals: WorkingResiduals,
    starts: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> Design | None:
    """With two scores on the `plain` design's columns, each worth half to begin with.

    One is boosted across the tasks, and also learns what tells them apart. The other is boosted
    from each task's own level, and so learns the shape that holds within them.
    """
    inputs, shape = np.asarray(plain.rows)[:, plain.layout.is_slope], residuals.scores.shape
    if not could_gain(inputs, residuals, rng):
        return None
    grown, shapes = list[list[Forest]](), SHAPES
    for start in reversed(starts):
        fixed = replace(residuals, scores=start).centred()
        found, best = boost(inputs, fixed, rng, shapes)
        grown, shapes = [found] * bool(found) + grown, (best,)
    if not grown:
        return None
    forests = tuple(Forest.side_by_side(each, shape[1]) for each in zip(*grown, strict=True))
    held_out = np.zeros((shape[0], len(grown) * shape[1]))
    for fold, forest in enumerate(forests):
        out = residuals.fold == fold
        held_out[out] = forest.scores(inputs[out], held_out.shape[1])
    centre = held_out.mean(axis=0)
    scale = np.full(len(centre), (held_out - centre).std())
    columns = (held_out - centre) / scale
    given = np.tile(np.eye(shape[1]), (len(grown), 1)) * scale[:, None] / len(grown)
    return design.with_scores(
        Trees(*plain.imitation(columns), forests, centre, scale), columns, given
    )
