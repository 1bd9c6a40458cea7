"""A backtest's losses and coverage by horizon, and its tests on the known tasks."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from hbprior.data.tasks import Tasks
from hbprior.evaluation.metrics import scorer_for
from hbprior.families.family import Family

PRIOR = "prior"
KNOWN, NEW = "known", "new"
_CASE = ["tasks", "n_labels"]
_SUMS = ["n_rows", "weight", "loss", "error", "checked", "inside", "size", "predicted", "real"]


def tally(
    tasks: Tasks, rows: np.ndarray, lines: pd.DataFrame, scores: np.ndarray, inside: Any = np.nan
) -> pd.DataFrame:
    """Sums over the rows of each task that have the same line. `inside` is NaN if unchecked."""
    y, weight, scorer = tasks.y[rows], tasks.weight[rows], scorer_for(tasks.family)
    predicted, real = scorer.totals(scores, y)
    sums = lines.assign(
        task=tasks.index[rows],
        n_rows=1,
        weight=weight,
        loss=weight * tasks.family.deviance(scores, y),
        error=weight * scorer.errors(scores, y),
        checked=weight * ~np.isnan(inside),
        inside=weight * inside,
        size=weight * scorer.sizes(y),
        predicted=weight * predicted,
        real=weight * real,
    )
    return sums.groupby([*lines, "task"], as_index=False, sort=False).sum()


class Backtest(NamedTuple):
    """`horizons` is `Evaluation`'s. `known` has a line for each model, over all the horizons.

    There, `p_value` is that of the prior's lead, paired over tasks, and `origins_won` is the share
    of the origins at which it led.
    """

    horizons: pd.DataFrame
    known: pd.DataFrame
    facts: dict[str, Any]

    @classmethod
    def of(cls, tallies: pd.DataFrame, family: Family, facts: dict[str, Any]) -> "Backtest":
        """Each rule takes the setting that did best, in hindsight."""
        keys = [*_CASE, "model"]
        totals = tallies.groupby([*keys, "setting"], as_index=False, sort=False)["loss"].sum()
        best = totals.loc[totals.groupby(keys, sort=False)["loss"].idxmin()].drop(columns="loss")
        tallies = best.merge(tallies)
        horizons = _means(tallies, [*_CASE, "horizon", "model"], family).reset_index()
        horizons = horizons.sort_values([*_CASE, "horizon"], kind="stable", ignore_index=True)
        horizons["n_labels"] = horizons["n_labels"].astype("Int64").mask(horizons["tasks"] == KNOWN)
        known = tallies[tallies["tasks"] == KNOWN]
        return cls(horizons, _means(known, ["model"], family).join(_tests(known)), facts)

    def side_by_side(self, tasks: str) -> pd.DataFrame:
        """Each model's loss, and the prior's coverage. New tasks have the fewest labels above 0."""
        lines = self.horizons[self.horizons["tasks"] == tasks]
        if tasks == NEW:
            lines = lines[lines["n_labels"] == lines["n_labels"][lines["n_labels"] > 0].min()]
        table = lines.pivot(index="horizon", columns="model", values=self.loss)
        ours = lines[lines["model"] == PRIOR].set_index("horizon")
        parts = ours[["n_labels", "n_rows"]], table[lines["model"].unique()], ours["coverage"]
        return pd.concat(parts, axis=1).dropna(axis=1, how="all").reset_index()

    @property
    def loss(self) -> str:
        return str(self.known.columns[1])


def _means(tallies: pd.DataFrame, keys: list[str], family: Family) -> pd.DataFrame:
    sums = tallies.groupby(keys, sort=False)[_SUMS].sum()
    loss, error, *_ = scorer_for(family).names
    means = {loss: sums["loss"] / sums["weight"], error: sums["error"] / sums["weight"]}
    return sums[["n_rows"]].assign(
        **means,
        coverage=sums["inside"] / sums["checked"],
        percentage_error=100 * sums["error"] / sums["size"].where(sums["size"] > 0),
        predicted_total=sums["predicted"],
        real_total=sums["real"],
    )


def _tests(tallies: pd.DataFrame) -> pd.DataFrame:
    by_task, by_origin = (
        tallies.pivot_table("loss", key, "model", "sum") for key in ("task", "origin")
    )
    excess = by_task.drop(columns=PRIOR).rsub(by_task[PRIOR], axis=0)
    t = excess.mean() / excess.sem().clip(lower=1e-300)
    won = by_origin.drop(columns=PRIOR).gt(by_origin[PRIOR], axis=0).mean()
    return pd.DataFrame({"p_value": stats.t.cdf(t, len(excess) - 1), "origins_won": won}, t.index)
