"""Rows that are copies of one work, of which one is asked about and stands for the others."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from hbprior.labelling.decisions import Decisions


class Works:
    """Each of `groups` lists a work's rows, the best to show first. `given` rows have a label."""

    def __init__(
        self, groups: Sequence[Sequence[int]] = (), given: Mapping[int, Any] | None = None
    ) -> None:
        self.groups, self._given = groups, dict(given or {})
        self._group_of = {row: k for k, group in enumerate(groups) for row in group}
        self._untouched = {row: group[0] for group in groups for row in group[1:]}

    def copies(self, decisions: Decisions) -> dict[int, int]:
        """By copy, the row that stands for it: the first to be decided, or else the best.

        A row that was set apart, or that has another label than its work, is no copy.
        """
        if not self.groups:
            return {}
        decided, apart = self._given | decisions.decided(), set(decisions.apart)
        firsts: dict[int, int | None] = {self._group_of.get(row, -1): None for row in apart}
        firsts |= {self._group_of.get(it, -1): it for it in reversed(decided) if it not in apart}
        firsts.pop(-1, None)
        copies = self._untouched.copy()
        for k, first in firsts.items():
            rows = [row for row in self.groups[k] if row not in apart]
            for row in self.groups[k]:
                copies.pop(row, None)
            first = next(iter(rows), -1) if first is None else first
            label = decided.get(first)
            copies |= {it: first for it in rows if it != first and decided.get(it, label) == label}
        return copies


def members(copies: Mapping[int, int], rows: Collection[int]) -> dict[int, list[int]]:
    """Those of `rows` that stand for others, each with its copies."""
    each, firsts = (np.fromiter(it, int, len(copies)) for it in (copies, copies.values()))
    is_wanted, found = np.isin(firsts, list(rows)), dict[int, list[int]]()
    for copy, first in zip(each[is_wanted].tolist(), firsts[is_wanted].tolist(), strict=True):
        found.setdefault(first, []).append(copy)
    return found
