"""A banded Cholesky factor cut into small dense panels, to solve for many columns at once.

LAPACK's banded solver takes one number at a time. Here every panel is solved by itself in one
matrix product, and only the few values that reach the next panel are passed along in a loop.
"""

import numpy as np

_NODES_IN_A_PANEL = 8


class Panels:
    """`band` is the lower factor L of a block tridiagonal matrix, as SciPy stores it."""

    def __init__(self, band: np.ndarray) -> None:
        self._width, self._n_states = len(band) // 2, band.shape[1]
        size = _NODES_IN_A_PANEL * self._width
        padded = np.pad(band, [(0, 0), (0, -self._n_states % size)])
        padded[0, self._n_states :] = 1

        # Each panel's columns of L: its own rows, and then those that they reach in the next.
        offset, column = np.indices((len(band), size))
        columns = np.zeros((padded.shape[1] // size, size + len(band), size))
        columns[:, offset + column, column] = padded.reshape(len(band), -1, size).swapaxes(0, 1)
        self._inverses = np.linalg.inv(columns[:, :size])
        reach = columns[:-1, size : size + self._width, -self._width :]
        self._from_earlier = self._inverses[1:, :, : self._width] @ reach
        self._from_later = self._inverses[:-1, -self._width :].mT @ reach.mT

    def solve(self, right: np.ndarray) -> np.ndarray:
        """(LLᵀ)⁻¹ · `right`"""
        n_panels, size, _ = self._inverses.shape
        values = np.pad(right, [(0, n_panels * size - len(right)), (0, 0)])
        values = self._inverses @ values.reshape(n_panels, size, -1)
        for panel, coupling in enumerate(self._from_earlier):
            values[panel + 1] -= coupling @ values[panel, -self._width :]
        values = self._inverses.mT @ values
        for panel in reversed(range(n_panels - 1)):
            values[panel] -= self._from_later[panel] @ values[panel + 1, : self._width]
        return values.reshape(n_panels * size, -1)[: self._n_states]
