"""Sharing work among joblib's workers, under whichever backend the caller has chosen."""

from collections.abc import Sequence
from typing import Any

from joblib import Parallel
from joblib.parallel import MultiprocessingBackend, get_active_backend

from hbprior.messages import track


def in_parallel(
    jobs: Sequence[Any], n_jobs: int | None, description: str, prefer: str | None = None
) -> list[Any]:
    """The results of `delayed` calls, with their progress shown if the backend can tell it."""
    backend = get_active_backend(prefer)[0]
    if isinstance(backend, MultiprocessingBackend):
        # It forks, which JAX does not survive, and cannot send a closure. Loky's processes can.
        workers = Parallel(n_jobs, "loky", return_as="generator")
    else:
        return_as = "generator" if backend.supports_return_generator else "list"
        workers = Parallel(n_jobs, prefer=prefer, return_as=return_as)
    return list(track(workers(jobs), description, len(jobs)))
