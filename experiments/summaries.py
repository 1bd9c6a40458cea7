"""Meta-analyses and successes by herd under the plain setting, against R's metafor and lme4."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

import hbprior
from experiments.common import PLAIN, data_file, publish

TRIALS = {"BCG": ["BCGTB", "BCGVacc", "NoVaccTB", "NoVacc"], "smoking": ["qt", "tt", "qc", "tc"]}


def ours(name: str) -> np.ndarray:
    """The mean, the spread, and each task's effect."""
    rows = pd.read_csv(data_file(f"summaries/{name}.csv"))
    if name in TRIALS:
        a, treated, c, controls = rows[TRIALS[name]].to_numpy().T
        cells = np.array([a, treated - a, c, controls - c])
        X = pd.DataFrame({"task": rows.index, "se": np.sqrt((1 / cells).sum(axis=0))})
        y, roles = [1, -1, -1, 1] @ np.log(cells), {"standard_error": "se"}
    else:
        X, y = rows[["herd", "size"]].rename(columns={"herd": "task"}), rows["incidence"]
        roles = {"outcome": "successes", "trials": "size"}
    model = hbprior.MultiTaskRegressor(method=PLAIN, **roles).fit(X, y)
    level = model.prior_.effects()
    effects = model.task_effects().sort_values("task")["effect"]
    return np.r_[level["mean"], level["spread"], effects]


def summaries() -> None:
    command = ["Rscript", Path(__file__).with_suffix(".R"), data_file("summaries")]
    found = pd.read_csv(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout))
    found["hbprior"] = np.concatenate([*map(ours, found["data"].unique())])
    found["errors apart"] = (found["hbprior"] - found["theirs"]).abs() / found["error"]
    worst = found.groupby(["data", "what"], sort=False)["errors apart"].idxmax()
    publish("summaries", found.loc[worst])
