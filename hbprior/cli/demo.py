"""The demos write ordinary CSV files, then run the ordinary commands on them."""

import shlex
from contextlib import chdir
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import hbprior
from hbprior.cli.outputs import write_table
from hbprior.cli.terminal import say
from hbprior.messages import InputError

if TYPE_CHECKING:
    import pandas as pd

_MARKER = ".hbprior-demo"


class Kind(StrEnum):
    table = "table"
    text = "text"


def demo(
    kind: Annotated[Kind, Argument(help="Simulated invitations, or docstrings.")] = Kind.table,
    output: Annotated[Path, Option("--output", "-o", help="The folder to work in.")] = Path(
        "hbprior-demo"
    ),
) -> None:
    """Run the main job on example data."""
    import pandas as pd

    folder = output / kind.value
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise InputError(
            f"{folder} holds files that the demo did not make. Choose another with -o."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    old, new, n_labels = _docstrings() if kind is Kind.text else _meetings()
    pool, test = new.iloc[::2], new.iloc[1::2]
    labelled = pool.groupby("label").cumcount() < n_labels / 2
    with chdir(folder):
        write_table([old], Path("old.csv"))
        write_table([pool.assign(label=pool["label"].where(labelled))], Path("new.csv"))
        write_table([test], Path("rows.csv"))
        _run("learn old.csv -o prior.hbp")
        _run("fit new.csv --prior prior.hbp -o model.hbp")
        _run("predict model.hbp rows.csv --explain -o predictions.csv")
        predictions = pd.read_csv("predictions.csv")
        right = (predictions["prediction"] == predictions["label"]).mean()
        print(
            f"From {n_labels} labels, {right:.0%} of {len(test)} unseen rows are right.", flush=True
        )
        _run("evaluate old.csv --report report.html --size 2 --size 8 --size 32 --folds 2")
    say(f"The files are in {folder}. Open report.html there in a browser.")


def _run(line: str) -> None:
    from hbprior.cli import app

    say("")
    say(f"$ hbprior {line}")
    if status := app(shlex.split(line), standalone_mode=False):
        raise SystemExit(status)


def _meetings() -> tuple["pd.DataFrame", "pd.DataFrame", int]:
    say("Simulated data: 21 people accept or decline meeting invitations. One of them is new.")
    rows = hbprior.simulate_meetings()
    is_new = rows["task"] == "researcher-01"
    return rows[~is_new], rows[is_new].drop(columns="task"), 6


def _docstrings() -> tuple["pd.DataFrame", "pd.DataFrame", int]:
    from hbprior.data.docstrings import docstrings

    say(
        "Real text: installed packages' docstrings. The new task tells scipy.stats from matplotlib."
    )
    old = docstrings(
        "email", "asyncio", "numpy.ma", "pandas.io", "nltk.parse", "scipy.signal", "rich",
        "sklearn.metrics", "jinja2", "scipy.linalg", "logging", "nltk.corpus",
    )  # fmt: skip
    return old, docstrings("scipy.stats", "matplotlib.axes"), 4
