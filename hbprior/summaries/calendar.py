"""What the old tasks shared along time, in a user's terms: steady growth, and the season."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.features.dates import YEAR
from hbprior.features.season import Season
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.layout import TIME
from hbprior.latent.prior import Prior
from hbprior.latent.term import Details


def growth_and_season(prior: Prior) -> Details:
    """Both are on the scale of the score, and under a log link in percent too."""
    layout, family = prior.layout, prior.family
    if TIME not in layout or not prior.schema.shared:
        return Details({}, {})
    mean = prior.mixture(NO_LABELS).without_guard().mean
    weights = prior.levelled(mean.reshape(family.n_scores, -1).T)  # (columns, scores)

    facts, growth = dict[str, float](), layout[TIME]
    if family.n_scores == 1:
        is_dated = growth.column in getattr(layout.reader, "dates", ())
        period, length = ("year", YEAR) if is_dated else (growth.column, 1)
        rate = float(weights[layout.slices[TIME]].item() * length / growth.unit)
        name = f"growth_per_{period}"
        facts = {f"{name}_in_percent": _in_percent(rate)} if family.has_log_link else {name: rate}

    tables = {}
    for season in (term for term in layout.terms if isinstance(term, Season)):
        by_month = season.at(season.months) @ weights[layout.slices[season.name]]
        names = [*map(str, prior.schema.classes)] if family.n_scores > 1 else ["effect"]
        table = pd.DataFrame(by_month, columns=names)
        table.insert(0, "month", season.month_names, allow_duplicates=True)
        if family.has_log_link:
            table["percent"] = _in_percent(table["effect"])
        tables["season"] = table
    return Details(facts, tables)


def _in_percent(logs: Any) -> Any:
    return 100 * np.expm1(logs)
