"""Rows in equal blocks of one task each, so that scores are a batch of small matrix products.

Looking up each row's own weights instead makes a gradient about four times as slow.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

_ROWS_A_BLOCK_COSTS = 4
_LONGEST = 256


def in_blocks(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """X becomes (blocks, rows, features), with a `task` for each block. Padding is zero."""
    task = arguments["task"]
    counts = np.bincount(task)
    size = min(
        range(1, _LONGEST + 1),
        key=lambda size: np.ceil(counts / size).sum() * (size + _ROWS_A_BLOCK_COSTS),
    )
    n_blocks = -(-counts // size)
    is_row = np.concatenate(
        [np.arange(n * size) < count for n, count in zip(n_blocks, counts, strict=True)]
    )
    order = np.argsort(task, kind="stable")

    def padded(values: np.ndarray) -> np.ndarray:
        found = np.zeros((len(is_row), *values.shape[1:]), values.dtype)
        found[is_row] = values[order]
        return found

    found = {
        name: padded(arguments[name]) for name in ("y", "offset", "weight") if name in arguments
    }
    found["X"] = padded(arguments["X"]).reshape(n_blocks.sum(), size, -1)
    return {**arguments, **found, "task": np.repeat(np.arange(len(counts)), n_blocks)}
