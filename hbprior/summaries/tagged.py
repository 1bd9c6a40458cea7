"""A model of several tags: one prior and one set of rows, and a yes-or-no fit for each tag."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.families.family import Family
from hbprior.inference.fitted import Fitted, Hints
from hbprior.inference.labelled import Given, Labelled
from hbprior.inference.predictive import Compute, Fit, Predictive
from hbprior.latent.posterior import GaussianPosterior
from hbprior.latent.prior import Prior, Schema
from hbprior.latent.rows import Features, chunks
from hbprior.summaries import describe
from hbprior.summaries.explain import explain
from hbprior.summaries.printout import worded
from hbprior.summaries.summary import Summary
from hbprior.value import Value


@dataclass(frozen=True, eq=False)
class Tagged(Value, Fit):
    """As `Fitted`, with the tags as the schema's classes, and a column of labels for each.

    `posteriors` and `hints` list the tags in that order. Under a prior with random effects, so
    does `joint`, with those effects as each tag's labels left them, and the rows' sites.
    """

    prior: Prior
    posteriors: tuple[tuple[GaussianPosterior, ...], ...]
    hints: tuple[Hints, ...]
    labelled: Labelled
    schema: Schema
    pool: Given | None
    has_label: np.ndarray
    documents: Features | None
    joint: tuple[tuple[Any, Any], ...] = ()

    @property
    def family(self) -> Family:  # type: ignore[override]
        return self.prior.family

    @cached_property
    def fits(self) -> dict[Any, Fitted]:
        """Each tag's, with the classes False and True."""
        schema = replace(self.schema, classes=(False, True))
        kept: Any = {"has_label": self.has_label, "documents": self.documents}
        fits = {}
        for k, tag in enumerate(self.schema.classes):
            effects, sites = self.joint[k] if self.joint else (None, None)
            labelled = replace(self.labelled, y=self.labelled.y[:, k], sites=sites)
            prior, before = self.prior.having(None, effects), self.prior.random_effects
            fits[tag] = Fitted(
                prior,
                prior.family,
                self.posteriors[k],
                labelled,
                schema,
                hints=self.hints[k],
                before=before,
                **kept,
            )
        return fits

    def apply(self, compute: Compute, X: Any) -> np.ndarray:
        """With a second axis of tags. The rows are encoded once for them all."""
        prior = self.prior

        def of_part(part: Features) -> np.ndarray:
            rows, index = prior.layout.encode(part), prior.index_of(part)
            return np.stack([compute(fit.at(index), rows) for fit in self.fits.values()], axis=1)

        return np.concatenate([*map(of_part, chunks(prior.layout.accept(X), prior.rows_at_once))])

    def probabilities(self, X: Any) -> np.ndarray:
        return self.apply(Predictive.expected, X)[..., 1]

    def predictions(self, X: Any) -> np.ndarray:
        return self.sets(self.probabilities(X) >= 0.5)

    def sets(self, is_chosen: np.ndarray) -> np.ndarray:
        return np.array([set(self.classes[row].tolist()) for row in is_chosen], dtype=object)

    def explained(self, X: Any, top: int | None) -> pd.DataFrame:
        """Each row's log odds of each tag."""
        by_tag = [explain(fit, X, top).assign(toward=tag) for tag, fit in self.fits.items()]
        return pd.concat(by_tag).sort_values("row", kind="stable", ignore_index=True)

    def summary(self) -> Summary:
        by_tag = {tag: describe.fitted_summary(fit) for tag, fit in self.fits.items()}
        tags = pd.DataFrame({"tag": self.classes, "labels": self.labelled.y.sum(axis=0)})
        tag_facts = pd.DataFrame([of_tag.facts for of_tag in by_tag.values()])
        tags = tags.join(tag_facts.filter(["label_follows", "converged"]))
        weights = pd.concat(
            (table := of_tag.tables["weights"])[table["toward"]].assign(toward=tag)
            for tag, of_tag in by_tag.items()
        )
        weights = weights.sort_values("weight", ascending=False, ignore_index=True)
        prior = describe.prior_summary(self.prior)
        title = f"Model of tags, fitted on {len(self.labelled.y):,} labelled rows. {prior.title}"
        tables = {"tags": tags, "weights": weights} | prior.tables
        return worded(Summary(title, prior.facts, tables), self.prior)
