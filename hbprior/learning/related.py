"""Which words a covariance ties together, as tables for `inspect` and the report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_CONSIDERED = 400
_LISTED = 15
_PICTURED = 30


def related_words(words: Sequence[str], root: np.ndarray) -> dict[str, pd.DataFrame]:
    """The pairs that covary most under Σ = `root` · `root`ᵀ, and Σ among the leading words."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    if len(words) < 2:
        return {}
    leading = np.argsort(-(root**2).sum(axis=1), kind="stable")[:_CONSIDERED]
    names, covariance = np.array(words, dtype=object)[leading], root[leading] @ root[leading].T
    deviations = np.sqrt(np.diag(covariance)).clip(1e-150)
    correlation = covariance / np.outer(deviations, deviations)

    i, j = np.triu_indices(len(leading), 1)
    strongest = np.argsort(-covariance[i, j], kind="stable")[:_LISTED]
    i, j = i[strongest], j[strongest]
    pairs = pd.DataFrame(
        {"word": names[i], "moves_with": names[j], "correlation": correlation[i, j]}
    )

    order = leaves_list(linkage(correlation[:_PICTURED], "average"))
    picture = pd.DataFrame(correlation[np.ix_(order, order)], names[order], names[order])
    return {"related_words": pairs, "_correlations": picture}
