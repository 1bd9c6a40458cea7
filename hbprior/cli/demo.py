"""The demos write ordinary CSV files, then run the ordinary commands on them."""

import shlex
from contextlib import chdir
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import hbprior
from hbprior.cli.outputs import write_table
from hbprior.cli.program import app
from hbprior.messages import InputError, say, watched, wrapped

if TYPE_CHECKING:
    import pandas as pd

_MARKER = ".hbprior-demo"


class Demo(StrEnum):
    table = "table"
    text = "text"
    many = "many"
    label = "label"
    bayes = "bayes"


_KINDS = (
    "table, text: fit a new task from old ones. many: keep one model of many tasks. "
    "label: label text from nothing. bayes: check a fit by full Bayes."
)


def demo(
    kind: Annotated[Demo, Argument(help=_KINDS)] = Demo.table,
    output: Annotated[Path, Option("--output", "-o", help="The folder to work in.")] = Path(
        "hbprior-demo"
    ),
) -> None:
    """Run one of the jobs on example data."""
    folder = output / kind.value
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise InputError(
            f"{folder} holds files that the demo did not make. Choose another with -o."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    with chdir(folder), watched():
        advice = _DEMOS[kind]()
        say("")
        say(f"The files are in {folder}. {advice}")


def _table() -> str:
    rows = _meetings("One of them is new.")
    is_new = rows["task"] == "researcher-01"
    new = rows[is_new].drop(columns="task")
    return _new_task(rows[~is_new], new[:6], new[6:])


def _text() -> str:
    from hbprior.data.docstrings import docstrings

    old = docstrings(
        "email", "asyncio", "numpy.ma", "pandas.io", "nltk.parse", "scipy.signal", "rich",
        "sklearn.metrics", "jinja2", "scipy.linalg", "logging", "nltk.corpus",
    )  # fmt: skip
    new = _two_packages()
    pool = new.iloc[::2]
    labels = pool["label"].where(pool.groupby("label").cumcount() < 2)
    return _new_task(old, pool.assign(label=labels), new.iloc[1::2])


def _new_task(old: "pd.DataFrame", new: "pd.DataFrame", test: "pd.DataFrame") -> str:
    _write(old=old, new=new, rows=test)
    _run("learn old.csv -o prior.hbp")
    _run("fit new.csv --prior prior.hbp -o model.hbp")
    _predict(new.dropna(subset="label"))
    say("")
    say("One task may be lucky, so each old one now plays the new task in turn.")
    _run("evaluate old.csv --report report.html --size 2 --size 8 --size 32 --folds 2")
    return "Open report.html there in a browser."


def _many() -> str:
    rows = _meetings("One model serves them all.").sample(frac=1, random_state=0)
    _write(first=rows[:600], later=rows[600:900], rows=rows[900:])
    _run("fit first.csv --task task -o model.hbp")
    _run("fit later.csv --update model.hbp")
    _predict(rows[:900], "one logistic regression for everyone")
    _run("inspect model.hbp --report report.html")
    return "Open report.html there in a browser."


def _label() -> str:
    import pandas as pd

    new = _two_packages()
    pool = new.iloc[::2]
    _write(pool=pool[["text"]].reset_index(names="id"), rows=new.iloc[1::2])
    _run("suggest generic pool.csv -n 8 -o ask.csv")
    say("The demo fills them in, from the package that each docstring came from.")
    ask = pd.read_csv("ask.csv")
    Path("ask.csv").unlink()
    _write(labels=(labels := ask.assign(label=ask["id"].map(pool["label"]))))
    _run("fit labels.csv pool.csv --prior generic -o model.hbp")
    _predict(labels)
    return "To go on by hand: hbprior label pool.csv -o labels.csv"


def _bayes() -> str:
    _write(old=_meetings("Three columns keep the sampling short."))
    columns = "--features calendar_conflict,own_project,hours"
    _run(f"sample old.csv {columns} --model correlated --draws 1000 --folds 0 -o posterior")
    return "Open posterior/report.html there in a browser."


_DEMOS = dict(zip(Demo, (_table, _text, _many, _label, _bayes), strict=True))


def _write(**tables: "pd.DataFrame") -> None:
    for name, rows in tables.items():
        write_table([rows], Path(f"{name}.csv"))


def _predict(labelled: "pd.DataFrame", peer: str = "logistic regression on those labels") -> None:
    import pandas as pd

    _run("predict model.hbp rows.csv --explain -o predictions.csv")
    rows, ours = pd.read_csv("rows.csv"), pd.read_csv("predictions.csv")["prediction"]
    right, alone = (
        (predicted == rows["label"]).mean() for predicted in (ours, _without_prior(labelled, rows))
    )
    result = (
        f"From {len(labelled)} labels, {right:.0%} of {len(rows):,} unseen rows are right. "
        f"With no prior, {peer} gets {alone:.0%}."
    )
    print(wrapped(result), flush=True)


def _without_prior(labelled: "pd.DataFrame", rows: "pd.DataFrame") -> Any:
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import scale

    both = pd.concat([labelled[rows.columns], rows])
    if "text" in both:
        X = TfidfVectorizer().fit_transform(both["text"])
    else:
        X = scale(pd.get_dummies(both.drop(columns=["task", "label"], errors="ignore")))
    model = hbprior.PriorClassifier(classes=sorted(set(both["label"])))
    return model.fit(X[: len(labelled)], labelled["label"]).predict(X[len(labelled) :])


def _run(line: str) -> None:
    say("")
    say(f"$ hbprior {line}")
    if status := app(shlex.split(line), standalone_mode=False):
        raise SystemExit(status)


def _meetings(remark: str) -> "pd.DataFrame":
    say(f"Simulated data: 21 people accept or decline meeting invitations. {remark}")
    return hbprior.simulate_meetings()


def _two_packages() -> "pd.DataFrame":
    from hbprior.data.docstrings import docstrings

    say("Real text: installed packages' docstrings. The task tells scipy.stats from matplotlib.")
    return docstrings("scipy.stats", "matplotlib.axes")
