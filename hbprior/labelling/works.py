"""Records that are copies of one work, of which one is asked about and stands for the others."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from hbprior.files.references.fields import FIELDS
from hbprior.labelling.decisions import Decisions, Move, Refusal
from hbprior.labelling.duplicates import likeness, title_key


class _Grouping(NamedTuple):
    """Each work of several records, the best to show first. `work_of` has the placed records'."""

    groups: list[list[int]]
    group_of: dict[int, int]
    work_of: dict[int, str]
    undecided_copies: dict[int, int]

    @classmethod
    def of(cls, groups: list[list[int]], work_of: dict[int, str]) -> "_Grouping":
        group_of = {row: k for k, group in enumerate(groups) for row in group}
        return cls(
            groups, group_of, work_of, {row: group[0] for group in groups for row in group[1:]}
        )

    def group(self, row: int) -> list[int]:
        return self.groups[self.group_of[row]] if row in self.group_of else [row]


class Works:
    """`references` has each record's fields and its `work`. `given` rows have a label.

    People may place records in other works. A record that nobody has placed stays with those
    found to be its duplicates, and if they were parted, goes with the one most like it.
    """

    def __init__(
        self, references: pd.DataFrame | None = None, given: Mapping[int, Any] | None = None
    ) -> None:
        table = pd.DataFrame(columns=[*FIELDS, "source", "work"])
        self._records = records = table if references is None else references
        self._given = dict(given or {})
        # The copy to read has an abstract, and the most of the other fields.
        is_blank = records[list(FIELDS)] == ""
        best_first = np.lexsort((is_blank.sum(axis=1), is_blank["abstract"]))
        self._rank = np.argsort(best_first)
        copied = records["work"].iloc[best_first].loc[lambda work: work.duplicated(keep=False)]
        groups = [rows.tolist() for rows in copied.groupby(copied).groups.values()]
        self._detected = _Grouping.of(groups, {})
        self._latest: tuple[dict[str, str], _Grouping] = {}, self._detected

    @cached_property
    def names(self) -> list[str]:
        """For each record, one that outlasts other records coming and going.

        With a DOI it has a second word, which also outlasts a refreshed export.
        """
        records = self._records
        hashes = pd.util.hash_pandas_object(records.drop(columns=["source", "work"]), index=False)
        repeats = hashes.groupby(hashes.to_numpy()).cumcount()
        return [
            f"{hashed:x}-{k}"
            + f" {crc32(f'{doi.lower()} {title_key(title)}'.encode()):x}" * bool(doi)
            for hashed, k, doi, title in zip(
                hashes, repeats, records["doi"], records["title"], strict=True
            )
        ]

    @cached_property
    def row_named(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def renewed(self, placed: dict[str, str]) -> dict[str, str]:
        """A record that has left the input hands its place to its refreshed self."""
        if not (absent := [name for name in placed if " " in name and name not in self.row_named]):
            return placed
        heirs = defaultdict[str, deque[str]](deque)
        for name in self.names:
            if name not in placed:
                heirs[name.partition(" ")[2]].append(name)
        heir_of = {
            name: waiting.popleft() for name in absent if (waiting := heirs[name.partition(" ")[2]])
        }
        return {heir_of.get(name, name): work for name, work in placed.items()}

    def _grouping(self, placed: dict[str, str]) -> _Grouping:
        if placed != self._latest[0]:
            self._latest = dict(placed), self._regrouped(placed)
        return self._latest[1]

    def _regrouped(self, placed: dict[str, str]) -> _Grouping:
        work_of = {
            self.row_named[name]: work for name, work in placed.items() if name in self.row_named
        }
        untouched = []
        for group in self._detected.groups:
            if known := [row for row in group if row in work_of]:
                later = (row for row in group if row not in known)
                work_of |= {row: work_of[self._twin(row, known)] for row in later}
            else:
                untouched.append(group)
        by_work = defaultdict(list)
        for row in sorted(work_of, key=self._rank.__getitem__):
            by_work[work_of[row]].append(row)
        return _Grouping.of(
            untouched + [rows for rows in by_work.values() if len(rows) > 1], work_of
        )

    def _twin(self, row: int, others: Sequence[int]) -> int:
        records = self._records
        return max(others, key=lambda other: likeness(records.iloc[row], records.iloc[other]))

    def groups_of(self, decisions: Decisions, rows: Iterable[int]) -> list[list[int]]:
        """The works of several records that these rows belong to."""
        groups, group_of, *_ = self._grouping(decisions.placed)
        return [groups[k] for k in dict.fromkeys(group_of[row] for row in rows if row in group_of)]

    def given(self, decisions: Decisions) -> dict[int, Any]:
        return {row: decisions.label_now(label) for row, label in self._given.items()}

    def copies(self, decisions: Decisions) -> dict[int, int]:
        """By copy, the row that stands for it: the first to be decided, or else the best.

        A row that the input gives another label than its work's is no copy.
        """
        groups, group_of, _, undecided_copies = self._grouping(decisions.placed)
        if not groups:
            return {}
        given = self.given(decisions)
        decided, copies = given | decisions.decided(), undecided_copies.copy()
        firsts = {group_of[row]: row for row in reversed(decided) if row in group_of}
        for k, first in firsts.items():
            label = decided[first]
            for row in groups[k]:
                copies[row] = first
                if row == first or given.get(row, label) != label:
                    del copies[row]
        return copies

    def place(self, decisions: Decisions, rows: Collection[int], work: str) -> None:
        self._pin(decisions, rows)
        decisions.placed |= {self.names[row]: work for row in rows}

    def _pin(self, decisions: Decisions, rows: Iterable[int]) -> None:
        """Write down where these records and their duplicates are, so that no other follows."""
        grouping = self._grouping(decisions.placed)
        work_of = grouping.work_of.copy()
        for group in (grouping.group(row) for row in rows if row not in grouping.work_of):
            work_of |= dict.fromkeys(group, self.names[group[0]])
        decisions.placed = decisions.placed | {
            self.names[row]: work for row, work in work_of.items()
        }

    def move(
        self, decisions: Decisions, rows: Collection[int], to: int | None, stamp: int, who: str
    ) -> Move:
        """Into the work of the row `to`, or with None into a new one. Answers stay as given."""
        group = self._grouping(decisions.placed).group
        if not rows or any(not 0 <= row < len(self.names) for row in (*rows, to or 0)):
            raise Refusal("Only the input's references can be moved between works.")
        if to is None and {*rows} == {*group(min(rows))}:
            raise Refusal("That is a work of its own already.")
        if to is not None and {*rows} <= {*group(to)}:
            raise Refusal("Those records are one work already.")
        pinned = replace(decisions)
        self._pin(pinned, [*rows] if to is None else [*rows, to])
        work = str(stamp) if to is None else pinned.placed[self.names[to]]
        origins = {self.names[row]: pinned.placed[self.names[row]] for row in rows}
        self._regroup(decisions, pinned.placed | dict.fromkeys(origins, work))
        decisions.moves.append(Move(stamp, who, work, origins))
        return decisions.moves[-1]

    def undo_move(self, decisions: Decisions, stamp: int) -> None:
        move = next((known for known in decisions.moves if known.stamp == stamp), None)
        if move is None or any(decisions.placed.get(name) != move.work for name in move.origins):
            raise Refusal("Those records or the output have been changed again since.")
        self._regroup(decisions, decisions.placed | move.origins)
        decisions.moves.remove(move)

    def _regroup(self, decisions: Decisions, placed: dict[str, str]) -> None:
        """Unless a work would then take another label than the one that it was given."""
        decided = self.given(decisions) | decisions.decided()
        before, after = self.copies(decisions), self.copies(replace(decisions, placed=placed))
        for row, label in decided.items():
            if row not in before and decided[after.get(row, row)] != label:
                raise Refusal(
                    "Those records were given different answers. Change one, so that they agree."
                )
        decisions.placed = placed


def members(copies: Mapping[int, int], rows: Collection[int]) -> dict[int, list[int]]:
    """Those of `rows` that stand for others, each with its copies."""
    copy_rows, firsts = (np.fromiter(side, int, len(copies)) for side in (copies, copies.values()))
    is_wanted, groups = np.isin(firsts, list(rows)), dict[int, list[int]]()
    for copy, first in zip(copy_rows[is_wanted].tolist(), firsts[is_wanted].tolist(), strict=True):
        groups.setdefault(first, []).append(copy)
    return groups
