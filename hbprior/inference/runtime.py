"""The boundary between NumPy and JAX: precision, and shapes that compile rarely."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import fields
from functools import cache, wraps
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hbprior.families.family import Family

is_one_off = ContextVar("is_one_off", default=False)
_WORTH_THREADS = 200
_processes: set[int] = set()  # a forked worker inherits its parent's id here


@contextmanager
def one_off() -> Iterator[None]:
    """Solve single tasks in NumPy, for someone who waits: JAX takes seconds to start."""
    earlier = is_one_off.set(True)
    try:
        yield
    finally:
        is_one_off.reset(earlier)


def compiled(function: Callable[..., Any], static: tuple[str, ...] = ()) -> Callable[..., Any]:
    """Jit `function` to run in float64 and return NumPy arrays.

    The precision is set for each call, so the caller's JAX and other threads are untouched.
    """

    @cache
    def jitted() -> Callable[..., Any]:
        import jax

        return jax.jit(function, static_argnames=static)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        import jax

        _refuse_a_fork()
        for family in (arg for arg in args if isinstance(arg, Family)):
            _register(type(family))
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, jitted()(*args, **kwargs))

    return call


@cache
def _register(family: type) -> None:
    """As a tree, a family's numbers can change without compiling again."""
    import jax

    # JAX's own `register_dataclass` takes two classes with as many fields for the same tree.
    static = [field.name for field in fields(family) if field.metadata.get("static")]
    traced = [field.name for field in fields(family) if field.name not in static]

    def flatten(instance: Family) -> tuple[list[Any], tuple[Any, ...]]:
        settings = (getattr(instance, name) for name in static)
        return [getattr(instance, name) for name in traced], (family, *settings)

    def unflatten(structure: tuple[Any, ...], leaves: Any) -> Family:
        _, *settings = structure
        return family(**dict(zip([*static, *traced], [*settings, *leaves], strict=True)))

    with suppress(ValueError):  # another thread was first
        jax.tree_util.register_pytree_node(family, flatten, unflatten)


def _refuse_a_fork() -> None:
    """A fork copies JAX's locks but not its threads, so the next solve would wait for ever."""
    if _processes - {os.getpid()}:
        raise RuntimeError(
            "This process was forked after hbprior had fitted a model, and JAX cannot run in such "
            "a fork. Start workers with multiprocessing.get_context('spawn'), or use joblib."
        )
    _processes.add(os.getpid())


def few_blas_threads(width: int = 0) -> AbstractContextManager[Any]:
    """Idle BLAS threads spin, and on small matrices only take cores from JAX and each other."""
    return threadpool_limits(1 if width < _WORTH_THREADS else None, "blas")


def padded_size(size: int | np.integer, *, steps_per_doubling: int = 1, least: int = 8) -> int:
    """Round up to one of a few sizes, since each new shape compiles again."""
    size = max(int(size), least)
    step = max(1, 2 ** ((size - 1).bit_length() - 1) // steps_per_doubling)
    return -(-size // step) * step


def pad(array: np.ndarray, *sizes: int) -> np.ndarray:
    """Append zeros until the leading axes have `sizes`."""
    padded = np.zeros(sizes + array.shape[len(sizes) :], dtype=array.dtype)
    padded[tuple(slice(size) for size in array.shape)] = array
    return padded
