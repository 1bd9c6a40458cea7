"""How well a model of tags predicts rows whose tags are known."""

import numpy as np
import pandas as pd
from scipy import special

from hbprior.data.tags import indicators
from hbprior.evaluation.by_class import hit_rates
from hbprior.evaluation.scored import total_over_real, with_printout
from hbprior.families.yes_no import YES_NO
from hbprior.messages import counted, listing, warn
from hbprior.summaries.summary import Summary
from hbprior.summaries.tagged import Tagged


def against_tags(fit: Tagged, p: np.ndarray, y: pd.Series, weight: np.ndarray) -> Summary:
    """A tag that the model lacks is always missed, and has no log loss."""
    if unknown := sorted({tag for row_tags in y for tag in row_tags} - {*fit.schema.classes}):
        warn(f"The model lacks the tags {listing(unknown)}, so they count as missed.")
    is_true = indicators(y, tags := [*fit.schema.classes, *unknown])
    is_chosen = np.pad(p >= 0.5, ((0, 0), (0, len(unknown))))
    weight = weight.astype(int) if (weight % 1 == 0).all() else weight
    totals = np.array(
        [weight @ is_counted for is_counted in (is_true * is_chosen, is_true, is_chosen)]
    )
    scores = special.logit(p.clip(1e-15, 1 - 1e-15))
    losses = np.average(YES_NO.loss(scores, is_true[:, : p.shape[1]]), axis=0, weights=weight)
    table = pd.DataFrame({"tag": tags}).join(hit_rates(*totals)).assign(log_loss=pd.Series(losses))
    overall = hit_rates(*totals.sum(axis=1, keepdims=True)).iloc[0][["precision", "recall", "f1"]]
    facts = {"rows": len(y), "log_loss": float(losses.mean())}
    facts["error"] = float(np.average((is_true != is_chosen).any(axis=1), weights=weight))
    rates = {name: None if np.isnan(value) else float(value) for name, value in overall.items()}
    shares = np.average(is_true[:, : p.shape[1]], axis=0, weights=weight)
    facts["baseline_log_loss"] = float((special.entr(shares) + special.entr(1 - shares)).mean())
    predicted, real = weight * p.sum(axis=1), weight * is_true.sum(axis=1)
    facts |= {"predicted_total": float(predicted.sum()), "real_total": float(real.sum())}
    rates["total_over_the_real_one"] = total_over_real(predicted, real) if real.any() else None
    title = f"Scored on {counted(len(y), 'labelled row')}."
    return with_printout(Summary(title, facts | rates, {"by_tag": table}), fit)
