"""Which spellings of a column's name, a label or a category count as the same."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any


def folded(value: object) -> str:
    """Without letter case, odd spaces, or the NULs that pad fixed-width exports."""
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    return " ".join(text.replace("\0", " ").split())


def name_key(name: object) -> str:
    """In a column's name, hyphens and underscores are spaces too."""
    return re.sub(r"[ _-]+", " ", folded(name)).strip()


def value_key(value: object) -> str:
    """A spreadsheet may add a trailing .0 to a label or an id."""
    return re.sub(r"^(-?[0-9]+)[.,]0{1,2}$", r"\1", folded(value))


def spellings(known: Iterable[Any]) -> dict[str, Any]:
    """Each known value by its `value_key`, unless several share that."""
    keyed = [(value_key(name), name) for name in known]
    counts = Counter(key for key, _ in keyed)
    return {key: name for key, name in keyed if counts[key] == 1}


def matching(typed: Iterable[Any], known: Iterable[Any]) -> list[Any]:
    """Each typed value as the known one that it spells, if there is one."""
    exact = {str(name): name for name in known}
    loose = spellings(exact.values())
    return [exact.get(str(name), loose.get(value_key(name), name)) for name in typed]
