"""The command line. Commands import the library only when they run, so `--help` is instant."""

import atexit
import gc
import os
from contextlib import suppress
from typing import Annotated

import platformdirs
import typer

import hbprior
from hbprior.cli import asking, demo, fitting, labelling, old_tasks, predicting
from hbprior.cli.terminal import reporting

_MOST_CACHED_BYTES = 200_000_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hbprior {hbprior.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn a prior from old tasks, and fit a new one from a few labels."""


for command in (
    old_tasks.learn,
    fitting.fit,
    predicting.predict,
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
