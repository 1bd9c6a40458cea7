"""Checking what a user says of the classes: `descriptions` and `prevalence`."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from hbprior.inference.fitted import Fitted, Hints
from hbprior.latent.layout import Layout
from hbprior.latent.rows import Features
from hbprior.messages import InputError, listing
from hbprior.text.embeddings import Embeddings
from hbprior.text.reader import Text

_ROUNDING = 0.02


def named_classes(descriptions: Any, prevalence: Any) -> list[Any]:
    if descriptions is not None and not isinstance(descriptions, Mapping):
        raise InputError("descriptions must be a dict, such as {'billing': 'invoices, refunds'}.")
    return [*(descriptions or ()), *(prevalence if isinstance(prevalence, Mapping) else ())]


def hints_for(layout: Layout, classes: list[Any], descriptions: Any, prevalence: Any) -> Hints:
    if unknown := [name for name in named_classes(descriptions, prevalence) if name not in classes]:
        raise InputError(
            f"descriptions or prevalence names {listing(unknown)}, but the classes are "
            f"{listing(classes)}. Correct the name."
        )
    shares = None if prevalence is None else _shares(classes, prevalence)
    if not descriptions:
        return Hints(prevalence=shares)
    if all(description is None for description in descriptions.values()):
        raise InputError("Every description is None. Describe at least one class.")
    # With one class described and nothing said of the rest, they are "anything else".
    said = dict.fromkeys(classes) | dict(descriptions) if len(descriptions) == 1 else descriptions
    rows = _as_rows(layout, [said[name] for name in classes if name in said])
    return Hints(rows, np.array([name in said for name in classes]), shares)


def _as_rows(layout: Layout, descriptions: list[Any]) -> Features:
    """An empty row lies at the centre of the pool, and so stands for "anything else"."""
    given = [description for description in descriptions if description is not None]
    if isinstance(layout.reader, Embeddings):
        shape = (layout.reader.width,)
        if any(np.shape(vector) != shape for vector in given):
            raise InputError(f"Describe each class by an embedding of {shape[0]} numbers, or None.")
        vectors = [np.zeros(shape) if vector is None else vector for vector in descriptions]
        return layout.accept(vectors)
    if not isinstance(layout.reader, Text):
        raise InputError("descriptions need a prior for text or embeddings, as generic_prior() is.")
    if not all(isinstance(words, str) and words.strip() for words in given):
        raise InputError("Describe each class in words, or as None for 'anything else'.")
    return layout.accept(descriptions)


def _shares(classes: list[Any], prevalence: Any) -> np.ndarray:
    """Classes that are not named share what is left."""
    if isinstance(prevalence, Real) and len(classes) == 2:
        prevalence = {classes[1]: prevalence}
    elif not isinstance(prevalence, Mapping) and np.shape(prevalence) == (len(classes),):
        prevalence = dict(zip(classes, prevalence, strict=True))
    if isinstance(prevalence, Mapping) and all(
        isinstance(share, Real) for share in prevalence.values()
    ):
        left = (1 - sum(prevalence.values())) / max(len(classes) - len(prevalence), 1)
        shares = np.array([prevalence.get(name, left) for name in classes], dtype=float)
        if (shares > 0).all() and abs(shares.sum() - 1) <= _ROUNDING:
            return shares / shares.sum()
    raise InputError(
        f"prevalence is {prevalence!r}. Give shares above 0 that add up to 1 over the classes "
        f"{listing(classes)}, such as {{{classes[-1]!r}: 0.05}}."
    )


def as_stated(fitted: Fitted) -> dict[str, Any]:
    """The arguments that give a fit's hints again."""
    hints, stated = fitted.hints, dict[str, Any]()
    if hints.descriptions is not None:
        described = fitted.classes[hints.described].tolist()
        rows = [row if np.count_nonzero(row) else None for row in np.asarray(hints.descriptions)]
        stated["descriptions"] = dict(zip(described, rows, strict=True))
    if hints.prevalence is not None:
        stated["prevalence"] = hints.prevalence.tolist()
    return stated
