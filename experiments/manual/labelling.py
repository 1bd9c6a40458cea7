"""Screening, choosing rows, and what a few labels say of a model."""

import pandas as pd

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


def finding() -> pd.DataFrame:
    lines = read("finding-stopping").merge(read("finding"), how="left")
    columns = {
        "Review": ("review", str),
        "Records": ("records", whole),
        "Relevant": ("relevant", whole),
        "Unfound: ASReview": ("ASReview", percent),
        "hbprior": ("hbprior", percent),
        "Ratio": ("ratio", ratio),
        "Lowest recall at the stop": ("recall", percent),
        "Reading saved": ("saved", percent),
    }
    return shown(lines, columns)


def stopping_short() -> pd.DataFrame:
    closely = "{:.1%}".format
    columns = {
        "Relevant records found first": ("easy", whole),
        "Others, placed at random": ("at random", whole),
        "Among": ("among", whole),
        "Stopped short": ("stop", closely),
        "Stopping at p < 0.05 would": ("p below 0.05", closely),
    }
    return shown(read("finding-looks"), columns)


def duplicates() -> pd.DataFrame:
    methods = {"the same title": "the same title, ignoring case and punctuation"}
    columns = {
        "Stroke / haematology": ("method", lambda method: methods.get(method, method)),
        "Surplus copies removed": ("removed", "{:.1%}".format),
        "Works lost": ("works lost", whole),
        "Processor seconds": ("CPU seconds", rough),
    }
    return side_by_side(shown(read("screening-duplicates"), columns))


def wait() -> pd.DataFrame:
    columns = {
        "At 10 / 100 / 1,000 labels": ("goal", "{}ing".format),
        "Seconds": ("seconds", ratio),
        "Over ASReview's": ("to ASReview", ratio),
        "Seconds of the refit meanwhile": ("refit meanwhile", ratio),
    }
    return side_by_side(shown(read("screening-wait"), columns))


def crowd() -> pd.DataFrame:
    columns = {
        "Answers": ("answers", whole),
        "Different rows": ("rows", whole),
        "In the file": ("kept", whole),
        "Seconds": ("seconds", whole),
    }
    return shown(read("screening-crowd"), columns)


def assess() -> pd.DataFrame:
    lines = read("assess")
    lines["worst task"] = lines["worst task"].mask(lines["chosen"].duplicated())
    columns = {
        "Chosen, at 30 / 60 / 100 labels": ("chosen", str),
        "90% intervals that hold the accuracy": ("accuracy held", percent),
        "On the worst task": ("worst task", percent),
        "That hold the shares": ("shares held", percent),
        "Width for accuracy": ("width for accuracy", ratio),
    }
    return side_by_side(shown(lines, columns))


def moved_shares() -> pd.DataFrame:
    cases = {
        "moved to 10%": "a tenth",
        "unmoved": "still half",
        "unmoved, same_population": "still half, with `same_population=True`",
    }
    lines = read("assess-shifts").set_index(["case", "task"])
    return pd.DataFrame(
        {
            "The class in a later batch": title,
            "90% intervals that hold its share": percent(lines.loc[(case, "all"), "held"]),
            "On the worst task": percent(lines.loc[case, "held"].min()),
            "Mean width": ratio(lines.loc[(case, "all"), "width"]),
            "Over tasks": span(lines.loc[case, "width"], ratio),
        }
        for case, title in cases.items()
    )


def repeats() -> pd.DataFrame:
    lines = read("repeats")
    lines["reached"] = [*map(out_of, lines["reached"] * lines["routing"], lines["routing"])]
    columns = {
        "Single labels / three copies / weight five": ("rows", str),
        "90% intervals that hold the accuracy": ("accuracy held", percent),
        "Mean precision of `route(precision=0.9)`": ("precision", ratio),
        "Runs that reach it": ("reached", str),
    }
    return side_by_side(shown(lines, columns))


def doubts() -> pd.DataFrame:
    lines = read("doubts")
    kinds = (lines["accuracy"] > 0.72).map({True: "above 0.72", False: "lower"})
    return pd.DataFrame(
        {
            "Accuracy": kind,
            "Tasks": whole(len(caught)),
            "Flipped labels among the first ten doubts": span(caught, percent),
        }
        for kind, caught in lines["flips among ten doubts"].groupby(kinds)
    )


def progress() -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Labels so far": whole(size),
            "Mean gain, as forecast": rough(gains["forecast"].mean()),
            "Real": rough(gains["real"].mean()),
            "Rank correlation over tasks": ratio(gains["forecast"].corr(gains["real"], "spearman")),
        }
        for size, gains in read("progress").groupby("labels")
    )


def suggest() -> pd.DataFrame:
    columns = {
        "Data": ("data", str),
        "`suggest`": ("suggest", loss),
        "Random": ("random", loss),
        "±": ("± on suggest - random", rough),
        "Uncertainty": ("uncertainty", loss),
        "The ten hold a positive, %: `suggest`": ("% with a positive: suggest", whole),
        "At random": ("% with a positive: random", whole),
    }
    return shown(read("suggest"), columns)
