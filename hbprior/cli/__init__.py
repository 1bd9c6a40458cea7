"""The command line. Commands import the library only when they run, so `--help` is instant."""

import atexit
import gc

from hbprior.cli import asking, deciding, demo, fitting, labelling, old_tasks, predicting
from hbprior.cli.compiled_code import keep_compiled_code
from hbprior.cli.program import app
from hbprior.cli.terminal import reporting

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


def main() -> None:
    # Sweeping the imported libraries' objects, over and over, took a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    keep_compiled_code()
    app(prog_name="hbprior")
