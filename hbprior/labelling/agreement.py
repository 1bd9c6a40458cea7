"""How well people agree on the rows that two of them answered, each without seeing the other."""

from collections import Counter
from typing import Any, NamedTuple

from hbprior.labelling.decisions import Decisions


class Agreement(NamedTuple):
    """`kappa` is None while all the answers are of one class."""

    rows: int
    agreed: int
    kappa: float | None

    def __str__(self) -> str:
        kappa = "" if self.kappa is None else f" (kappa {self.kappa:.2f})"
        return f"agreed on {self.agreed:,} of {self.rows:,}{kappa}"


def agreement(decisions: Decisions) -> Agreement | None:
    """Cohen's kappa, of first answers only, since later ones follow discussion.

    With more than two people, each pair has its own agreement by chance, and those are averaged.
    """
    pairs: dict[tuple[str, ...], list[tuple[Any, ...]]] = {}
    for steps in decisions.by_row().values():
        firsts: dict[str, Any] = {}
        for step in steps:
            if step.who and (step.is_blind or not firsts):
                firsts.setdefault(step.who, step.label)
        if len(names := tuple(sorted([*firsts][:2]))) == 2:
            pairs.setdefault(names, []).append(tuple(firsts[name] for name in names))
    if not (rows := sum(map(len, pairs.values()))):
        return None
    agreed = sum(one == other for answers in pairs.values() for one, other in answers)
    by_chance = sum(map(_agreed_by_chance, pairs.values()))
    kappa = (agreed - by_chance) / (rows - by_chance) if by_chance < rows else None
    return Agreement(rows, agreed, kappa)


def _agreed_by_chance(answers: list[tuple[Any, ...]]) -> float:
    ones, others = map(Counter, zip(*answers, strict=True))
    return sum(count * others[label] for label, count in ones.items()) / len(answers)
