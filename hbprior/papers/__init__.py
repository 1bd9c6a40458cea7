"""Marx et al. (2005) and Raina et al. (2006), as pure functions of JAX arrays.

They work under `jit`, `grad` and `vmap`, at the precision of their arguments.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hbprior.papers.marx import marx_prior
    from hbprior.papers.objectives import map_objective, map_weights
    from hbprior.papers.raina.equation_4 import fit_covariance, psi_objective

# Imported on first use, so that opening a saved prior does not wait for JAX.
_HOMES = {
    "fit_covariance": "raina.equation_4",
    "map_objective": "objectives",
    "map_weights": "objectives",
    "marx_prior": "marx",
    "psi_objective": "raina.equation_4",
}

__all__ = ["fit_covariance", "map_objective", "map_weights", "marx_prior", "psi_objective"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hbprior.papers' has no attribute {name!r}")
    return getattr(import_module(f"hbprior.papers.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
