"""From each task's scores to learning curves, paired tests and calibration."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats

from hbprior.evaluation.metrics import metrics_in


def learning_curves(scores: pd.DataFrame) -> pd.DataFrame:
    """Means over tasks with 95% intervals: a line for each model and label count."""
    grouped = scores.groupby(["model", "n_labels"], sort=False)
    curves = grouped.size().to_frame("n_tasks")
    for metric in metrics_in(scores):
        mean = grouped[metric].mean()
        margin = _margin(grouped[metric].sem(), grouped[metric].count())
        ceiling = 1 if metric in ("error", "auc") else np.inf
        curves[metric] = mean
        curves[f"{metric}_low"] = (mean - margin).clip(lower=0)
        curves[f"{metric}_high"] = (mean + margin).clip(upper=ceiling)
    return curves.reset_index()


def paired_tests(scores: pd.DataFrame, model: str) -> pd.DataFrame:
    """`model` minus each other model over tasks, and a one-tailed t test that it is better."""
    keys = ["model", "n_labels", "task"]
    long = scores.melt(keys, list(metrics_in(scores)), var_name="metric")
    of_model = long[long["model"] == model].drop(columns="model")
    pairs = long[long["model"] != model].merge(
        of_model, on=[*keys[1:], "metric"], suffixes=("_of_baseline", "")
    )
    pairs = pairs.assign(difference=pairs["value"] - pairs["value_of_baseline"])
    grouped = pairs.rename(columns={"model": "baseline"}).groupby(
        ["baseline", "metric", "n_labels"], sort=False
    )["difference"]
    tests = grouped.mean().to_frame()
    error, count = grouped.sem(), grouped.count()
    tests["low"] = tests["difference"] - _margin(error, count)
    tests["high"] = tests["difference"] + _margin(error, count)
    is_higher_better = tests.index.get_level_values("metric") == "auc"
    worse = np.where(is_higher_better, -1, 1) * tests["difference"]
    tests["p_value"] = stats.t.cdf(worse / error.clip(lower=1e-12), count - 1)
    return tests.reset_index()


def calibration(bins: pd.DataFrame) -> pd.DataFrame:
    """For each of ten bins of predictions, their mean and that of what happened."""
    shares = bins[["predicted", "observed"]].div(bins["count"], axis=0)
    return bins.drop(columns="bin").assign(**shares)


def coverage(intervals: Iterable[tuple[int, float, float]]) -> pd.DataFrame:
    """For each label count, the share of the test labels that their 90% interval held."""
    sums = pd.DataFrame(intervals, columns=["n_labels", "all", "inside"]).groupby("n_labels").sum()
    return (sums["inside"] / sums["all"]).reset_index(name="coverage")


def calibration_error(table: pd.DataFrame) -> pd.Series:
    """The expected calibration error at each label count."""
    gaps = (table["predicted"] - table["observed"]).abs() * table["count"]
    return gaps.groupby(table["n_labels"]).sum() / table.groupby("n_labels")["count"].sum()


def _margin(standard_error: pd.Series, count: pd.Series) -> pd.Series:
    return standard_error * stats.t.ppf(0.975, count - 1)
