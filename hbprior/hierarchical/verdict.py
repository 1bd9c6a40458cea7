"""A sample's health, and what full Bayes changed, in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hbprior.evaluation.baselines import ALONE
from hbprior.hierarchical.held_out import BAYES, POINT
from hbprior.messages import counted

_HIGHEST_R_HAT = 1.01
_HIGHEST_SHORT_R_HAT = 1.05
_LOWEST_ESS = 400
_LOWEST_BFMI = 0.3


def troubles(diagnostics: pd.DataFrame, statistics: Mapping[str, np.ndarray]) -> list[str]:
    lines, by_name = [], diagnostics.set_index("name")
    if divergences := int(statistics["diverging"].sum()):
        lines.append(
            f"{counted(divergences, 'draw')} diverged, so part of the posterior may be missed. "
            "Raise target_accept (--target-accept 0.95)."
        )
    if len(statistics["energy"]) == 1:
        lines.append("One chain cannot show that it converged. Run four (--chains 4).")
    elif (r_hat := by_name["r_hat"].fillna(np.inf)).max() > _HIGHEST_R_HAT:
        lines.append(
            f"The chains disagree: R-hat is {r_hat.max():.4f} for {r_hat.idxmax()}, above "
            f"{_HIGHEST_R_HAT}. Run them for longer (--warmup, --draws)."
        )
    if (ess := by_name["bulk_ess"].fillna(0)).min() < _LOWEST_ESS:
        lines.append(
            f"The effective sample size (ESS) is only {ess.min():.0f} for {ess.idxmin()}, below "
            f"{_LOWEST_ESS}, so intervals are rough. Take more draws (--draws)."
        )
    if (bfmi := lowest_bfmi(statistics["energy"])) < _LOWEST_BFMI:
        lines.append(
            f"The sampler crosses the energy range slowly (E-BFMI {bfmi:.2f}). Warm up for longer "
            "(--warmup), or drop columns that separate the labels."
        )
    return lines


def worst_first(diagnostics: pd.DataFrame) -> pd.DataFrame:
    """Those on which the chains disagree, and then by their effective sample size."""
    disagreement = diagnostics["r_hat"].fillna(np.inf).clip(lower=_HIGHEST_R_HAT)
    return diagnostics.iloc[np.lexsort((diagnostics["bulk_ess"], -disagreement))]


def lowest_bfmi(energies: np.ndarray) -> float:
    """The lowest E-BFMI of any chain."""
    return float(((np.diff(energies) ** 2).mean(axis=1) / energies.var(axis=1).clip(1e-300)).min())


def remarks_on_fitting_alone(losses: pd.DataFrame) -> list[str]:
    """`losses` has a line for each label count, and a column for each model."""
    losses = losses[losses.index > 0]
    alone = (f"{_four_digits(loss)} with {size} labels" for size, loss in losses[ALONE].items())
    sentences = [f"With no prior it is {'; '.join(alone)}."]
    for model, name in ((POINT, "the point estimate"), (BAYES, "full Bayes")):
        if len(sizes := losses.index[losses[ALONE] < losses[model]]):
            counts = " or ".join(map(str, sizes))
            sentences.append(f"With {counts} labels, the new task alone did better than {name}.")
    return sentences


def verdict(
    troubles: list[str], comparison: pd.DataFrame, remarks: Sequence[str] = ()
) -> list[str]:
    """A headline, then the sentences that support it."""
    kinds = comparison["kind"]
    loss = next(iter(kinds[kinds.str.startswith("held-out")]), "")
    losses = comparison[kinds == loss]
    better = (losses["high"] < losses["point"]).any()
    worse = (losses["low"] > losses["point"]).any()
    headline = {
        (True, False): "Full Bayes predicts new tasks better than the point estimate.",
        (False, True): "The point estimate predicts new tasks better than full Bayes.",
        (True, True): "Full Bayes is better at some label counts, and worse at others.",
        (False, False): "Full Bayes and the point estimate predict new tasks about equally well.",
    }[better, worse]
    sentences = ["No tasks were held out, so predictions were not compared."]
    if len(losses):
        pairs = (
            f"{_four_digits(line.posterior)} against {_four_digits(line.point)} with {line.name}"
            for line in losses.itertuples()
        )
        folds = comparison[kinds == "folds"].set_index("name")["posterior"]
        sentences = [
            headline,
            f"On {folds['tasks scored']:.0f} held-out tasks, full Bayes has a "
            f"{loss.removeprefix('held-out ')} of {'; '.join(pairs)}.",
        ]
        if folds["divergences"] or not folds["highest R-hat"] <= _HIGHEST_SHORT_R_HAT:
            sentences.append(
                f"Those figures are rough: the short runs behind them have an R-hat of up to "
                f"{folds['highest R-hat']:.2f}, and {folds['divergences']:.0f} draws diverged."
            )
    sentences += remarks
    estimates = comparison[comparison["low"].notna() & ~kinds.str.startswith("held-out")]
    seconds = comparison[comparison["kind"] == "time"].iloc[0]
    sentences.append(
        f"Of {len(estimates)} point estimates, {estimates['inside'].sum()} lie inside their 90% "
        f"posterior interval. Sampling took {seconds['posterior']:.0f} s, and the point estimate "
        f"{seconds['point']:.1f} s."
    )
    if troubles:
        return ["Do not rely on this sample yet.", *troubles, *sentences]
    return [*sentences, "The sampler shows no sign of trouble."]


def _four_digits(loss: Any) -> str:
    return np.format_float_positional(loss, 4, fractional=False, trim="-")
