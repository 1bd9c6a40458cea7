"""Losses on text."""

import pandas as pd
from scipy.stats import gmean

from experiments.manual.cells import (
    loss,
    out_of,
    percent,
    ratio,
    read,
    shown,
    side_by_side,
    tenths,
    whole,
)

_MODELS = {
    "TF-IDF": "TF-IDF",
    "static vectors": "Static vectors",
    "MiniLM": "MiniLM",
    "label spreading": "Label spreading",
    "pooled": "All old tasks pooled",
    "pair covariance": "`PairCovariance`",
    "blocks": "**`Blocks`**",
    "blocks + MiniLM": "– with MiniLM",
    "blocks, no old tasks": "– no old tasks (ψ untuned)",
    "blocks, 20 unlabelled": "– 20 unlabelled documents",
    "blocks, no unlabelled": "– no unlabelled documents",
}
_HYPOTHESES = {"offline": "as a whole", "clusters alone": "its first hypothesis alone"}
accuracy = "{:.3f}".format


def _named(model: str) -> str:
    return model.replace("blocks + ", "`Blocks` with ").replace("blocks", "`Blocks`")


def pairs() -> pd.DataFrame:
    errors = read("text-balanced-error").set_index("model").loc[[*_MODELS]]
    table = pd.DataFrame({"Error % at 2 / 10 / 50 labels": _MODELS})
    for corpus in ("dmoz", "banking77", "reviews"):
        cells = errors.filter(like=corpus).dropna().map(tenths)
        table[corpus] = cells.agg(" / ".join, axis=1)
    return table


def ratios() -> pd.DataFrame:
    lines = read("text-ratios")
    columns = {"Model": ("model", _named), "Peer": ("peer", str)}
    columns |= {f"{name.capitalize()} labels": (name, ratio) for name in lines.columns[2:]}
    return shown(lines, columns)


def ten_classes() -> pd.DataFrame:
    columns = {
        "Model": ("model", _named),
        "Error %": ("error", tenths),
        "Log loss": ("log_loss", loss),
    }
    return shown(read("text-many-classes"), columns)


def long_documents() -> pd.DataFrame:
    columns = {
        "Corpus": ("task", str),
        "What the encoder reads": ("reads", {"whole": "all of it", "start only": "its start"}.get),
        "Accuracy": ("accuracy", accuracy),
        "After boilerplate": ("after boilerplate", accuracy),
    }
    return shown(read("long-documents"), columns)


def to_the_best_peer(model: str = "offline") -> pd.Series:
    """Of each of the "Any label" tasks at each size."""
    cells = read("any-label").query("kind == 'any label'").set_index(["task", "labels"])
    return cells[model] / cells[["base rate", "TF-IDF", "MiniLM"]].min(axis=1)


def any_label() -> pd.DataFrame:
    lines = read("any-label-ratios").set_index("model").loc[[*_HYPOTHESES]]
    lines["without spam"] = [gmean(to_the_best_peer(model).drop("sms")) for model in lines.index]
    columns = {
        "Log loss of `generic_prior()`": ("model", _HYPOTHESES.get),
        "To the best peer": ("to the best peer", ratio),
        "The same without spam": ("without spam", ratio),
        "Worst cell": ("worst cell", ratio),
        "Worst cell, to the base rate": ("worst cell to the base rate", ratio),
        "The same across topics": ("the same across topics", ratio),
    }
    return shown(lines.reset_index(), columns)


def caution() -> pd.DataFrame:
    kinds = {"topic pair": "balanced", "rare pair": "with 10% positives"}
    columns = {
        "Pairs of topics": ("kind", kinds.get),
        "Labels": ("labels", whole),
        "Error, to the first hypothesis alone": ("error to clusters alone", ratio),
        "Log loss, the same": ("log_loss to clusters alone", ratio),
    }
    return side_by_side(shown(read("any-label-pairs"), columns))


def descriptions() -> pd.DataFrame:
    columns = {
        "Task": ("task", str),
        "Error from names alone": ("error", percent),
        "The nearest name": ("nearest name", percent),
        "Log loss at 30 labels, over that with no names": ("true at 30 labels", ratio),
        "The same with misleading names": ("misleading", ratio),
    }
    return shown(read("any-label-descriptions"), columns)


def small_words() -> pd.DataFrame:
    columns = {
        "Accuracy": ("pair", "`{}`".format),
        "`generic_prior()`": ("generic", accuracy),
        "`Blocks`, learned on banking77": ("Blocks, from banking77", accuracy),
        "Logistic regression on word counts": ("word counts", accuracy),
    }
    return shown(read("small-words"), columns)


def setfit() -> pd.DataFrame:
    lines = read("setfit")
    lines["cell"] = (
        lines["accuracy"].map(percent)
        + " / "
        + lines["log_loss"].map(ratio)
        + " / "
        + lines["cpu_seconds"].map(whole)
    )
    table = lines.pivot(index="task", columns="model", values="cell")
    table = table[["hbprior", "SetFit", "SetFit, best head"]]
    return table.reset_index(names="Accuracy / log loss / processor seconds")


def guesses() -> pd.DataFrame:
    kinds = {
        "80% right": "simulated: the label with probability 0.8, else another row's",
        "swapped": "simulated: those, with the classes swapped",
        "random": "simulated: at random",
        "biased": "simulated: the label, but a quarter set to the rarest class",
        "VADER": "VADER, on three review tasks",
    }
    columns = {
        "Guesses, at 10 / 30 / 100 labels": ("guesses", kinds.get),
        "Log loss, over that without": ("ratio", ratio),
        "On the worst task": ("worst", ratio),
        "Class shares in the 90% intervals of `assess`": ("shares covered", percent),
    }
    lines = read("guesses").set_index("guesses").loc[[*kinds]].reset_index()
    return side_by_side(shown(lines, columns))


def routing() -> pd.DataFrame:
    lines = read("routing").merge(read("routing-new-kinds"), on="precision", suffixes=("", "_new"))
    return pd.DataFrame(
        {
            "`route` at a precision of": str(line.precision),
            "Runs that reach it": out_of(line.reached * line.routing, line.routing),
            "Routed, over the best in hindsight": f"{ratio(line.to_best)} ({ratio(line.worst)})",
            "Routed, of new kinds": f"{percent(line.new)} ({percent(line.worst_new)})",
        }
        for line in lines.itertuples()
    )
