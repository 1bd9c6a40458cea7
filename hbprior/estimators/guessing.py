"""Checking another model's guesses against the classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hbprior.data.labels import Coded, as_column, distinct
from hbprior.data.roles import roles_of
from hbprior.inference.fitted import Hints
from hbprior.inference.guesses import Guesses
from hbprior.inference.labelled import Given
from hbprior.latent.prior import Prior
from hbprior.latent.rows import Features
from hbprior.messages import InputError, counted, listing, warn
from hbprior.spelling import matching, value_key

FEWEST_GUESSES = 20
# A name that no label has, and few guesses have, is more likely the guesser's slip than a class.
_RAREST_CLASS, _FEWEST_OF_A_CLASS = 0.002, 3


def check_takes_guesses(prior: Prior) -> None:
    """Leaning on guesses shrinks the whole score, and an offset must stay as it is."""
    if roles_of(prior).offset:
        raise InputError(
            "A prior with an offset takes no guesses. Learn one with them as a column instead."
        )


def as_guesses(guesses: Any, n_rows: int, known: Sequence[Any]) -> Coded:
    """Each guess is spelt as the `known` class that it names, or else as most guesses spell it."""
    codes, values = distinct(as_column(guesses, "guesses", n_rows), "guesses")
    rarest_first = np.argsort(np.bincount(codes[codes >= 0], minlength=len(values)), kind="stable")
    usual = {value_key(values[k]): values[k] for k in rarest_first}
    exact = {str(name) for name in known}
    names = matching(
        [value if str(value) in exact else usual[value_key(value)] for value in values], known
    )
    if len({*known}) > 1 and names and not {*names} & {*known}:
        raise InputError(
            f"The guesses are {listing(values)}, but the classes are "
            f"{listing(dict.fromkeys(known))}. Give the guesses the classes' names."
        )
    position = {name: k for k, name in enumerate(dict.fromkeys(names))}
    return Coded(np.array([*map(position.get, names), -1])[codes], [*position])


def guessed_classes(guesses: Coded) -> list[Any]:
    """The names that are common enough to be classes, even if no label has them yet."""
    counts = np.bincount(guesses.codes[guesses.codes >= 0], minlength=len(guesses.values))
    fewest = max(_FEWEST_OF_A_CLASS, _RAREST_CLASS * counts.sum())
    return [name for name, count in zip(guesses.values, counts, strict=True) if count >= fewest]


def guess_codes(guesses: Coded, classes: Sequence[Any], class_of: dict[Any, Any]) -> np.ndarray:
    """Each guess's position among the classes, or -1 if it is none of them."""
    position = {name: k for k, name in enumerate(classes)}
    positions = [position.get(class_of.get(name, name), -1) for name in guesses.values]
    return np.array([*positions, -1])[guesses.codes]


def checked_codes(guesses: Coded, classes: Sequence[Any], class_of: dict[Any, Any]) -> np.ndarray:
    codes = guess_codes(guesses, classes, class_of)
    if len(lost := guesses.codes[(codes < 0) & (guesses.codes >= 0)]):
        warn(
            f"The guesses {listing(guesses.values[k] for k in np.unique(lost))}, on "
            f"{counted(len(lost), 'row')}, are no class and are ignored. If one is a class, list "
            "all the classes in classes= (--classes)."
        )
    return codes


def check_enough(codes: np.ndarray) -> None:
    if (count := int((codes >= 0).sum())) < FEWEST_GUESSES:
        warn(
            f"Only {counted(count, 'row')} had a guess, so the guesses are not used. Give at "
            f"least {FEWEST_GUESSES}, on the unlabelled rows too."
        )


def learned_guesses(prior: Prior, X: Features, codes: np.ndarray, n_classes: int) -> Guesses | None:
    from hbprior.inference.guessed import learn_guesses  # so that a loaded model needs no solver

    is_enough = np.count_nonzero(codes >= 0) >= FEWEST_GUESSES
    return learn_guesses(prior, X, codes, n_classes) if is_enough else None


def with_guesses(
    hints: Hints, prior: Prior, pool: Given, codes: np.ndarray, n_classes: int
) -> Hints:
    guesses = learned_guesses(prior, pool.X, codes, n_classes)
    return replace(hints, guesses=guesses and guesses.with_labels_at(pool.has_label.nonzero()[0]))
