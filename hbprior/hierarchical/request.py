"""What `sample` was asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.features.kinds import TEXT
from hbprior.hierarchical.nuts import Sampler
from hbprior.learning.method import require

MOST_WORDS = 300
_ROWS_PER_TASK = {TEXT: 60}


@dataclass(frozen=True, eq=False)
class Request:
    """The settings are `sample`'s. Those of the `hyperpriors` go to the model by name."""

    words: int
    rows_per_task: int | None
    most_tasks: int | None = None
    pool: Sequence[str] = ()
    hyperpriors: dict[str, Any] = field(default_factory=dict)
    sampler: Sampler = field(default_factory=Sampler)
    folds: int = 0
    n_jobs: int | None = None
    pair_features: Any = None

    def __post_init__(self) -> None:
        require(self.folds == 0 or self.folds >= 2, "folds", self.folds, "0, or 2 or more")
        require(2 <= self.words <= MOST_WORDS, "words (--words)", self.words, f"2 to {MOST_WORDS}")
        for setting in ("rows_per_task", "most_tasks"):
            value = getattr(self, setting)
            require(value is None or value >= 2, setting, value, "2 or more")
        for setting, value in self.hyperpriors.items():
            values = np.asarray([*value.values()] if isinstance(value, Mapping) else value)
            is_valid = values.dtype.kind in "iuf" and ((values > 0) & (values < np.inf)).all()
            require(bool(is_valid), setting, value, "above 0")

    def some_tasks(self, tasks: Tasks, rng: np.random.Generator) -> Tasks:
        return tasks.subset(np.sort(rng.permutation(len(tasks))[: self.most_tasks]))

    def some_rows(self, tasks: Tasks, rng: np.random.Generator) -> Tasks:
        most = self.rows_per_task or _ROWS_PER_TASK.get(tasks.kind, len(tasks.y))
        kept = [
            rows if len(rows) <= most else np.sort(rng.permutation(rows)[:most])
            for rows in tasks.members
        ]
        return tasks.regrouped(kept, tasks.names)
