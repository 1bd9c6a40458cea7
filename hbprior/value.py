"""Immutable values: frozen dataclasses whose arrays are read-only too."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Value:
    def __post_init__(self) -> None:
        self.__setstate__(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: read_only(value) for name, value in state.items()})

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # so that sklearn.clone keeps a prior, and copies nothing


def read_only(value: Any) -> Any:
    """A view that cannot be written to. The caller's own array stays as it was."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    elif isinstance(value, dict) and any(isinstance(item, np.ndarray) for item in value.values()):
        value = {name: read_only(item) for name, item in value.items()}
    elif isinstance(value, sparse.csr_array) and value.data.flags.writeable:
        value = value.sorted_indices()  # or SciPy would try to sort them in place
        value.data, value.indices, value.indptr = map(
            read_only, (value.data, value.indices, value.indptr)
        )
    return value
