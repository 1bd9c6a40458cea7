"""The evaluation in plain words. A gain is claimed only where a paired test supports it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.evaluation.baselines import ALONE, LINEAR, POOLED, SHRUNK, TREES
from hbprior.evaluation.horizons import PRIOR, Backtest
from hbprior.evaluation.lags import AVERAGE, LAG_TREES, LAST
from hbprior.evaluation.metrics import metrics_in
from hbprior.evaluation.own_series import EACH_ALONE, SEASONAL_NAIVE
from hbprior.messages import counted
from hbprior.summaries.summary import shown

SEES_THE_FUTURE = (
    "This is no forecast: each task was tested on its later rows, but the prior and the pooled "
    "baselines saw all of the other tasks' rows, the later ones too. Errors on next month may be "
    "far larger. To measure those, name the time (time=, --time)."
)
_SIGNIFICANT = 0.05
_NOTICEABLE, _WORTHWHILE = 0.01, 0.05
_LEAST_COVERAGE = 0.8
_RIVALS = {
    LINEAR: "a pooled linear model plus a task intercept",
    TREES: "pooled trees plus a task intercept",
    LAST: "the last value",
    AVERAGE: "a moving average",
    LAG_TREES: "trees on lags",
    SEASONAL_NAIVE: "the seasonal naive forecast",
    EACH_ALONE: "exponential smoothing of each task alone",
}


def on_new_tasks(curves: pd.DataFrame, tests: pd.DataFrame) -> list[str]:
    """A headline, then the sentences that support it."""
    losses, gains, better, worse = _against_baselines(curves, tests)
    size = better[ALONE].idxmax()  # the fewest labels with which it helps, or else the fewest
    evidence = _against_alone(curves, size, gains[ALONE][size])
    if not better[ALONE].any():
        if gains[ALONE][size] < _WORTHWHILE:
            return ["The prior does not help.", evidence, "Fit the new task on its own labels."]
        doubt = f"With {curves['n_tasks'].max()} held-out tasks, that could be chance."
        return ["The prior may help, but the evidence is weak.", evidence, doubt]

    loss, *_ = metrics_in(curves)
    on_loss = tests[tests["metric"] == loss]
    [least] = on_loss.query("baseline == @ALONE and n_labels == @size")["high"]
    headline, sentences = "The prior helps.", [evidence, *_worth(losses[ALONE], size, least)]
    if worse[ALONE].any():
        sentences.append(f"With {_sizes(worse[ALONE])} labels, the new task does better alone.")
    if POOLED in better and not better[POOLED].any():
        how = "does as well" if gains[POOLED].min() < _WORTHWHILE else "is not clearly beaten"
        how = "does better" if worse[POOLED].any() else how
        headline = f"The old tasks help, but pooling {how}."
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


def _against_baselines(curves: pd.DataFrame, tests: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
    """By label count: the losses, the prior's gains, and where it is clearly better, or worse."""
    loss, *_ = metrics_in(curves)
    losses = curves[curves["n_labels"] > 0].pivot(index="n_labels", columns="model", values=loss)
    on_loss = tests[(tests["metric"] == loss) & (tests["n_labels"] > 0)]
    p_values = on_loss.pivot(index="n_labels", columns="baseline", values="p_value")
    gains = 1 - losses.rdiv(losses[PRIOR], axis=0)[p_values.columns]
    better = _is_supported(p_values) & (gains > _NOTICEABLE)
    worse = _is_supported(1 - p_values) & (gains < -_NOTICEABLE)
    return losses, gains, better, worse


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


def on_forecasts(
    backtest: Backtest, tasks: Tasks, curves: pd.DataFrame, tests: pd.DataFrame
) -> list[str]:
    """Three sentences: who won on known tasks, how far off the forecasts were, and new tasks."""
    headline, rival = on_known_tasks(backtest)
    return [headline, _how_far_off(backtest, tasks, rival), _in_short(curves, tests)]


def on_known_tasks(backtest: Backtest) -> tuple[str, str]:
    """The headline, and the baseline that it names.

    Tasks share their shocks, so a lead must also hold at most of the origins. A few large misses
    can decide the loss, so it must hold in the percentage error too.
    """
    known, loss = backtest.known, backtest.loss
    rules, ours = known.drop(PRIOR), known.loc[PRIOR]
    gains = 1 - ours[loss] / rules[loss]
    is_further_off = ours["percentage_error"] > (1 + _NOTICEABLE) * rules["percentage_error"]
    is_lead = (rules["p_value"] < _SIGNIFICANT) & (rules["origins_won"] > 0.5)
    better = is_lead & (gains > _NOTICEABLE) & ~is_further_off
    lost_every_origin = (rules["origins_won"] == 0) & (len(backtest.facts["origins"]) > 1)
    worse = ((rules["p_value"] > 1 - _SIGNIFICANT) | lost_every_origin) & (gains < -_NOTICEABLE)
    if better.all():
        verb, rival = "beat the best baseline,", rules[loss].idxmin()
    elif worse.any():
        verb, rival = "lose to", rules[loss][worse].idxmin()
    else:
        rival = rules[loss][~better].idxmin()
        verb = "are not clearly better than" if gains[rival] > 0 else "are no better than"
    margin = f"their {loss.replace('_', ' ')} is {_relative(gains[rival])}"
    return f"Its forecasts {verb} {_RIVALS[rival]}: {margin}.", rival


def _how_far_off(backtest: Backtest, tasks: Tasks, rival: str) -> str:
    ours, theirs = backtest.known.loc[PRIOR], backtest.known.loc[rival]
    errors = f"{ours['percentage_error']:.1f}%", f"{theirs['percentage_error']:.1f}%"
    clauses = []
    if tasks.family.has_classes:
        clauses.append("they get {} of rows wrong against that baseline's {}".format(*errors))
    elif pd.notna(ours["percentage_error"]):
        clauses.append("they are off by {} against that baseline's {}".format(*errors))
    predicted, real = ours["predicted_total"], ours["real_total"]
    total = f"the total of {tasks.schema.classes[-1]!r}" if tasks.schema.classes else "the total"
    if real > 0 and tasks.family.observed(tasks.y).min() >= 0:
        clauses.append(f"{total} is {predicted / real:.1%} of the real one")
    else:  # a share of a sum that may be near zero would mean nothing
        clauses.append(f"{total} is {shown(predicted)} against a real {shown(real)}")
    if pd.notna(held := ours["coverage"]):
        clauses.append(f"90% intervals hold {held:.0%}" + ", too few" * int(held < _LEAST_COVERAGE))
    listed = ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    return f"On known tasks, up to {backtest.facts['farthest_horizon']} ahead, {listed}."


def _in_short(curves: pd.DataFrame, tests: pd.DataFrame) -> str:
    """The headline on new tasks, which must not hide a simple rule that does better."""
    headline, *_ = on_new_tasks(curves, tests)
    sentence = f"For a new task, {headline[0].lower()}{headline[1:-1]}"
    _, gains, _, worse = _against_baselines(curves, tests)
    if winners := [name for name in _RIVALS if name in worse and worse[name].any()]:
        winner = gains[winners].mean().idxmin()
        sentence += f"; with {_sizes(worse[winner])} labels it loses to {_RIVALS[winner]}"
    return f"{sentence}."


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
