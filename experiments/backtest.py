"""Whether a backtest reports the loss of really fitting on the past and predicting what follows."""

import warnings

import numpy as np
import pandas as pd

import hbprior
from experiments.common import publish, run, table


def against_real_fits() -> None:
    """On cigarettes. The real models are learned anew at every origin."""
    warnings.simplefilter("ignore", hbprior.HbpriorWarning)
    X, y, task = table("cigarettes")
    result = hbprior.evaluate(X, y, task=task, time="year", folds=2, episodes=4)
    summary, X, errors = result.summary(), X.assign(task=task), []
    reported = summary.tables["known_tasks_by_horizon"].set_index("horizon")["prior"]
    for origin in map(int, summary.facts["origins"]):
        horizon = X["year"] - origin
        past, later = horizon <= 0, horizon.isin(reported.index)
        model = hbprior.MultiTaskRegressor(time="year").fit(X[past], y[past])
        errors.append(np.square(y[later] - model.predict(X[later])).groupby(horizon).mean())
    found = pd.DataFrame({"backtest": reported, "real": pd.concat(errors, axis=1).mean(axis=1)})
    found.loc["all"] = found.mean()
    found["ratio"] = found["backtest"] / found["real"]
    publish("backtest", found.reset_index(names="horizon"))


if __name__ == "__main__":
    run(__doc__, against_real_fits)
