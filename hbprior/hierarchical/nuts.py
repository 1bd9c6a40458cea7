"""Running NUTS in float64, with a process for each chain that there is a core for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpyro.infer import MCMC, NUTS, init_to_uniform

from hbprior.methods.method import map_tasks, require
from hbprior.solve.runtime import compiled

_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "num_steps": "n_steps",
    "accept_prob": "acceptance_rate",
}


@dataclass(frozen=True)
class Sampler:
    chains: int = 4
    warmup: int = 500
    draws: int = 1000
    target_accept: float = 0.9

    def __post_init__(self) -> None:
        require(self.chains >= 1, "chains", self.chains, "1 or more")
        require(self.warmup >= 1, "warmup", self.warmup, "1 or more")
        require(self.draws >= 10, "draws", self.draws, "10 or more")
        require(0 < self.target_accept < 1, "target_accept", self.target_accept, "between 0 and 1")

    def at_most(self, chains: int, warmup: int, draws: int) -> "Sampler":
        least = min(self.chains, chains), min(self.warmup, warmup), min(self.draws, draws)
        return Sampler(*least, self.target_accept)


class Draws(NamedTuple):
    """Arrays whose first two axes are chains and draws."""

    values: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]

    @property
    def together(self) -> dict[str, np.ndarray]:
        """The values, with the chains run together."""
        return {name: np.concatenate(each) for name, each in self.values.items()}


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

    def chain(_: int, rng: np.random.Generator) -> Draws:
        return _run_chain(rng.integers(2**31), arrays, model, settings, one_chain)

    chains = map_tasks(chain, range(sampler.chains), rng, n_jobs, "Sampling chains")
    return jax.tree.map(lambda *each: np.stack(each), *chains)


def _chain(
    seed: Array,
    arrays: dict[str, Array],
    model: Callable[..., None],
    settings: tuple,
    sampler: Sampler,
) -> Draws:
    # The indicators of one category make the means of the correlated model all but collinear.
    dense = [("mu",)] if dict(settings).get("shared") and "family" in dict(settings) else False
    start = init_to_uniform(radius=1)
    kernel = NUTS(
        model, target_accept_prob=sampler.target_accept, init_strategy=start, dense_mass=dense
    )
    mcmc = MCMC(kernel, num_warmup=sampler.warmup, num_samples=sampler.draws, progress_bar=False)
    mcmc.run(jax.random.key(seed), **arrays, **dict(settings), extra_fields=tuple(_STATISTICS))
    values = {name: each for name, each in mcmc.get_samples().items() if name != "z"}
    fields = mcmc.get_extra_fields()
    return Draws(values, {ours: fields[theirs] for theirs, ours in _STATISTICS.items()})


_compiled_chain = compiled(_chain, static=("model", "settings", "sampler"))


def _run_chain(*arguments: Any) -> Draws:
    """Workers find this by name, and so keep its compiled code from one chain to the next."""
    return _compiled_chain(*arguments)
