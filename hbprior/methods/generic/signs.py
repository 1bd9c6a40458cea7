"""What the labels and the pool show about which hypothesis holds."""

import numpy as np

from hbprior.model.belief import Seen
from hbprior.model.layout import Layout
from hbprior.terms.embeddings import Embeddings
from hbprior.terms.geometry import GEOMETRY
from hbprior.terms.vectors import VIEWS

SIGNS = (
    *("constant", "labels", "few labels", "classes", "imbalance", "a few of each", "described"),
    *("evidence for clusters", "evidence for meaning", "evidence for words"),
    *("few clusters", "two clusters", "one main axis", "small pool", "encoder", "embeddings"),
)


def signs(layout: Layout, seen: Seen) -> np.ndarray:
    """A number for each of `SIGNS`. The last hypothesis is the one that sees nothing.

    A few labels cannot tell the hypotheses apart, but the pool can: a label that follows clusters
    needs a pool that has some.
    """
    counts, log_evidence = seen.counts, np.array([each.log_evidence for each in seen.fits])
    n_labels, n_classes = max(counts.sum(), 1), len(counts)
    imbalance = max(n_classes * ((counts / n_labels) ** 2).sum() - 1, 0) / (n_classes - 1)
    evidence = np.arcsinh(2 * (log_evidence[:-1] - log_evidence[-1]) / np.sqrt(n_labels))
    scarcity = 20 / (20 + max(layout.pool_size - n_labels, 0))
    # A few dozen documents fall into clusters by chance.
    shape = layout[GEOMETRY].clustering * (1 - scarcity) ** 2
    reads = VIEWS[1] in layout, isinstance(layout.reader, Embeddings)
    of_labels = np.log(n_labels), n_labels**-0.5, np.log(n_classes / 2), imbalance
    # So even a spread over many classes was chosen, and is no evidence against clusters.
    is_chosen = n_classes > 2 and counts.min() > 0 and np.ptp(counts) == 0
    chosen = is_chosen, seen.described / n_labels
    return np.array([1, *of_labels, *chosen, *evidence, *shape, scarcity, *reads])
