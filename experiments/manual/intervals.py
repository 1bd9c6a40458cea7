"""Whether intervals hold, and the decisions that rest on them."""

import pandas as pd

from experiments.manual.cells import out_of, percent, ratio, read, shown, whole

_HELD = {
    "means": "rows' true means",
    "labels": "new labels, where continuous",
    "effects": "tasks' effects",
    "totals, known": "totals of known tasks",
    "totals, unseen": "totals of unseen tasks",
    "differences, known": "differences in known tasks",
    "differences, unseen": "differences in unseen tasks",
    "ranks": "ranks",
}


def calibration() -> pd.DataFrame:
    cells = read("calibration").set_index(["outcome", "structure"])

    def line(column: str) -> dict[str, str]:
        held = cells[column].dropna()
        return {
            "90% intervals of": _HELD[column],
            "Hold, on average": percent(held.mean()),
            "Range over cells": f"{100 * held.min():.0f}–{percent(held.max())}",
            "Cells within 85–95%": out_of(held.between(0.85, 0.95).sum(), len(held)),
            "The lowest cell": "{}; {}".format(*held.idxmin()),
        }

    return pd.DataFrame(map(line, _HELD))


def effects() -> pd.DataFrame:
    columns = {
        "Label": ("outcome", str),
        "True spread": ("true spread", str),
        "90% intervals that hold the mean": ("mean held", percent),
        "The spread": ("spread held", percent),
        "Called `varies`": ("called varying", percent),
    }
    return shown(read("effect-intervals"), columns)


def few_studies() -> pd.DataFrame:
    columns = {
        "Studies": ("studies", whole),
        "Standard error": ("standard error", str),
        "A new study's distribution": ("a new study", percent),
        "Their own effects": ("their own effects", percent),
        "The mean": ("the mean", percent),
    }
    return shown(read("few-studies"), columns)


def few_slopes() -> pd.DataFrame:
    held = "the tasks' slopes", "their means", "their spreads"
    columns = {"Label": ("outcome", str)} | {name.capitalize(): (name, percent) for name in held}
    return shown(read("few-tasks"), columns)


def few_by_the_sampler() -> pd.DataFrame:
    gaps = read("few-tasks-sampled").pivot_table("gap over width", "table", "of", sort=False)
    columns = {"Data": ("table", str)} | {name.capitalize(): (name, percent) for name in gaps}
    return shown(gaps.reset_index(), columns)


def totals() -> pd.DataFrame:
    lines = read("decisions-totals").set_index("table")
    tables = lines.drop("mean")
    lowest = tables.nsmallest(3, "inside")
    chosen = pd.concat([lines.loc[["mean"]].set_axis([f"mean of {len(tables)} tables"]), lowest])
    columns = {
        "Real totals": ("table", str),
        "In the 90% interval": ("inside", percent),
        "Not counting its ends": ("strictly inside", percent),
    }
    return shown(chosen.reset_index(names="table"), columns)


def price_rise() -> pd.DataFrame:
    columns = {
        "Model": ("model", str),
        "Rows predicted to sell more": ("rows that sell more", percent),
        "The largest ratio of a retailer's sales": ("largest ratio", ratio),
        "The largest probability of selling more": ("largest probability", ratio),
    }
    return shown(read("decisions-cheese"), columns)


def schools() -> pd.DataFrame:
    lines = read("decisions-schools")
    lines["extra"] = lines["only hbprior"].astype("string").str.count(r"\S+").fillna(0)
    columns = {
        "Schools called": ("side", "{} the average".format),
        "lme4's intervals": ("against", str),
        "By lme4": ("lme4", whole),
        "By `ranking()`": ("hbprior", whole),
        "By it alone": ("extra", whole),
    }
    return shown(lines, columns)
