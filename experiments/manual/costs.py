"""Time and memory, and the releases that they were measured with."""

import pandas as pd

from experiments.manual.cells import read, rough, shown
from experiments.paths import RESULTS


def _duration(seconds: float) -> str:
    return f"{rough(1000 * seconds)} ms" if seconds < 0.1 else f"{rough(seconds)} s"


def _against(ratio: float) -> str:
    if round(ratio, 1) == 1:
        return "the same"
    return f"{rough(ratio)} times as long" if ratio > 1 else f"{rough(1 / ratio)} times as fast"


def _speeds(*names: str) -> pd.DataFrame:
    columns = {
        "Work": ("work", str),
        "hbprior takes": ("hbprior", _duration),
        "Against": ("peer", str),
        "hbprior is, or takes": ("ratio", _against),
    }
    return shown(pd.concat([read(f"speed-{name}") for name in names], ignore_index=True), columns)


def processor_time() -> pd.DataFrame:
    return _speeds(
        "one-row", "learning", "many-tasks", "a-million-tasks", "explaining", "totals", "series"
    )


def elapsed_time() -> pd.DataFrame:
    return _speeds("core", "later-rows", "commands")


def versions() -> pd.DataFrame:
    lines = pd.read_csv(RESULTS / "versions.csv", dtype=str)
    return pd.DataFrame({"Run with": [", ".join(lines["package"] + " " + lines["version"])]})
