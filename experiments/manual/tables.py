"""Losses on tables."""

import pandas as pd
from scipy.stats import gmean

from experiments.manual.cells import (
    loss,
    out_of,
    percent,
    ratio,
    read,
    rough,
    shown,
    side_by_side,
    span,
    whole,
)

TABLE = {"Table": ("table", str)}


def peers() -> pd.DataFrame:
    lines = read("tables")
    table = shown(
        lines,
        TABLE
        | {"Labels": ("labels", whole)}
        | {name.capitalize(): (name, loss) for name in ("alone", "pooled", "shrunk")}
        | {"GPBoost": ("GPBoost", loss), "`Ensemble`": ("ensemble", loss)}
        | {"`EmpiricalBayes`": ("empirical Bayes", loss), "Ratio": ("ratio", ratio)},
    )
    table["Its interval"] = [
        f"{ratio(line.low)}–{ratio(line.high)}" if pd.notna(line.low) else ""
        for line in lines.itertuples()
    ]
    return table.join(shown(lines, {"Calibration error": ("ECE", "{:.3f}".format)}))


def guard() -> pd.DataFrame:
    lines = read("guard")
    kinds = lines["table"].str.replace(r", seed \d", " people, five data sets", regex=True)
    return pd.DataFrame(
        {
            "Tasks": kind,
            "Flipped: log loss at 32 labels, over the task's alone": span(runs["ratio"], ratio),
            "Flipped: warned at 16 labels": span(runs["% flipped warned at 16"] / 100, percent),
            "As they are: warned": span(runs["% ordinary warned"] / 100, percent),
        }
        for kind, runs in lines.groupby(kinds)
    )


def ranges() -> pd.DataFrame:
    lines = read("ranges").set_index("table")
    every = lines.loc["all"]
    line = {
        "Real tables": whole(len(lines) - 1),
        "Warned, as they are": out_of(every["warned"], every["tasks"]),
        "Warned, with a column times 100": out_of(every["of those, warned"], every["× 100"]),
    }
    return pd.DataFrame([line])


def clusters() -> pd.DataFrame:
    columns = {
        "Tasks": ("tasks", str),
        "Clusters found, in each data set": ("clusters in each run", str),
        "Adjusted Rand index": ("adjusted Rand index", ratio),
    }
    return shown(read("clusters"), columns)


def any_outcome() -> pd.DataFrame:
    lines = read("grouped")
    is_mean = lines["labels"].isna()
    lines.loc[is_mean, "table"] = "geometric mean: " + lines["table"]
    columns = {
        "Loss at 0 / 2 / 8 labels": ("table", str),
        "Linear": ("linear", loss),
        "Trees": ("trees", loss),
        "hbprior": ("loss", loss),
        "Ratio to the better": ("ratio", ratio),
        "In the 90% interval": ("covered", percent),
    }
    return side_by_side(shown(lines, columns))


def amounts() -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Table": name,
            "Ratio to the better peer": ratio(gmean(splits["ratio"])),
            "Its range": span(splits["ratio"], ratio),
            "Training total over the real one": span(splits["training total"], ratio),
            "In the 90% interval": span(splits["covered"], percent),
        }
        for name, splits in read("amounts").groupby("table")
    )


def rare_amounts() -> pd.DataFrame:
    columns = TABLE | {
        "Zeros": ("zeros", "{:.1%}".format),
        "Labels above zero": ("others", whole),
        "Training total over the real one": ("training total", ratio),
        "Held-out total over the real one": ("held-out total", ratio),
    }
    return shown(read("rare-amounts"), columns)


def durations() -> pd.DataFrame:
    closely = "{:.3f}".format
    columns = TABLE | {
        "Frailty model, at 0 / 2 / 8 labels": ("frailty model", closely),
        "hbprior": ("hbprior", closely),
        "Ratio": ("ratio", closely),
    }
    events = TABLE | {"Expected events over those seen, in sample": ("expected over seen", ratio)}
    losses = side_by_side(shown(read("durations"), columns))
    return losses.merge(shown(read("durations-events"), events))


def summaries() -> pd.DataFrame:
    apart = read("summaries").pivot_table("errors apart", "data", "what").reset_index()
    columns = {
        "Data": ("data", str),
        "Mean": ("mean", ratio),
        "Spread": ("spread", ratio),
        "The furthest task's effect": ("effect", ratio),
    }
    return shown(apart, columns)


def many_tasks() -> pd.DataFrame:
    models = {name: (name, loss) for name in ("LightGBM", "GPBoost", "hbprior")}
    return shown(read("many-tasks"), TABLE | models | {"Ratio to the better": ("ratio", ratio)})


def further_groups() -> pd.DataFrame:
    ratios = read("further-groups-variances").pivot_table("ratio", "table", "what")
    gaps = (ratios.drop(columns="seconds") - 1).abs().max(axis=1)
    lines = read("further-groups").join(ratios[["seconds"]].assign(gap=gaps), on="table")
    columns = TABLE | {
        "Squared error: lme4": ("lme4", loss),
        "The default": ("hbprior", loss),
        "Ratio": ("ratio", ratio),
        "The furthest variance from lme4's": ("gap", "{:.1%}".format),
        "Time for the variances, over lme4's": ("seconds", rough),
    }
    return shown(lines, columns)


def from_fits() -> pd.DataFrame:
    columns = {
        "Loss at 2 / 8 / 32 labels": ("table", str),
        "From rows": ("rows", loss),
        "From fits": ("fits", loss),
        "Ratio": ("ratio", ratio),
    }
    return side_by_side(shown(read("from-fits"), columns))


def from_fits_by_metafor() -> pd.DataFrame:
    models = {name: (name, "{:.4f}".format) for name in ("metafor", "hbprior")}
    return shown(read("from-fits-metafor"), {"On exam": ("quantity", str)} | models)
