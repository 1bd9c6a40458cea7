"""Running NUTS in float64, with a process for each chain that there is a core for."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from hbprior.hierarchical.chain import Draws, Sampler, chain
from hbprior.methods.method import map_tasks
from hbprior.solve.runtime import compiled

_compiled_chain = compiled(chain, static=("model", "settings", "sampler"))


def run_nuts(
    model: Callable[..., None],
    arguments: Mapping[str, Any],
    sampler: Sampler,
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> Draws:
    """Each chain has its own seed, so the draws do not depend on `n_jobs`."""
    arrays = {name: each for name, each in arguments.items() if isinstance(each, np.ndarray)}
    settings = tuple((name, each) for name, each in arguments.items() if name not in arrays)
    one_chain = replace(sampler, chains=1)

    def run(_: int, rng: np.random.Generator) -> Draws:
        return _run_chain(rng.integers(2**31), arrays, model, settings, one_chain)

    chains = map_tasks(run, range(sampler.chains), rng, n_jobs, "Sampling chains")
    return jax.tree.map(lambda *each: np.stack(each), *chains)


def _run_chain(*arguments: Any) -> Draws:
    """Workers find this by name, and so keep its compiled code from one chain to the next."""
    return _compiled_chain(*arguments)
