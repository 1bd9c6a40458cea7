"""A classifier's record on known labels: by class, and by how many rows it is left to decide."""

from typing import Any

import numpy as np
import pandas as pd

_SHARES_ROUTED = 0.1, 0.25, 0.5, 0.75, 0.9, 1.0


def class_tables(
    classes: list[Any], y: np.ndarray, p: np.ndarray, weight: np.ndarray
) -> dict[str, pd.DataFrame]:
    """`y` holds positions in `classes`, of which the last may be unknown to `p`."""
    predicted, counts = p.argmax(axis=1), np.zeros((len(classes), len(classes)))
    np.add.at(counts, (y, predicted), weight)
    counts = counts.astype(int) if (counts % 1 == 0).all() else counts
    names = [f"predicted_{name}" for name in classes[: p.shape[1]]]
    first = pd.DataFrame({"class": pd.Series(classes, dtype=object)})
    by_class = first.join(hit_rates(counts.diagonal(), counts.sum(1), counts.sum(0)))
    real = by_class["rows"].where(by_class["rows"] > 0)
    return {
        "by_class": by_class.assign(total_over_the_real_one=pd.Series(weight @ p) / real),
        "confusion": first.join(pd.DataFrame(counts[:, : len(names)], columns=names)),
        "routing": _routing(p.max(axis=1), predicted == y, weight),
    }


def hit_rates(hits: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> pd.DataFrame:
    """A rate of nothing is a gap."""
    hit = pd.Series(hits)
    rates = {"precision": hit / predicted, "recall": hit / true, "f1": 2 * hit / (true + predicted)}
    return pd.DataFrame({"rows": true, "predicted": predicted} | rates)


def _routing(sureness: np.ndarray, is_right: np.ndarray, weight: np.ndarray) -> pd.DataFrame:
    """The precision of the surest rows. Rows that tie are routed together."""
    below = 1 - np.array(_SHARES_ROUTED)
    thresholds = np.unique(np.quantile(sureness, below, weights=weight, method="inverted_cdf"))
    routed = weight * (sureness >= thresholds[::-1, None])
    lines = {"share_routed": routed.sum(axis=1) / weight.sum(), "threshold": thresholds[::-1]}
    return pd.DataFrame(lines | {"precision": routed @ is_right / routed.sum(axis=1)})
