"""Whether a backtest reports the loss of really fitting on the past, and has a strong baseline."""

import warnings

import numpy as np
import pandas as pd

import hbprior
from experiments.common import data_file, publish, table
from hbprior.evaluation.smoothing import Series, seasonal_naive, smoothed

CYCLES = {"retail": 12, "trips": 4, "m3-yearly": 1, "m3-quarterly": 4, "m3-monthly": 12}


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


def alone_against_ets() -> None:
    """The mean absolute scaled error of each panel's known series, forecast from one origin."""
    from statsforecast.models import AutoETS

    lines = []
    for name, cycle in CYCLES.items():
        rows = pd.read_parquet(data_file(f"series/{name}.parquet")).query("not new")
        for _, series in rows.sort_values("date").groupby("task"):
            past, later = series["label"][~series["test"]].to_numpy(), series[series["test"]]
            alone = Series(past[:, None], np.ones((len(past), 1))), cycle, 1 + np.arange(len(later))
            forecasts = {
                "seasonal naive": seasonal_naive(*alone)[:, 0],
                "each task alone": smoothed(*alone)[:, 0],
                "AutoETS": AutoETS(season_length=cycle).forecast(past, len(later))["mean"],
            }
            errors = pd.DataFrame(forecasts, later.index).sub(later["label"], axis=0).abs()
            lines.append(errors.div(later["scale"], axis=0).assign(panel=name))
    errors = pd.concat(lines).groupby("panel", sort=False).mean()
    errors["ratio"] = errors["each task alone"] / errors["AutoETS"]
    publish("backtest-alone", errors.reset_index())
