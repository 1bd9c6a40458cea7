"""The folder in which JAX keeps what a command compiled, so that the next need not."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_MOST_BYTES = 200_000_000


def _our_folder() -> Path:
    return platformdirs.user_cache_path("hbprior", appauthor=False) / "jax"


def keep_compiled_code() -> None:
    """JAX reads these settings when it is imported."""
    if _FOLDER in os.environ:
        return
    with suppress(OSError):
        (folder := _our_folder()).parent.mkdir(parents=True, exist_ok=True)
        if os.access(folder.parent, os.W_OK):
            os.environ[_FOLDER] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def mended_by_emptying(warning: str) -> bool:
    """JAX never replaces an entry that an interrupt cut off, and would warn of it for ever."""
    folder = _our_folder()
    if "persistent compilation cache" not in warning or os.environ.get(_FOLDER) != str(folder):
        return False
    for entry in folder.glob("[!.]*"):  # all but the lock
        with suppress(OSError):
            entry.unlink()
    return True
