"""The evaluation in plain words. A gain is claimed only where a paired test supports it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hbprior.evaluation.baselines import ALONE, LINEAR, POOLED, SHRUNK, TREES
from hbprior.evaluation.horizons import KNOWN, PRIOR, Backtest
from hbprior.evaluation.lags import AVERAGE, LAG_TREES, LAST
from hbprior.evaluation.metrics import metrics_in
from hbprior.messages import counted
from hbprior.summaries.summary import shown

SEES_THE_FUTURE = (
    "This is no forecast: each task was tested on its later rows, but the prior and the pooled "
    "baselines saw all of the other tasks' rows, the later ones too. Errors on next month may be "
    "far larger. To measure those, name the time (time=, --time)."
)
_SIGNIFICANT = 0.05
_NOTICEABLE = 0.01
_LEAST_COVERAGE = 0.8
_RIVALS = {
    LINEAR: "a pooled linear model plus a task intercept",
    TREES: "pooled trees plus a task intercept",
    LAST: "the last value",
    AVERAGE: "a moving average",
    LAG_TREES: "trees on lags",
}


def on_new_tasks(curves: pd.DataFrame, tests: pd.DataFrame) -> list[str]:
    """A headline, then the sentences that support it."""
    loss, *_ = metrics_in(curves)
    losses = curves[curves["n_labels"] > 0].pivot(index="n_labels", columns="model", values=loss)
    on_loss = tests[(tests["metric"] == loss) & (tests["n_labels"] > 0)]
    p_values = on_loss.pivot(index="n_labels", columns="baseline", values="p_value")
    gains = 1 - losses.rdiv(losses[PRIOR], axis=0)[p_values.columns]
    better = _is_supported(p_values) & (gains > _NOTICEABLE)
    worse = _is_supported(1 - p_values) & (gains < -_NOTICEABLE)

    size = better[ALONE].idxmax()  # the fewest labels with which it helps, or else the fewest
    evidence = _against_alone(curves, size, gains[ALONE][size])
    if not better[ALONE].any():
        if gains[ALONE][size] < 0.05:
            return ["The prior does not help.", evidence, "Fit the new task on its own labels."]
        doubt = f"With {curves['n_tasks'].max()} held-out tasks, that could be chance."
        return ["The prior may help, but the evidence is weak.", evidence, doubt]

    [least] = on_loss.query("baseline == @ALONE and n_labels == @size")["high"]
    headline, sentences = "The prior helps.", [evidence, *_worth(losses[ALONE], size, least)]
    if worse[ALONE].any():
        sentences.append(f"With {_sizes(worse[ALONE])} labels, the new task does better alone.")
    if POOLED in better and not better[POOLED].any():
        how = "better" if worse[POOLED].any() else "as well"
        headline = f"The old tasks help, but pooling does {how}."
        sentences.append("One model fitted on all the old rows is not clearly beaten at any size.")
    elif POOLED in better:
        sentences.append(f"It beats pooling all the old rows with {_sizes(better[POOLED])} labels.")
        if SHRUNK in better and not better[SHRUNK].any():
            sentences.append("Shrinking to the pooled weights, tuned in hindsight, does as well.")
    rivals: dict[str, list[str]] = {}
    for name in (rival for rival in _RIVALS if rival in better):
        verdicts = {"beats": better[name], "loses to": worse[name]}
        starts = [
            f"With {_sizes(is_so)} labels it {verb}"
            for verb, is_so in verdicts.items()
            if is_so.any()
        ]
        for start in starts or ["It ties with"]:
            rivals.setdefault(start, []).append(_RIVALS[name])
    sentences += [f"{start} {', and '.join(names)}." for start, names in rivals.items()]
    return [headline, *sentences]


def _is_supported(p_values: pd.DataFrame) -> pd.DataFrame:
    """Each label count is another chance of luck, so by Benjamini and Hochberg's rule over them."""
    passes = p_values < _SIGNIFICANT * p_values.rank(method="max") / len(p_values)
    return p_values.le(p_values[passes].max())


def _against_alone(curves: pd.DataFrame, size: int, gain: float) -> str:
    loss, second, *_ = metrics_in(curves)
    errors = curves[curves["n_labels"] == size].set_index("model")[second]
    mistakes = (
        f"it gets {errors[PRIOR]:.0%} of rows wrong against {errors[ALONE]:.0%}"
        if second == "error"
        else f"it is off by {shown(errors[PRIOR])} on average against {shown(errors[ALONE])}"
    )
    return (
        f"With {counted(size, 'label')}, its {loss.replace('_', ' ')} is {_relative(gain)} than "
        f"that of the new task alone, and {mistakes}."
    )


def _worth(alone: pd.Series, size: int, least: float) -> Iterator[str]:
    """How many labels the task alone needs, if the prior changes its loss by only `least`."""
    sizes, best = alone.index.to_numpy(), np.minimum.accumulate(alone.to_numpy())
    needed = int(np.exp(np.interp(-alone[size] - least, -best, np.log(sizes))) + 1e-9)
    if needed > size:
        yield f"{counted(size, 'label')} with it match at least {needed} without."


def on_known_tasks(backtest: Backtest) -> list[str]:
    """Tasks share their shocks, so a lead must also hold at most of the origins."""
    known, loss, facts = backtest.known, backtest.loss, backtest.facts
    rules, ours = known.drop(PRIOR), known[loss][PRIOR]
    gains = 1 - ours / rules[loss]
    better = (
        (rules["p_value"] < _SIGNIFICANT) & (rules["origins_won"] > 0.5) & (gains > _NOTICEABLE)
    )
    worse = (rules["p_value"] > 1 - _SIGNIFICANT) & (gains < -_NOTICEABLE)
    best = (rules[worse] if worse.any() else rules if better.all() else rules[~better])[
        loss
    ].idxmin()
    if better.all():
        headline = "Its forecasts beat the last value, a moving average and trees on lags."
    elif worse.any():
        headline = f"Its forecasts lose to {_RIVALS[best]}."
    else:
        headline = f"Its forecasts are not clearly better than {_RIVALS[best]}."
    table = backtest.side_by_side(KNOWN)
    origins = " to ".join(dict.fromkeys([facts["origins"][0], facts["origins"][-1]]))
    sentences = [
        headline,
        f"All tasks were cut at {counted(len(facts['origins']), 'origin')} ({origins}), and "
        f"forecast up to {counted(table['horizon'].max(), 'period')} ahead. A period is "
        f"{facts['one_period']}.",
        f"On known tasks its {loss.replace('_', ' ')} is {shown(ours)}, which is "
        f"{_relative(gains[best])} than that of {_RIVALS[best]}"
        + (", but that could be chance." if not (better | worse)[best] else "."),
    ]
    if len(table) > 1:
        first, last = map(shown, table[PRIOR].iloc[[0, -1]])
        sentences.append(f"It goes from {first} at the nearest horizon to {last} at the farthest.")
    return [*sentences, *on_coverage(known["coverage"][[PRIOR]], "the known tasks' later labels")]


def on_coverage(shares: pd.Series, what: str) -> Iterator[str]:
    if shares.notna().any():
        held = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares.min(), shares.max())))
        judgement = ", so they are too narrow" * bool(shares.min() < _LEAST_COVERAGE)
        yield f"Its 90% intervals hold {held} of {what}{judgement}."


def _relative(gain: float) -> str:
    return f"{abs(gain):.0%} {'lower' if gain > 0 else 'higher'}"


def _sizes(chosen: pd.Series) -> str:
    *first, last = (str(size) for size in chosen.index[chosen])
    return f"{', '.join(first)} or {last}" if first else last
