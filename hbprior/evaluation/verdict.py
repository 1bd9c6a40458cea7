"""The evaluation in plain words."""

import numpy as np
import pandas as pd

from hbprior.evaluation.baselines import ALONE, LINEAR, POOLED, SHRUNK, TREES
from hbprior.evaluation.metrics import metrics_in
from hbprior.messages import counted
from hbprior.model.summary import shown

PRIOR = "prior"
_SIGNIFICANT = 0.05
_NOTICEABLE = 0.01
_WITH_INTERCEPT = {
    LINEAR: "a pooled linear model plus a task intercept",
    TREES: "pooled trees plus a task intercept",
}


def verdict(curves: pd.DataFrame, tests: pd.DataFrame, n_tasks: int) -> list[str]:
    """A headline, then the sentences that support it."""
    if (scored := curves["n_tasks"].max()) == n_tasks:
        return _findings(curves, tests)
    who = f"This rests on {scored:,} of the {n_tasks:,} tasks: the others are too small to test."
    return [*_findings(curves, tests), who]


def _findings(curves: pd.DataFrame, tests: pd.DataFrame) -> list[str]:
    loss, second, *_ = metrics_in(curves)
    losses = curves[curves["n_labels"] > 0].pivot(index="n_labels", columns="model", values=loss)
    on_loss = tests[(tests["metric"] == loss) & (tests["n_labels"] > 0)]
    p_values = on_loss.pivot(index="n_labels", columns="baseline", values="p_value")
    gains = 1 - losses.rdiv(losses[PRIOR], axis=0)[p_values.columns]
    better = (p_values < _SIGNIFICANT) & (gains > _NOTICEABLE)
    worse = (p_values > 1 - _SIGNIFICANT) & (gains < -_NOTICEABLE)

    fewest, gain = losses.index[0], gains[ALONE].iloc[0]
    errors = curves[curves["n_labels"] == fewest].set_index("model")[second]
    mistakes = (
        f"it gets {errors[PRIOR]:.0%} of rows wrong against {errors[ALONE]:.0%}"
        if second == "error"
        else f"it is off by {shown(errors[PRIOR])} on average against {shown(errors[ALONE])}"
    )
    evidence = (
        f"With {counted(fewest, 'label')}, its {loss.replace('_', ' ')} is {abs(gain):.0%} "
        f"{'lower' if gain > 0 else 'higher'} than that of the new task alone, and {mistakes}."
    )
    if not better[ALONE].any():
        if gain < 0.05:
            return ["The prior does not help.", evidence, "Fit the new task on its own labels."]
        doubt = f"With {curves['n_tasks'].max()} held-out tasks, that could be chance."
        return ["The prior may help, but the evidence is weak.", evidence, doubt]

    headline, sentences = "The prior helps.", [evidence, worth(losses)]
    if worse[ALONE].any():
        sentences.append(f"With {_sizes(worse[ALONE])} labels, the new task does better alone.")
    if POOLED in better and not better[POOLED].any():
        how = "better" if worse[POOLED].any() else "as well"
        headline = f"The old tasks help, but pooling does {how}."
        sentences.append("One model fitted on all the old rows is not clearly beaten at any size.")
    elif POOLED in better:
        sentences.append(f"It beats pooling all the old rows with {_sizes(better[POOLED])} labels.")
        if not better[SHRUNK].any():
            sentences.append("Shrinking to the pooled weights, tuned in hindsight, does as well.")
    for name in (each for each in _WITH_INTERCEPT if each in better):
        for found, verb in ((better, "beats"), (worse, "loses to")):
            if found[name].any():
                sentences.append(
                    f"With {_sizes(found[name])} labels it {verb} {_WITH_INTERCEPT[name]}."
                )
        if not (better[name] | worse[name]).any():
            sentences.append(f"It ties with {_WITH_INTERCEPT[name]}.")
    return [headline, *sentences]


def worth(losses: pd.DataFrame) -> str:
    """How many labels the new task alone needs to match the prior with the fewest."""
    sizes, alone = losses.index.to_numpy(), np.minimum.accumulate(losses[ALONE].to_numpy())
    target = losses[PRIOR].iloc[0]
    if target < alone[-1]:
        needed = f"more than {sizes[-1]}"
    else:
        needed = f"{np.exp(np.interp(-target, -alone, np.log(sizes))):.0f}"
    return f"{counted(sizes[0], 'label')} with it match {needed} without."


def _sizes(chosen: pd.Series) -> str:
    *first, last = (str(size) for size in chosen.index[chosen])
    return f"{', '.join(first)} or {last}" if first else last
