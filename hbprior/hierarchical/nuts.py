"""Running chains in float64, with a process for each that there is a core for.

NumPyro's NUTS kernel runs under one scan, which compiles in half the time of its `MCMC` class.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, initialize_model, potential_energy

from hbprior.families.family import Family
from hbprior.inference.runtime import compiled
from hbprior.learning.method import map_tasks, require

# Before the mass matrix is known, long trajectories cost most of the time and teach little.
_DEEPEST = 7, 10
_LONGEST, _MOST_STEPS = 6.0, 128  # of a plain move
_UNKEPT = "z", "pooled"  # the sampler's own coordinates
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "num_steps": "n_steps",
    "accept_prob": "acceptance_rate",
}


class Kernel(NamedTuple):
    """What the sampler is told of a model.

    The `dense` sites share a dense mass matrix. NUTS `turns` back when a trajectory does, and
    spends over half of its gradients on finding that out. Where each is costly, plain Hamiltonian
    moves of a random length go further for the same number.
    """

    dense: tuple[str, ...] = ()
    turns: bool = True


@dataclass(frozen=True)
class Sampler:
    chains: int = 4
    warmup: int = 500
    draws: int = 1000
    target_accept: float = 0.9
    kernel: Kernel = field(default_factory=Kernel)

    def __post_init__(self) -> None:
        require(self.chains >= 1, "chains", self.chains, "1 or more")
        require(self.warmup >= 1, "warmup", self.warmup, "1 or more")
        require(self.draws >= 10, "draws", self.draws, "10 or more")
        require(0 < self.target_accept < 1, "target_accept", self.target_accept, "between 0 and 1")

    def at_most(self, chains: int, warmup: int, draws: int) -> "Sampler":
        least = min(self.chains, chains), min(self.warmup, warmup), min(self.draws, draws)
        return Sampler(*least, self.target_accept)


class Samples(NamedTuple):
    """Arrays whose first two axes are chains and draws."""

    values: dict[str, Any]
    statistics: dict[str, Any]

    @property
    def together(self) -> dict[str, np.ndarray]:
        """The values, with the chains run together."""
        return {name: np.concatenate(draws) for name, draws in self.values.items()}


def run_nuts(
    model: Callable[..., None],
    arguments: Mapping[str, Any],
    sampler: Sampler,
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> Samples:
    """Each chain has its own seed, so the draws do not depend on `n_jobs`."""
    traced = {
        name: value for name, value in arguments.items() if isinstance(value, np.ndarray | Family)
    }
    settings = tuple((name, value) for name, value in arguments.items() if name not in traced)
    given = traced.pop("family", None), traced, model, settings, replace(sampler, chains=1)

    def run(_: int, rng: np.random.Generator) -> Samples:
        return _run_chain(rng.integers(2**31), *given)

    chains = map_tasks(run, range(sampler.chains), rng, n_jobs, "Sampling chains")
    return jax.tree.map(lambda *by_chain: np.stack(by_chain), *chains)


def _run_chain(*arguments: Any) -> Samples:
    """Workers find this by name, and so keep its compiled code from one chain to the next."""
    return _compiled_chain(*arguments)


def _chain(
    seed: Array,
    family: Family | None,
    arrays: dict[str, Array],
    model: Callable[..., None],
    settings: tuple,
    sampler: Sampler,
) -> Samples:
    bound = partial(model, **arrays, **dict(settings), **({"family": family} if family else {}))
    start_key, length_key, key = jax.random.split(jax.random.key(seed), 3)
    sites = jax.eval_shape(lambda: initialize_model(start_key, bound).param_info.z)
    flat, unflatten = ravel_pytree(jax.tree.map(jnp.zeros_like, sites))
    start = unflatten(jax.random.uniform(start_key, flat.shape, minval=-1))
    kernel = sampler.kernel
    begin, step = hmc(
        partial(potential_energy, bound, (), {}), algo="NUTS" if kernel.turns else "HMC"
    )
    state = begin(
        start,
        sampler.warmup,
        dense_mass=[kernel.dense] if kernel.dense else False,
        target_accept_prob=sampler.target_accept,
        max_tree_depth=_DEEPEST,
        trajectory_length=None if kernel.turns else 1.0,
        rng_key=key,
    )

    def draw(state: Any, share: Array) -> tuple[Any, Samples]:
        if not kernel.turns:
            longest = jnp.minimum(_LONGEST, _MOST_STEPS * state.adapt_state.step_size)
            state = state._replace(trajectory_length=share * longest)
        state = step(state)
        values = constrain_fn(bound, (), {}, state.z, return_deterministic=True)
        return state, Samples(
            {name: draws for name, draws in values.items() if name not in _UNKEPT},
            {ours: getattr(state, theirs) for theirs, ours in _STATISTICS.items()},
        )

    shares = jax.random.uniform(length_key, (sampler.warmup + sampler.draws,), minval=0.5)
    return jax.tree.map(lambda draws: draws[sampler.warmup :], jax.lax.scan(draw, state, shares)[1])


_compiled_chain = compiled(_chain, static=("model", "settings", "sampler"))
