"""Totals and ranks on real tables: against the labels that came, and against R's lme4."""

import io
import subprocess
import time
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import hbprior
from experiments.common import PLAIN, data_file, publish, table
from experiments.many_tasks import OUTCOMES, halves, model_for
from experiments.speed import report
from hbprior import hierarchical

SURE = 0.95
# With the reading score centred, a school's intercept is its effect on an average pupil. lme4's own
# deviations take the fixed effects as known. Henderson's equations, at its estimates, do not.
LME4 = """
suppressMessages(library(lme4))
rows <- transform(read.csv(commandArgs(TRUE)), standLRT = standLRT - mean(standLRT))
fit <- lmer(label ~ standLRT + sex + intake + schgend + schavg + vr + (standLRT | task), rows)
schools <- subset(as.data.frame(ranef(fit)), term == "(Intercept)")
X <- getME(fit, "X"); root <- getME(fit, "Lambda"); is_random <- rep(0:1, c(ncol(X), ncol(root)))
inverse <- solve(crossprod(cbind(X, getME(fit, "Z") %*% root)) + Diagonal(x = is_random))
to_gaps <- scale(as.matrix(root[c(TRUE, FALSE), ]), scale = FALSE)
variances <- rowSums(as.matrix(to_gaps %*% inverse[is_random == 1, is_random == 1]) * to_gaps)
deviations <- cbind(schools$condsd, sigma(fit) * sqrt(variances))
write.csv(data.frame(schools$grp, pnorm(schools$condval / deviations)), row.names = FALSE)
"""


def totals_held(name: str) -> dict:
    """Fitted on a random half of each task's rows. Of many classes, each has its own totals."""
    (X, y, task, known), outcome = halves(name), OUTCOMES[name]
    X, model = X.assign(task=task), model_for(outcome)
    with warnings.catch_warnings(action="ignore"):
        lines = model.fit(X[known], y[known]).totals(X[~known], by="task")
    if outcome == "classes":
        counts = np.zeros((task.max() + 1, y.max() + 1))
        np.add.at(counts, (task[~known], y[~known]), 1)
        real = counts[lines["task"], lines["class"]]
    else:
        real = np.bincount(task[~known], y[~known])[lines["task"]]
    low, high = lines["low"], lines["high"]
    return {
        "table": name,
        "tasks": lines["task"].nunique(),
        "inside": np.mean((low <= real) & (real <= high)),
        # A right interval for a small count holds more than 90%, and no more than that strictly.
        "strictly inside": np.mean((low < real) & (real < high)),
    }


def totals() -> None:
    lines = pd.DataFrame(Parallel(2)(map(delayed(totals_held), OUTCOMES)))
    mean = pd.DataFrame([{"table": "mean", **lines[["inside", "strictly inside"]].mean()}])
    publish("decisions-totals", pd.concat([lines, mean]))


def _called(p_above_average: pd.Series) -> dict[str, set]:
    schools = p_above_average.index
    return {
        "below": {*schools[p_above_average <= 1 - SURE]},
        "above": {*schools[p_above_average >= SURE]},
    }


def schools() -> None:
    command = ["Rscript", "-e", LME4, data_file("tables/exam.csv")]
    theirs = pd.read_csv(io.BytesIO(subprocess.check_output(command)), index_col=0)
    theirs.columns = ["ranef's deviations", "with doubt in the fixed effects"]
    X, y, task = table("exam")
    ranking = hbprior.MultiTaskRegressor().fit(X.assign(task=task), y).ranking()
    ours = _called(ranking.set_index("task")["p_above_average"])
    lines = [
        {
            "against": peer,
            "side": side,
            "hbprior": len(ours[side]),
            "lme4": len(called),
            "only hbprior": " ".join(map(str, sorted(ours[side] - called))),
            "only lme4": " ".join(map(str, sorted(called - ours[side]))),
        }
        for peer, p_above_average in theirs.items()
        for side, called in _called(p_above_average).items()
    ]
    publish("decisions-schools", pd.DataFrame(lines))


def cheese() -> None:
    """What a price rise of 10% is said to do, in each row and at each retailer."""
    X, y, task = table("cheese")
    X, shop, lines = X.assign(task=task), pd.factorize(task)[0], []
    for name, method in {"default": "auto", "plain": PLAIN}.items():
        dearer = X.assign(price=1.1 * X["price"])
        with warnings.catch_warnings(action="ignore"):
            model = hbprior.MultiTaskRegressor(method=method).fit(X, y)
            shops = model.compare(X, dearer, by="task")
            before, after = model.predict(X), model.predict(dearer)
        lines.append(
            {
                "model": name,
                "rows that sell more": np.mean(after > before),
                "largest ratio": (np.bincount(shop, after) / np.bincount(shop, before)).max(),
                "largest probability": shops["p_greater"].max(),
            }
        )
    publish("decisions-cheese", pd.DataFrame(lines))


def speed() -> None:
    """A thousand draws on exam, in CPU seconds. NUTS's include its warm-up and compilation."""
    X, y, task = table("exam")
    model = hbprior.MultiTaskRegressor().fit(X.assign(task=task), y)
    started = time.process_time()
    model.totals(X.assign(task=task), by="task")
    ours = time.process_time() - started
    hierarchical.sample(X, y, task=task, chains=1, draws=1000, folds=0, n_jobs=1)
    theirs = time.process_time() - started - ours
    report(
        "totals", [("`totals` from 1,000 draws on exam", ours, "NUTS, with its warm-up", theirs)]
    )
