"""Terms that all the old tasks fit together: wide categories' levels, words, and trees."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.methods.design import Design
from hbprior.methods.empirical_bayes.boosting import boost
from hbprior.methods.empirical_bayes.leftover import Leftover
from hbprior.methods.empirical_bayes.wide import learn_levels
from hbprior.methods.empirical_bayes.wording import learn_words
from hbprior.terms.forest import Forest
from hbprior.terms.trees import Trees


def with_shared_effects(design: Design, leftover: Leftover) -> tuple[Design, Leftover]:
    """With each wide category and text column that gains on the tasks that it did not see."""
    learners: dict[str, Any] = dict.fromkeys(design.wide, learn_levels)
    for name, learn in (learners | dict.fromkeys(design.tasks.texts, learn_words)).items():
        if found := learn(pd.DataFrame(design.tasks.X)[name], leftover):
            term, effects = found
            design = design.with_scores(term, effects / term.scale, np.diag(term.scale))
            leftover = leftover.moved(effects)
    return design, leftover


def with_trees(
    design: Design, plain: Design, leftover: Leftover, shifts: np.ndarray, rng: np.random.Generator
) -> Design | None:
    """With two scores on the `plain` design's columns, each worth half to begin with.

    One is boosted across the tasks, and also learns what tells them apart. The other is boosted
    from each row's task's own level, `shifts`, and so learns the shape that holds within them.
    """
    layout, rows, shape = plain.layout, np.asarray(plain.rows), leftover.scores.shape
    inputs, fixed = rows[:, layout.is_slope], design.problem.offset.reshape(shape)
    starts = (replace(leftover, scores=fixed + each).centred() for each in (0, shifts))
    if not (grown := [found for start in starts if (found := boost(inputs, start, rng))]):
        return None
    forests = tuple(Forest.side_by_side(each, shape[1]) for each in zip(*grown, strict=True))
    held_out = np.zeros((shape[0], len(grown) * shape[1]))
    for fold, forest in enumerate(forests):
        out = leftover.fold == fold
        held_out[out] = forest.scores(inputs[out], held_out.shape[1])
    centre = held_out.mean(axis=0)
    scale = np.full(len(centre), (held_out - centre).std())
    columns = (held_out - centre) / scale
    given = np.tile(np.eye(shape[1]), (len(grown), 1)) * scale[:, None] / len(grown)
    return design.with_scores(
        Trees(*plain.imitation(columns), forests, centre, scale), columns, given
    )
