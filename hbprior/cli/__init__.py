"""The command line. Commands import the library only when they run, so `--help` is instant."""

import atexit
import gc
import os
from contextlib import suppress

import platformdirs

from hbprior.cli import asking, deciding, demo, fitting, labelling, old_tasks, predicting
from hbprior.cli.program import app
from hbprior.cli.terminal import reporting

_MOST_CACHED_BYTES = 200_000_000

for command in (
    old_tasks.learn,
    fitting.fit,
    predicting.predict,
    deciding.compare,
    predicting.score,
    asking.suggest,
    labelling.label,
    old_tasks.evaluate,
    old_tasks.sample,
    asking.inspect,
    demo.demo,
):
    app.command()(reporting(command))


def _keep_compiled_code() -> None:
    """So that the next command need not compile again. JAX reads these when it is imported."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError):
        folder = platformdirs.user_cache_path("hbprior", appauthor=False, ensure_exists=True)
        if os.access(folder, os.W_OK):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "jax")
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_CACHED_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def main() -> None:
    # Sweeping the imported libraries' objects, over and over, took a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _keep_compiled_code()
    app(prog_name="hbprior")
