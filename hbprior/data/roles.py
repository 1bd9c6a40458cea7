"""The columns of X that are more than plain features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.features.blocks import Groups
from hbprior.features.table import positional_names
from hbprior.features.text_column import PrincipalComponents
from hbprior.latent.prior import Prior
from hbprior.latent.rows import Features
from hbprior.messages import InputError, listing

_LABEL_PARTS = "event", "trials", "standard_error"
_SEVERAL = "text_features", "groups"


@dataclass(frozen=True)
class ColumnRoles:
    """Each field is the argument of `learn_prior` that has its name."""

    offset: Any = None
    text_features: Sequence[str] = ()
    time: Any = None
    groups: Sequence[str] = ()
    event: Any = None
    trials: Any = None
    standard_error: Any = None

    @property
    def label_parts(self) -> dict[str, str]:
        return {role: name for role in _LABEL_PARTS if (name := getattr(self, role)) is not None}

    @property
    def has_effects(self) -> bool:
        """Whether there is a time or a kind of group, which a method needs random effects for."""
        return self.time is not None or bool(self.groups)

    def without_column(self, position: int) -> "ColumnRoles":
        """For an array that has lost this column, so that the later ones have moved up."""

        def moved(given: Any) -> Any:
            if isinstance(given, list | tuple):
                return [*map(moved, given)]
            if isinstance(given, int | np.integer) and given == position:
                raise InputError(f"Column {given} names the tasks. Give its other role another.")
            return given - 1 if isinstance(given, int | np.integer) and given > position else given

        return ColumnRoles(**{role: moved(columns) for role, columns in vars(self).items()})

    def within(self, X: Features) -> tuple[Features, "ColumnRoles"]:
        """Both with strings for names. An array's columns are named by their positions."""
        named = {
            role: _names(role, names, isinstance(X, np.ndarray))
            for role, names in vars(self).items()
        }
        if isinstance(X, np.ndarray) and any(named.values()):
            X = pd.DataFrame(X, columns=positional_names(X.shape[1]))
        X = X.rename(columns=str) if isinstance(X, pd.DataFrame) else X
        role_of: dict[str, str] = {}
        for role, name in ((role, name) for role, names in named.items() for name in names):
            if name not in getattr(X, "columns", ()):
                raise InputError(
                    f"{role} names {name!r}, but X has no such column. Give a DataFrame that does, "
                    f"or leave {role} out."
                )
            if role_of.setdefault(name, role) != role:
                raise InputError(
                    f"The column {name!r} is given as {listing([role_of[name], role])}. Choose one."
                )
        kept_roles: Any = {
            role: names if role in _SEVERAL else next(iter(names), None)
            for role, names in named.items()
        }
        return X, replace(self, **kept_roles)


NO_ROLES = ColumnRoles()


def roles_of(prior: Prior) -> ColumnRoles:
    """Those that it was learned with, and found a use for."""
    layout, blocks = prior.layout, prior.random_effects.every_block if prior.random_effects else ()
    texts = (term.column for term in layout.terms if isinstance(term, PrincipalComponents))
    last_first = dict.fromkeys(block.column for block in blocks[::-1] if isinstance(block, Groups))
    return ColumnRoles(
        offset=getattr(layout.reader, "offset", None),
        text_features=tuple(texts),
        time=next((block.column for block in blocks if block.is_in_time), None),
        groups=tuple(reversed(last_first)),
        **prior.label_parts,
    )


def _names(role: str, given: Any, by_position: bool) -> tuple[str, ...]:
    is_list = role in _SEVERAL and pd.api.types.is_list_like(given)
    names = [] if given is None else list(given) if is_list else [given]
    if not all(isinstance(name, str | int | np.integer) for name in names):
        raise InputError(f"{role} must name a column of X. Add it to X, and give its name.")
    prefix = "x" * by_position
    return tuple(
        dict.fromkeys(name if isinstance(name, str) else f"{prefix}{name}" for name in names)
    )
