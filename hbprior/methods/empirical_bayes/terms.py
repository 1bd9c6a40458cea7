"""Choosing a table's terms: each is kept only if it raises the evidence."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.methods.design import Design
from hbprior.methods.empirical_bayes.bending import with_bends
from hbprior.methods.empirical_bayes.evidence import Evidence
from hbprior.methods.empirical_bayes.leftover import Leftover, least_gain
from hbprior.methods.empirical_bayes.pooled import with_shared_effects, with_trees
from hbprior.methods.empirical_bayes.search import LAPLACE_ERROR, OneCluster, one_cluster
from hbprior.model.family import Residuals

_DOUBT_A_ROW, _MOST_DOUBT = 0.01, 100.0  # nats


class Candidate(NamedTuple):
    design: Design
    evidence: Evidence
    start: OneCluster
    facts: dict[str, Any]


class Chooser(NamedTuple):
    """`evidence_of` takes a design and some tasks' rows. The `sample` of tasks is the judge."""

    evidence_of: Callable[[Design, list[np.ndarray]], Evidence]
    sample: list[np.ndarray]
    fold_of: np.ndarray

    def best(self, plain: Design, curves: bool, rng: np.random.Generator) -> Candidate:
        linear = self._fitted(plain)
        if not plain.tasks.schema.shared or not (curves or plain.wide or plain.tasks.texts):
            return linear
        leftover, shifts = self._leftover(linear)
        design, leftover = with_shared_effects(plain, leftover)
        linear = linear if design is plain else self._fitted(design)
        if not curves:
            return linear
        # The trees score each task without having seen it, so the evidence is a fair judge.
        if not (
            curved := self._if_better(with_trees(design, plain, leftover, shifts, rng), linear)
        ):
            said = "none, since trees gained nothing on held-out old tasks"
            return linear._replace(facts={"curved_effects": said})
        gain = np.expm1(_gain(curved, linear) / len(linear.evidence.positions))
        said = f"trees, which made each label of held-out old tasks {gain:.1%} likelier"
        bent = self._if_better(with_bends(curved.design, plain, self._leftover(curved)[0]), curved)
        said += "; and a curve for each task" * bool(bent)
        return (bent or curved)._replace(facts={"curved_effects": said})

    def _fitted(self, design: Design) -> Candidate:
        evidence = self.evidence_of(design, self.sample)
        start = one_cluster(evidence, design.family, design.tasks.schema.shared)
        return Candidate(design, evidence, start, {})

    def _if_better(self, design: Design | None, other: Candidate) -> Candidate | None:
        n_rows = len(other.evidence.positions)
        least = least_gain(n_rows) + LAPLACE_ERROR * other.evidence.n_tasks
        if other.design.family.outcome == "classes":  # the evidence flatters a larger model most
            least += min(_DOUBT_A_ROW * n_rows, _MOST_DOUBT)
        found = None if design is None else self._fitted(design)
        return found if found and _gain(found, other) > least else None

    def _leftover(self, candidate: Candidate) -> tuple[Leftover, np.ndarray]:
        """What the tasks' own fits leave, and how far each row's task lies from the mean task."""
        design, evidence, (_, estimate), _ = candidate
        if len(self.sample) < len(design.tasks):
            evidence = self.evidence_of(design, design.tasks.members)
        order = np.argsort(evidence.positions)
        residuals = Residuals(*(each[order] for each in evidence(estimate.population).residuals))
        leftover, (rows, offset, *_) = (
            Leftover.of(estimate.family, residuals, self.fold_of),
            design.problem,
        )
        usual = rows @ estimate.means.values.reshape(design.given.T.shape).T
        apart = pd.DataFrame(leftover.scores - usual - offset.reshape(usual.shape))
        return leftover, apart.groupby(design.tasks.index).transform("mean").to_numpy()


def _gain(candidate: Candidate, other: Candidate) -> float:
    return candidate.start.full.net_evidence - other.start.full.net_evidence
