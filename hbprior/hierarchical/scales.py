"""Hyperprior scales that differ by column."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hbprior.latent.layout import Layout
from hbprior.messages import InputError, listing
from hbprior.summaries.distribution import INTERCEPT_NAME


def for_each_weight(setting: str, given: Any, layout: Layout) -> float | np.ndarray:
    """One number as it is, or else one for each feature and then the intercept's."""
    features = layout.feature_names
    if isinstance(given, Mapping):
        names = np.array([*features, INTERCEPT_NAME], dtype=object)
        sources = np.array([source for term in layout.terms for source in term.sources], object)
        columns = np.append(sources[layout.is_feature], INTERCEPT_NAME)
        if unknown := [name for name in given if name not in {*names, *columns}]:
            choices = listing(dict.fromkeys(columns))
            raise InputError(f"{setting} names {listing(unknown)}. Choose from {choices}.")
        pairs = zip(names, columns, strict=True)
        return np.array([given.get(name, given.get(column, 1)) for name, column in pairs], float)
    if np.ndim(given) == 0:
        return float(given)
    if np.shape(given) not in ((len(features),), (len(features) + 1,)):
        raise InputError(
            f"{setting} has shape {np.shape(given)}. Give a value for each of {listing(features)}, "
            "and last, if you like, the intercept's; or give a dict by column."
        )
    return np.append(np.asarray(given, float), 1)[: len(features) + 1]
