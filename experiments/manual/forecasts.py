"""Losses in time."""

import pandas as pd

from experiments.manual.cells import loss, percent, ratio, read, shown, tenths, whole


def _panels(name: str) -> pd.DataFrame:
    columns = {"Panel": ("panel", str)}
    for series in ("known", "new"):
        columns[f"{series.capitalize()} series: best peer"] = f"{series}: best peer", str
        columns[f"{series.capitalize()}: its MASE"] = f"{series}: its MASE", loss
        columns[f"{series.capitalize()}: ratio"] = f"{series}: ratio", ratio
    columns["In the 90% interval"] = "covered", percent
    columns["Time, over ETS and Theta's"] = "time ratio", tenths
    return shown(read(name), columns)


def five_panels() -> pd.DataFrame:
    return _panels("series")


def other_panels() -> pd.DataFrame:
    return _panels("series-others")


def totals() -> pd.DataFrame:
    columns = {
        "Panel": ("panel", str),
        "Totals": ("totals", whole),
        "In the 90% interval": ("covered", percent),
    }
    return shown(read("series-totals"), columns)


def customers() -> pd.DataFrame:
    labels = {"count": "purchases, as a count", "amount": "dollars, as an amount"}
    columns = {
        "Label": ("label", labels.get),
        "Model": ("model", str),
        "Root mean squared error": ("RMSE", loss),
        "Total over the real one": ("total", ratio),
    }
    return shown(read("series-customers"), columns)


def later_rows() -> pd.DataFrame:
    peers = "moving average", "linear on lags", "trees on lags"
    columns = {"Table": ("table", str)} | {peer.capitalize(): (peer, loss) for peer in peers}
    columns |= {
        "hbprior": ("hbprior", loss),
        "Ratio to the best": ("ratio", ratio),
        "In the 90% interval": ("covered", percent),
        "Total over the real one": ("total", ratio),
    }
    return shown(read("later-rows"), columns)


def backtest() -> pd.DataFrame:
    columns = {
        "Years ahead": ("horizon", str),
        "Squared error, as reported": ("backtest", loss),
        "Learning anew at each origin": ("real", loss),
        "Ratio": ("ratio", ratio),
    }
    return shown(read("backtest"), columns)


def each_task_alone() -> pd.DataFrame:
    columns = {
        "Panel": ("panel", str),
        "Seasonal naive": ("seasonal naive", loss),
        "Each task alone": ("each task alone", loss),
        "`AutoETS`": ("AutoETS", loss),
    }
    return shown(read("backtest-alone"), columns)
