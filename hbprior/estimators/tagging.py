"""Fitting several tags for a row, each as a yes-or-no task under the same prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.labels import distinct
from hbprior.data.tags import MOST_TAGS, has_tags, indicators
from hbprior.estimators.finder import as_kept
from hbprior.estimators.hints import as_stated, hints_for, named_classes
from hbprior.estimators.repeats import check_update
from hbprior.estimators.task_warnings import check_tags
from hbprior.features.table import Table
from hbprior.inference.fitted import Hints
from hbprior.inference.labelled import Given
from hbprior.latent.layout import Layout
from hbprior.latent.prior import Prior, Schema
from hbprior.latent.rows import Features, joined
from hbprior.messages import InputError, listing
from hbprior.summaries.tagged import Tagged


def check_takes_tags(prior: Prior) -> None:
    if prior.schema.classes:
        raise InputError(
            "This prior was learned for its old tasks' own classes, so it cannot take tags. Use "
            "the generic prior, or learn one with labels='own' (--labels own)."
        )


def choose_tags(labels: np.ndarray, stated: Any, descriptions: Any, prevalence: Any) -> list[Any]:
    if prevalence is not None and not isinstance(prevalence, Mapping):
        raise InputError("For tags, prevalence is a dict, such as {'urgent': 0.05}.")
    used = [tag for row_tags in labels[has_tags(labels)] for tag in row_tags]
    names = [*used, *named_classes(descriptions, prevalence)] if stated is None else [*stated]
    tags = distinct(np.array(names, dtype=object), "y").values
    if not tags:
        raise InputError("No row has a tag. Tag some rows, or name the tags with classes=.")
    if len(tags) > MOST_TAGS:
        raise InputError(f"There are {len(tags):,} tags; the limit is {MOST_TAGS}. Merge some.")
    _check_known(named_classes(descriptions, prevalence), tags)
    return tags


def _check_known(names: list[Any], tags: Any) -> None:
    if unknown := [name for name in dict.fromkeys(names) if name not in tags]:
        raise InputError(
            f"The tags {listing(unknown)} are not among the known ones: {listing(tags)}. Correct "
            "them, or fit again with all the tags."
        )


def tagged_rows(X: Features, labels: np.ndarray, weight: np.ndarray, tags: Any) -> Given:
    is_read, y = has_tags(labels), np.zeros((len(labels), len(tags)), dtype=int)
    _check_known([tag for row_tags in labels[is_read] for tag in row_tags], tags)
    y[is_read] = indicators(labels[is_read], tags)
    return Given(X, y, weight, is_read)


def hints_for_tag(layout: Layout, tag: Any, descriptions: Any, prevalence: Any) -> Hints:
    words = (descriptions or {}).get(tag)
    said = None if words is None else {True: words}
    return hints_for(layout, [False, True], said, (prevalence or {}).get(tag))


def stated_of_tags(tagged: Tagged) -> dict[str, Any]:
    """The arguments that give its hints again."""
    stated: dict[str, Any] = {}
    for tag, fit in tagged.fits.items():
        for name, by_class in as_stated(fit).items():
            stated.setdefault(name, {})[tag] = by_class[True]
    return stated


def fit_tags(prior: Prior, schema: Schema, given: Given, hints: tuple[Hints, ...]) -> Tagged:
    pool = given if prior.awaits_pool else None
    prior = prior.adapt(given.X) if pool else prior.knowing(given.labelled_rows)
    documents = None if isinstance(prior.layout.reader, Table) else _kept(prior, given)
    labelled = given.labelled(prior)
    return _solved(Tagged(prior, (), hints, labelled, schema, pool, given.has_label, documents))


def extend_tags(tagged: Tagged, given: Given) -> Tagged:
    if (pool := tagged.pool) is None:
        prior = tagged.prior.knowing(given.labelled_rows)
        labelled = tagged.labelled + given.labelled(prior)
    else:
        prior = tagged.prior.adapt((pool := pool + given).X)
        labelled = pool.labelled(prior)
    check_update(labelled, len(tagged.labelled.y))
    has_label = np.append(tagged.has_label, given.has_label)
    documents = None if tagged.documents is None else joined(tagged.documents, _kept(prior, given))
    kept: Any = {"pool": pool, "has_label": has_label, "documents": documents}
    return _solved(replace(tagged, prior=prior, labelled=labelled, **kept))


def _kept(prior: Prior, given: Given) -> Features:
    return as_kept(prior.layout, given.labelled_rows)


def _solved(tagged: Tagged) -> Tagged:
    from hbprior.inference.hinted import fit_with_hints  # so that a loaded model needs no JAX

    fits = [
        fit_with_hints(tagged.prior, replace(tagged.labelled, y=y), tagged.family, hints)
        for y, hints in zip(tagged.labelled.y.T, tagged.hints, strict=True)
    ]
    posteriors, hints = zip(*((fit.posteriors, fit.hints) for fit in fits), strict=True)
    joint = tuple((fit.prior.random_effects, fit.labelled.sites) for fit in fits if fit.before)
    check_tags(solved := replace(tagged, posteriors=posteriors, hints=hints, joint=joint))
    return solved


def by_tag(tables: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    """One table from each tag's, with the tag as its first column."""
    return pd.concat(tables, names=["tag", None]).reset_index("tag")
