"""Kinds of record, and fields, that version 2 files hold but that are no longer written."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hbprior.inference.many import Block, ManyFitted
from hbprior.latent.posterior import Posterior, Subspace
from hbprior.learning.text.belief import BlockVariances


def _one_task(subspace: Subspace, trust: np.ndarray | None = None, **rest: Any) -> Posterior:
    return Posterior.of_one(columns=subspace.columns, basis=subspace.basis, inlier=trust, **rest)


def _many_tasks(blocks: tuple = (), singles: tuple = (), **rest: Any) -> ManyFitted:
    alone = (Block(np.array([task]), own) for task, own in enumerate(singles) if own)
    return ManyFitted(blocks=(*blocks, *alone), **rest)


# Each takes the record's fields by their names in the file.
RETIRED: dict[str, Callable[..., Any]] = {
    "block-variances": lambda trust, **rest: BlockVariances.single(pooled_weight=trust, **rest),
    "posterior": _one_task,
    "subspace": Subspace,
    "many": _many_tasks,
}
