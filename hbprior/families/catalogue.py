"""The outcomes that users can name."""

from collections.abc import Collection

from hbprior.families.amount import Amount
from hbprior.families.count import Count
from hbprior.families.duration import Duration
from hbprior.families.family import Family
from hbprior.families.measurement import Measurement
from hbprior.families.number import Number
from hbprior.families.successes import Successes
from hbprior.families.yes_no import YES_NO
from hbprior.messages import InputError, listing

AUTO = "auto"
# Families of one outcome differ in their label's parts. Classes are counted once they are read.
FAMILIES: list[Family] = [
    YES_NO,
    Number(),
    Count(),
    Amount(),
    Successes(reflects=True),
    Measurement(),
    Duration(),
]


def families_of(outcome: str) -> list[Family]:
    """All of them, for "auto"."""
    if not (matching := [family for family in FAMILIES if outcome in (AUTO, family.outcome)]):
        choices = dict.fromkeys([AUTO, *(family.outcome for family in FAMILIES)])
        raise InputError(f"outcome is {outcome!r}. Choose from {listing(choices, len(choices))}.")
    return matching


def family_for(outcome: str, parts: Collection[str], has_fractions: bool = False) -> Family:
    """The first with these parts. Unless an outcome is named, fractions are no classes."""
    named = families_of(outcome)
    rules_out_classes = has_fractions and len(named) > 1
    for family in named:
        if {*family.parts} == {*parts} and not (rules_out_classes and family.has_classes):
            return family
    if lacking := [part for part in named[0].parts if part not in parts]:
        raise InputError(
            f"The outcome {outcome!r} needs a further column. Name it with {_spelt(lacking[0])}."
        )
    uses = (
        f"{_spelt(part)} goes with the outcome {family.outcome!r}"
        for family in FAMILIES
        for part in family.parts
        if part in parts
    )
    raise InputError(
        f"The outcome is {outcome!r}, but {', and '.join(uses)}. Change one, or leave it out."
    )


def _spelt(part: str) -> str:
    return f"{part}= (--{part.replace('_', '-')})"
