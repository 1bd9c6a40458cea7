"""The classes' names: checking a new one, and renaming, merging and removing them."""

from collections.abc import Collection, Mapping
from math import isclose
from typing import Any

import pandas as pd

from hbprior.data.label_checks import is_typo
from hbprior.data.tags import SEPARATOR, split_tags
from hbprior.files.cells import identifiers
from hbprior.labelling.decisions import Decisions, Refusal, Renaming, Step, agreed
from hbprior.messages import InputError, warn
from hbprior.spelling import folded

Said = Mapping[str, Mapping[str, Any]]  # "descriptions" and "prevalence", each by class
_LONGEST_NAME = 200
_EXCLUDING = "exclude", "excluded", "irrelevant", "no"
_IN = " in "  # between a search's class and its records


def checked_name(typed: str, what: str = "A name") -> str:
    if not 0 < len(name := " ".join(typed.split())) <= _LONGEST_NAME or not name.isprintable():
        raise InputError(f"{what} needs 1 to {_LONGEST_NAME} printable characters.")
    return name


def check_tag(name: str) -> None:
    if SEPARATOR in name:
        raise InputError(f"A tag's name cannot hold {SEPARATOR!r}, which separates tags.")
    if not split_tags(name) or identifiers(pd.Series([name], dtype="str")).isna().all():
        raise InputError(
            f"A tag cannot be called {name!r}, which in a file means that there is none. Choose "
            "another name, or save the row with no tag."
        )


def spelt_like(name: str, classes: Collection[Any]) -> str | None:
    """A class that this name may be a slip for."""
    others = (str(other) for other in classes if other != name)
    return next((other for other in others if is_typo(name, other)), None)


def excluding(classes: Collection[str], sought: str) -> list[str]:
    """The classes that rule a record out of a search. One such as "maybe" does not."""
    others = [name for name in classes if name != sought]
    if len(others) == 1:
        return others
    return [name for name in others if folded(name) in _EXCLUDING or name.startswith("not ")]


def search_name(find: Any, records: Any) -> str:
    return f"{find}{_IN}{records}"


def sought_in(search: str) -> str | None:
    find = search.rpartition(_IN)[0]
    return None if find in ("", "None") else find


def rename(decisions: Decisions, old: str, new: str | None, stamp: int, who: str) -> Renaming:
    """To an existing class, which merges the two, or to None, which removes it."""
    if old not in decisions.keys:
        raise Refusal(f"There is no class {old!r}. Someone may just have changed it.")
    if new is None and old == decisions.find:
        raise Refusal(f"The search is for {old!r}, so it stays. It can be renamed or merged.")
    if new is None and not decisions.are_tags and old in decisions.used_classes():
        raise Refusal(f"Rows have the answer {old!r}. Change those first, or merge the class.")
    only_renamed = new is not None and new not in decisions.keys
    place = decisions.classes.index(old), decisions.keys[old], old == decisions.find
    history = decisions.history
    _replace_class(decisions, old, new)
    answers = [
        [step.stamp, step.label, step.before, step.search]
        for step, now in zip(history, decisions.history, strict=True)
        if step != now and not only_renamed
    ]
    decisions.renamings.append(Renaming(stamp, who, old, new, only_renamed, *place, answers))
    return decisions.renamings[-1]


def _replace_class(decisions: Decisions, old: str, new: str | None) -> None:
    # A run that ranked for one class is no evidence that another has been found as well.
    widens_search = decisions.find in (old, new) and {old, new} <= decisions.used_classes()
    if new is None or new in decisions.keys:
        del decisions.keys[old]
    else:
        decisions.keys = {new if name == old else name: key for name, key in decisions.keys.items()}
        decisions.renamed.pop(new, None)
    decisions.renamed[old] = new
    decisions.find = new if decisions.find == old else decisions.find

    def relabelled(step: Step) -> Step:
        search = step.search
        if sought_in(search) == old:
            search = search_name(new, search.rpartition(_IN)[2])
        label, before = map(decisions.label_now, (step.label, step.before))
        return step._replace(label=label, before=before, search="" if widens_search else search)

    _set_history(decisions, [*map(relabelled, decisions.history)])


def undo_renaming(decisions: Decisions, stamp: int) -> None:
    renaming = next((known for known in decisions.renamings if known.stamp == stamp), None)
    if (
        renaming is None
        or renaming.old in decisions.keys
        or renaming.new not in (None, *decisions.keys)
    ):
        raise Refusal("The classes or the output have been changed again since.")
    decisions.renamings.remove(renaming)
    if renaming.only_renamed and renaming.new is not None:
        _replace_class(decisions, renaming.new, renaming.old)
        del decisions.renamed[renaming.new]
        return
    decisions.add_classes([renaming.old])
    *keys, (_, spare_key) = decisions.keys.items()
    is_taken = any(key == renaming.key for _, key in keys)
    keys.insert(renaming.position, (renaming.old, spare_key if is_taken else renaming.key))
    decisions.keys = dict(keys)
    decisions.find = renaming.old if renaming.was_sought else decisions.find
    originals = {stamp: rest for stamp, *rest in renaming.answers}

    def restored(step: Step) -> Step:
        label, before, search = originals.get(step.stamp, (step.label, step.before, step.search))
        label, before = map(decisions.label_now, (label, before))
        return step._replace(label=label, before=before, search=search)

    _set_history(decisions, [*map(restored, decisions.history)])


def _set_history(decisions: Decisions, history: list[Step]) -> None:
    """Merging may settle a conflict, and undoing that brings it back."""
    decisions.history = history
    for row, steps in decisions.by_row().items():
        decisions.set_label(row, agreed(steps))


def said_now(said: Said, decisions: Decisions) -> Said:
    """What the command says of the classes, under the names that they have by now."""
    texts: dict[str, list[str]] = {}
    for name, text in said.get("descriptions", {}).items():
        if (now := decisions.class_now(name)) in decisions.keys:
            texts.setdefault(now, []).extend(filter(None, [text]))
    shares: dict[str, float] = {}
    for name, share in said.get("prevalence", {}).items():
        if (now := decisions.class_now(name)) in decisions.keys:
            shares[now] = shares.get(now, 0) + share
    total, names_all = sum(shares.values()), len(shares) == len(decisions.keys)
    adds_up = isclose(total, 1, abs_tol=0.02) if names_all else total < 1
    if shares and len(decisions.keys) > 1 and not (adds_up or decisions.are_tags):
        warn("--prevalence does not add up to 1 over the classes, so it is left out.")
        shares = {}
    descriptions = {name: " ".join(parts) or None for name, parts in texts.items()}
    now_said: Said = {"descriptions": descriptions, "prevalence": shares}
    return {kind: values for kind, values in now_said.items() if any(values.values())}
