"""The prior or the model that a command names."""

from pathlib import Path
from typing import Any

import hbprior


def _is_english(name: str) -> bool:
    return name == "english" and not Path(name).is_file()


def open_value(name: str) -> Any:
    """As a plain value, which needs neither JAX nor scikit-learn."""
    from hbprior.store.saving import load

    return hbprior.english_prior() if _is_english(name) else load(name)


def open_public(name: str) -> Any:
    return hbprior.english_prior() if _is_english(name) else hbprior.load(name)


def open_fit(name: str) -> Any:
    """A prior stands for a task with no labels."""
    from hbprior.model.fitted import Fitted
    from hbprior.model.prior import Prior

    loaded = open_value(name)
    return Fitted.from_old_tasks_alone(loaded) if isinstance(loaded, Prior) else loaded
