"""Further groups and plain mixed models, beside lme4: losses, variances, intervals and times.

It needs R with lme4.
"""

import subprocess
import tempfile
import time
import warnings
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import hbprior
from experiments.common import PLAIN, publish, table

GROUPS = {
    "chemistry": ["lea"],
    "star": ["tch", "sch"],
    "wheat": ["trial", "loc"],
    "ratings": ["d", "dept"],
}
FORMULAS = {
    "chemistry": "gender + age + gcsescore + I(gcsescore^2) + (1 + gcsescore | task) + (1 | lea)",
    "star": "gr + cltype + ses + sx + (1 | task) + (1 | tch) + (1 | sch)",
    "wheat": "(1 | task) + (1 | trial) + (1 | loc) + (1 | task:loc) + (1 | task:trial)",
    "ratings": "factor(studage) + factor(lectage) + service + (1 | task) + (1 | d) + (1 | dept)",
}
LME4 = """
suppressMessages(library(lme4)); rows <- read.csv("{path}"); known <- rows[rows$known == 1, ]
taken <- system.time(fit <- {call})[["elapsed"]]
spread <- subset(as.data.frame(VarCorr(fit)), is.na(var2))
later <- rows[rows$known == 0, ]
errors <- if (nrow(later)) predict(fit, later, allow.new.levels = TRUE) - later$label else NA
value <- c(taken, mean(errors^2), spread$vcov)
write.csv(data.frame(name = c("seconds", "loss", spread$grp), value), row.names = FALSE)
"""


def lme4(rows: pd.DataFrame, call: str, known: np.ndarray | int = 1) -> pd.Series:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        rows.assign(known=1 * known).to_csv(path, index=False)
        script = LME4.format(path=path, call=call)
        done = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True)
    return pd.read_csv(StringIO(done.stdout)).drop_duplicates("name").set_index("name")["value"]


def _rows(name: str) -> pd.DataFrame:
    X, y, task = table(name)
    return X.assign(task=task, label=y)


def _loss(name: str) -> dict:
    rows, model = _rows(name), hbprior.MultiTaskRegressor(groups=GROUPS[name])
    X, y, known = (
        rows.drop(columns="label"),
        rows["label"],
        np.random.default_rng(0).random(len(rows)) < 0.5,
    )
    with warnings.catch_warnings(action="ignore"):
        ours = np.mean((model.fit(X[known], y[known]).predict(X[~known]) - y[~known]) ** 2)
    # So that lme4 predicts the same rows, a missing category is one of its own.
    filled = rows.fillna(dict.fromkeys(rows.select_dtypes(exclude="number"), "missing"))
    theirs = lme4(filled, f"lmer(label ~ {FORMULAS[name]}, known)", known)["loss"]
    return {"table": name, "lme4": theirs, "hbprior": ours, "ratio": ours / theirs}


def losses() -> None:
    publish("further-groups", pd.DataFrame(Parallel(2)(map(delayed(_loss), GROUPS))))


def _plain(rows: pd.DataFrame, columns: list[str], **options: object) -> hbprior.Prior:
    return hbprior.learn_prior(
        rows[columns], rows["label"], task=rows["task"], method=PLAIN, **options
    )


def variances() -> None:
    """With random intercepts only, on all the rows."""
    lines, _ = [], _plain(_rows("exam"), [], outcome="number")  # so that imports are not timed
    for name, groups in GROUPS.items():
        rows = _rows(name)
        terms = " + ".join(f"(1 | {each})" for each in ["task", *groups])
        theirs = lme4(rows, f"lmer(label ~ {terms}, known)").rename(
            {"task": "tasks", "Residual": "noise"}
        )
        started = time.perf_counter()
        prior = _plain(rows, groups, groups=groups, outcome="number")
        taken = time.perf_counter() - started
        ours = prior.summary().tables["variance"].set_index("source")["variance"]
        lines += [(name, source, theirs[source], each) for source, each in ours.items()]
        lines.append((name, "seconds", theirs["seconds"], taken))
    found = pd.DataFrame(lines, columns=["table", "what", "lme4", "hbprior"])
    publish("further-groups-variances", found.assign(ratio=found["hbprior"] / found["lme4"]))


def _effect(outcome: str, spread: float, seed: int) -> dict:
    rng, task = np.random.default_rng(seed), np.arange(25).repeat(40)
    x = rng.normal(size=len(task))
    score = rng.normal(0, 0.7, 25)[task] + rng.normal(0.5, spread, 25)[task] * x
    y = (
        score + rng.normal(size=len(x))
        if outcome == "number"
        else rng.random(len(x)) < special.expit(score)
    )
    with warnings.catch_warnings(action="ignore"):
        found = hbprior.learn_prior(x[:, None], y, task=task).effects().iloc[0]
    return {
        "outcome": outcome,
        "true spread": spread,
        "mean held": found["mean_low"] <= 0.5 <= found["mean_high"],
        "spread held": found["spread_low"] <= spread <= found["spread_high"],
        "called varying": found["pattern"] == "varies",
        "spread": found["spread"],
    }


def intervals() -> None:
    """The default's 90% intervals, in 300 simulated data sets of 25 tasks for each line."""
    cases = [
        (it, spread, seed)
        for it in ("number", "yes/no")
        for spread in (0.4, 0)
        for seed in range(300)
    ]
    found = pd.DataFrame(Parallel(2)(delayed(_effect)(*case) for case in cases))
    publish("effect-intervals", found.groupby(["outcome", "true spread"]).mean().reset_index())
