"""Rows in equal blocks of one task each, so that scores are a batch of small matrix products.

Looking up each row's own weights instead makes a gradient about four times as slow.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

_ROWS_A_BLOCK_COSTS = 4
_LONGEST = 256


def in_blocks(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """X becomes (blocks, rows, features), with a `task` for each block. Padding has no effect."""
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
    # Padding repeats a real row, since a label of zeros may be one whose loss is not finite.
    rows = np.zeros(len(is_row), int)
    rows[is_row] = np.argsort(task, kind="stable")
    blocked = {
        name: arguments[name][rows] for name in ("y", "offset", "levels") if name in arguments
    }
    if "weight" in arguments:
        blocked["weight"] = arguments["weight"][rows] * is_row
    blocked["X"] = (arguments["X"][rows] * is_row[:, None]).reshape(n_blocks.sum(), size, -1)
    return {**arguments, **blocked, "task": np.repeat(np.arange(len(counts)), n_blocks)}
