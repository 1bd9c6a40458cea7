"""Kinds of record that version 2 files hold, but that are no longer written."""

from collections.abc import Callable
from typing import Any

from hbprior.methods.blocks.belief import BlockVariances

# Each takes the record's fields by their names in the file.
RETIRED: dict[str, Callable[..., Any]] = {
    "block-variances": lambda trust, **rest: BlockVariances.single(pooled_weight=trust, **rest),
}
