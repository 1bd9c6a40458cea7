"""The prior or the model that a command names."""

from pathlib import Path
from typing import Any

import hbprior
from hbprior.messages import InputError


def _is_generic(name: str, encoder: str | None) -> bool:
    if name != "generic" and not Path(name).expanduser().exists():
        raise InputError(
            f"There is no file {name}. Check the path, or say 'generic' for the ready-made prior."
        )
    is_generic = name == "generic" and not Path(name).is_file()
    if encoder and not is_generic:
        raise InputError(f"{name} keeps the encoder that it was made with. Leave --encoder out.")
    return is_generic


def open_value(name: str, encoder: str | None = None) -> Any:
    """As a plain value, which needs neither JAX nor scikit-learn."""
    from hbprior.store.saving import load

    return hbprior.generic_prior(encoder) if _is_generic(name, encoder) else load(name)


def open_public(name: str, encoder: str | None = None) -> Any:
    return hbprior.generic_prior(encoder) if _is_generic(name, encoder) else hbprior.load(name)


def open_prior(name: str, encoder: str | None) -> Any:
    if not isinstance(prior := open_public(name, encoder), hbprior.Prior):
        raise InputError(f"{name} is a fitted model. Give --prior the file that `learn` wrote.")
    return prior


def open_fit(name: str) -> Any:
    """A prior stands for a task with no labels."""
    from hbprior.inference.fitted import Fitted
    from hbprior.latent.prior import Prior

    loaded = open_value(name)
    return Fitted.from_old_tasks_alone(loaded) if isinstance(loaded, Prior) else loaded
