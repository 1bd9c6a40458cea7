"""The prior: all that a new task needs from the old ones, as one immutable value."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from hbprior.families.family import Family
from hbprior.latent.belief import NO_LABELS, Belief, Rule
from hbprior.latent.blocks import Index, RandomEffects
from hbprior.latent.distributions import Mixture
from hbprior.latent.estimates import Estimates
from hbprior.latent.layout import TASK_MEANS, Layout
from hbprior.latent.rows import ROWS_AT_ONCE, Features
from hbprior.value import Value


@dataclass(frozen=True, eq=False)
class Schema(Value):
    """How the old tasks' labels relate, and what their columns were called.

    `classes` are the shared labels, if known. If those were merged from a graded label,
    `grades` holds the values behind each of the two. A fit's `columns` are those of the frame
    that it was given, if it was, with "" for a name that is not a string.
    """

    shared: bool
    classes: tuple[Any, ...] = ()
    grades: tuple[tuple[Any, ...], ...] = ()
    task_column: str = "task"
    label_column: str = "label"
    text_column: str | None = None
    columns: tuple[str, ...] = ()

    @property
    def class_of(self) -> dict[Any, Any]:
        """The class for each label value that is known."""
        merged = zip(self.classes, self.grades, strict=False)
        graded = {value: name for name, values in merged for value in values}
        return {name: name for name in self.classes} | graded


@dataclass(frozen=True, eq=False)
class OldTasks(Value):
    """Each old task's name, its chance of being in each cluster, and its weights."""

    names: tuple[Any, ...]
    membership: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Origin(Value):
    """Where a prior came from. It is only ever shown, and shapes no prediction."""

    method: str
    n_tasks: int = 0
    n_rows: int = 0
    facts: dict[str, Any] = field(default_factory=dict)
    tasks: OldTasks | None = None
    estimates: Estimates | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Prior(Value):
    """score = layout(row) · weights + `random_effects`,  label ~ family(score),  weights ~ belief.

    With random effects, the belief is given those, and they hold the doubt in μ.

    With many classes of the new task's own, Laplace's method is exact up to `largest_joint`
    informed weights in all. Past that, every class is taken to have the typical curvature. If it
    `is_variational`, a posterior over one score is the variational Gaussian rather than Laplace's.
    One that `is_stated` came from no old task, so it knows neither its outcome nor any noise.
    """

    layout: Layout
    family: Family
    belief: Belief
    schema: Schema
    origin: Origin
    largest_joint: int = 1200
    is_variational: bool = False
    is_stated: bool = False
    random_effects: RandomEffects | None = None

    @property
    def label_parts(self) -> dict[str, str]:
        """The column for each of the family's `parts`."""
        return getattr(self.layout.reader, "label_parts", {})

    def mixture(self, counts: np.ndarray) -> Mixture:
        """A new task's weights, with any doubt in μ."""
        return self._marginal if self.random_effects else self.belief.mixture(self.layout, counts)

    @cached_property
    def _marginal(self) -> Mixture:
        assert self.random_effects
        shift = self.random_effects.mean_shift[: self.n_weights]
        return self.belief.mixture(self.layout, NO_LABELS).shifted(shift)

    def index_of(self, X: Features) -> Index | None:
        """Where accepted rows are in the blocks, if there are any."""
        return self.random_effects.index(pd.DataFrame(X)) if self.random_effects else None

    def knowing(self, X: Features) -> Self:
        """With a level for each group that is new in these accepted rows."""
        if not self.random_effects:
            return self
        return replace(self, random_effects=self.random_effects.knowing(pd.DataFrame(X)))

    def announce_new_groups(self, X: Any) -> None:
        """Among a user's rows."""
        if self.random_effects and isinstance(X, pd.DataFrame):
            blocks = {block.source: block for block in self.random_effects.every_block}
            for block in blocks.values():
                block.announce_new(X)

    def anonymised(self) -> Self:
        """As it may be saved or handed on. A fit to the old tasks themselves needs the whole."""
        terms = tuple(term.anonymised() for term in self.layout.terms)
        effects = self.random_effects and self.random_effects.anonymised()
        if terms == self.layout.terms and effects is self.random_effects:
            return self
        return replace(self, layout=replace(self.layout, terms=terms), random_effects=effects)

    def rule(self, counts: np.ndarray) -> Rule:
        return self.belief.rule(self.layout, counts)

    @property
    def n_weights(self) -> int:
        """Classes that the old tasks shared each have weights of their own."""
        return self.family.n_scores * self.layout.width

    @property
    def rows_at_once(self) -> int:
        return max(ROWS_AT_ONCE // self.family.n_scores**2, 16)

    def levelled(self, by_score: np.ndarray) -> np.ndarray:
        """Shared classes' scores or weights about their mean, which no probability depends on."""
        is_many = self.family.n_scores > 1
        return by_score - by_score.mean(axis=-1, keepdims=True) if is_many else by_score

    @property
    def task_means(self) -> Any:
        """The term that holds what tasks' labelled rows averaged, or None."""
        return next((term for term in self.layout.terms if term.name == TASK_MEANS), None)

    def having(self, task_means: Any, random_effects: RandomEffects | None) -> Self:
        """With the two parts that a fit moves, where they are not None."""
        if task_means is None and random_effects is None:
            return self
        layout = self.layout.with_term(task_means) if task_means else self.layout
        return replace(self, layout=layout, random_effects=random_effects or self.random_effects)

    def held_out(self, fold: int) -> Self:
        """With the pooled terms that never saw that fold of the old tasks; all of them for -1."""
        if fold < 0:
            return self
        return replace(self, layout=self.layout.held_out(fold))

    @property
    def awaits_pool(self) -> bool:
        """Whether this prior uses unlabelled rows and has been given none."""
        return self.belief.adapts(self.layout) and not self.layout.pool_size

    def suited_to(self, X: Any) -> Self:
        layout = self.belief.layout_for(self.layout, X)
        return self if layout is self.layout else replace(self, layout=layout)

    def adapt(self, X: Any) -> Self:
        """This prior fitted to the new task's unlabelled rows, in place of any earlier ones.

        Methods that have no use for unlabelled rows return the prior itself.

        Args:
            X: The new task's documents or embeddings.

        Returns:
            The adapted prior. This one does not change.
        """
        if not self.belief.adapts(self.layout):
            return self
        layout = self.belief.layout_for(self.layout, X)
        layout, belief = self.belief.adapt(layout, layout.accept(X))
        return replace(self, layout=layout, belief=belief)
