"""The `EmpiricalBayes` method: the steps from old tasks to a prior that has been checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hbprior.data.causes import blaming_huge_weights, check_what_can_be_learned
from hbprior.data.tasks import Tasks
from hbprior.families.proportional import Proportional
from hbprior.features.kinds import TABLE
from hbprior.features.table_layout import width_for
from hbprior.features.trees import TREES
from hbprior.inference.runtime import few_blas_threads
from hbprior.latent.distributions import Mixture
from hbprior.latent.prior import Origin, Prior
from hbprior.latent.rows import Features
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.assembly import assembled, mixtures_of_old_tasks
from hbprior.learning.empirical_bayes.candidates import FittedDesign, choose_terms
from hbprior.learning.empirical_bayes.check import Check, check
from hbprior.learning.empirical_bayes.covariance import Shrunk
from hbprior.learning.empirical_bayes.curved import halfway_to_the_trees, is_clearly_better
from hbprior.learning.empirical_bayes.estimates import estimates_of, labels_worth
from hbprior.learning.empirical_bayes.evidence import Evidence
from hbprior.learning.empirical_bayes.few_tasks import Node, averaged_over_spreads
from hbprior.learning.empirical_bayes.latest_periods import Forecasts, earlier_and_latest
from hbprior.learning.empirical_bayes.processes import point_out_drift
from hbprior.learning.empirical_bayes.residuals import deal_folds
from hbprior.learning.empirical_bayes.search import (
    PopulationFit,
    climb,
    fit_clusters,
    fit_one_cluster,
    fit_plain_model,
    with_shared_effects_solved,
)
from hbprior.learning.empirical_bayes.shared_error import with_shared_error
from hbprior.learning.method import Learned, Method, require
from hbprior.messages import counted, logger

MOST_FEATURES = 1000


@dataclass(frozen=True, kw_only=True)
class EmpiricalBayes(Method):
    """Learn μ, a full Σ and clusters of tasks by marginal likelihood. The default for tables.

    Args:
        most_clusters: The evidence picks the number of clusters, up to this.
        guard: The prior probability that a new task is unlike all the old ones.
        keep_tasks: Keep each old task's name, cluster and weights in the prior.
        effort: On a very wide or long table, the search stops early and says so. This multiplies
            the work that it may do first.
        trees: Add the score of pooled boosted trees, if it gains on held-out old tasks.
        noise: For numbers. "robust" lets the noise differ by task and sets outliers aside.
            "plain" is one normal distribution for all, as in a linear mixed model.

    With `noise="plain", trees=False, most_clusters=1, guard=0` it is that mixed model, with
    correlated random slopes, fitted by REML.

    Examples:
        >>> import hbprior
        >>> rows = hbprior.simulate_meetings()
        >>> method = hbprior.EmpiricalBayes(trees=False, most_clusters=1)
        >>> X, y = rows[["hours"]], rows["label"]
        >>> prior = hbprior.learn_prior(X, y, task=rows["task"], method=method)
        >>> prior.summary().facts["clusters"]
        1
    """

    name = "empirical-bayes"
    reads = (TABLE,)
    takes_any_outcome = takes_effects = True
    most_clusters: int = 6
    guard: float = 0.05
    keep_tasks: bool = False
    effort: float = 1.0
    trees: bool = True
    noise: str = "robust"

    def __post_init__(self) -> None:
        require(self.most_clusters >= 1, "most_clusters", self.most_clusters, "1 or more")
        require(0 <= self.guard < 1, "guard", self.guard, "at least 0 and below 1")
        require(self.effort > 0, "effort", self.effort, "above 0")
        require(self.noise in ("robust", "plain"), "noise", self.noise, "'robust' or 'plain'")

    @property
    def is_plain(self) -> bool:
        return (self.noise, self.trees, self.most_clusters, self.guard) == ("plain", False, 1, 0)

    @classmethod
    def suits(cls, X: Features, n_scores: int = 1) -> bool:
        most = MOST_FEATURES // n_scores
        return super().suits(X) and X.shape[1] <= most and width_for(X, most) <= most

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        return self._learned(tasks, rng, n_jobs, finely=False).prior

    def learn_for_old_tasks(
        self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None
    ) -> Learned:
        return self._learned(tasks, rng, n_jobs, finely=True)

    def _learned(
        self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None, finely: bool
    ) -> Learned:
        """Where each task is to use only its fold's terms, folds dealt `finely` leave more rows."""
        if self.noise == "plain":
            tasks = replace(tasks, family=tasks.family.plain())
        fold_of = deal_folds(np.bincount(tasks.index), rng.spawn(1)[0], finely)
        with blaming_huge_weights(tasks):
            return _Learner(self, fold_of, rng, n_jobs).learn(tasks)

    def learn_on(self, design: Design, rng: np.random.Generator) -> Prior:
        """With the design's own columns, and no pooled terms."""
        learner = _Learner(self, np.zeros(len(design.tasks), int), rng, None)
        evidence = learner.evidence_of(design, design.tasks.members)
        with few_blas_threads(design.varies.sum()):
            if self.is_plain:
                fit = fit_plain_model(evidence, design)
            else:
                single = fit_one_cluster(evidence, design)
                fit = fit_clusters(evidence, single, self.most_clusters, rng)
            prior, estimates = learner.prior(design, fit), estimates_of(design, evidence, fit)
        return replace(prior, origin=replace(prior.origin, estimates=estimates))


class _Chosen(NamedTuple):
    """The end of the search. `evidence` and `fit` may be of a sample of the tasks."""

    design: Design
    evidence: Evidence
    fit: PopulationFit
    facts: dict[str, Any]


class _Checked(NamedTuple):
    prior: Prior
    check: Check | None
    was_cut_short: bool
    mixtures: tuple[Mixture, ...]


@dataclass(frozen=True)
class _Learner:
    """One run of the method. `fold_of` holds each task's fold, for the pooled terms."""

    settings: EmpiricalBayes
    fold_of: np.ndarray
    rng: np.random.Generator
    n_jobs: int | None

    def learn(self, tasks: Tasks) -> Learned:
        design = self.design_of(tasks)
        with few_blas_threads(design.varies.sum()):
            check_what_can_be_learned(tasks, design.rows)
            if not self.settings.is_plain:
                design = with_shared_error(design, self.objective)
            start = self.on_the_better_scale(design) if design.drifts else None
            design = start.design if start else design
            result = self.or_less_biased(self.finish(self.search(design, start)), design)
        if result.was_cut_short:
            logger.info(
                "The table is large, so the search for related effects and clusters was cut short. "
                "Keep fewer columns (--features), or raise EmpiricalBayes(effort=)."
            )
        if result.check:
            result.check.report(design)
        return Learned(result.prior, self.fold_of, result.mixtures)

    def design_of(self, tasks: Tasks) -> Design:
        design = Design.of(tasks, self.settings.name, MOST_FEATURES, tasks.schema.shared)
        return design.with_common_dynamics() if self.settings.is_plain else design

    def evidence_of(self, design: Design, members: list[np.ndarray]) -> Evidence:
        budget, varies = self.settings.effort * tuning.BUDGET, design.varies.T.ravel()
        effects = design.effects, design.placements
        errors = design.shared_error.separated(design.tasks.y)[0] if design.shared_error else None
        return Evidence(
            design.problem, members, varies, self.n_jobs, budget, *effects, errors, design.steps
        )

    def fitted(self, design: Design) -> FittedDesign:
        """A sample of the tasks is enough to choose the form, unless groups tie them together."""
        sample = design.tasks.members
        if design.drifts and not design.tasks.groups:
            rows = np.concatenate(earlier_and_latest(design))
            sample = [sample[task] for task in np.unique(design.tasks.index[rows])]
        elif not design.effects:
            drawn = self.rng.permutation(len(sample))[: tuning.TASKS_SEARCHED]
            sample = [sample[task] for task in np.sort(drawn)]
        return FittedDesign.of(design, self.evidence_of, sample, self.fold_of)

    def objective(self, design: Design) -> float:
        """With one cluster, on a sample of the tasks that is the same every time."""
        stride = 1 if design.effects else 1 + len(design.tasks) // tuning.TASKS_SEARCHED
        members = design.tasks.members[::stride]
        return fit_one_cluster(self.evidence_of(design, members), design).objective

    def on_the_better_scale(self, design: Design) -> FittedDesign:
        """Positive numbers move in proportion if that is likelier, and forecasts no worse."""
        as_given, tasks = self.fitted(design), design.tasks
        family = Proportional.instead_of(tasks.family, tasks.y)
        if not family or tasks.offset or self.settings.is_plain:
            return as_given
        start = family.start(tasks.y, tasks.offsets, tasks.weight)
        in_logs = self.fitted(design.starting_at(start))

        rows = in_logs.evidence.positions
        log_jacobian = -tasks.weight[rows] @ family.as_score(tasks.y[rows])
        gain = in_logs.fit.objective + log_jacobian - as_given.fit.objective
        if not gain > max(tuning.LEAST_NATS, tuning.PROPORTION_NATS_A_ROW * len(rows)):
            return as_given
        if gain > tuning.PROPORTION_BEYOND_DOUBT * len(rows):
            return in_logs
        logs_forecast_worse = self.forecasts(as_given).are_better_than(self.forecasts(in_logs))
        return as_given if logs_forecast_worse else in_logs

    def forecasts(self, model: FittedDesign) -> Forecasts:
        fit: PopulationFit = model.fit
        fit = replace(fit, form=Shrunk.around(fit.form))
        prior = assembled(model.design, fit, 0.0, Origin(""), False, knows_effects=False)
        return Forecasts.of(model.design, prior)

    def search(self, plain: Design, start: FittedDesign | None = None) -> _Chosen:
        """Choose the terms, then the clusters. `start` is `plain`, if that is fitted already."""
        settings, tasks = self.settings, plain.tasks
        if settings.is_plain and not (plain.wide or tasks.texts):
            evidence = self.evidence_of(plain, tasks.members)
            return _Chosen(plain, evidence, fit_plain_model(evidence, plain), {})
        may_curve = settings.trees and tasks.schema.shared and not sparse.issparse(plain.rows)
        model, facts = choose_terms(start or self.fitted(plain), may_curve, self.rng)
        if not tasks.time:
            point_out_drift(plain, lambda: model.residuals)
        may_cluster = tasks.schema.shared and not plain.effects
        most_clusters = settings.most_clusters if may_cluster else 1
        fit = fit_clusters(model.evidence, model.fit, most_clusters, self.rng)
        return _Chosen(model.design, model.evidence, fit, facts | self.not_tried(model.design))

    def not_tried(self, design: Design) -> dict[str, Any]:
        """What the settings allow, but no affordable algorithm does for this design."""
        has_many_classes, is_shared = design.family.n_scores > 1, design.tasks.schema.shared
        is_left_out = {
            "clusters of tasks": is_shared and design.effects and self.settings.most_clusters > 1,
            "effects that drift": has_many_classes and design.drifts,
            "a task's own curves": has_many_classes and TREES in design.layout,
        }
        names = tuple(name for name, applies in is_left_out.items() if applies)
        return {"not_tried": names} if names else {}

    def finish(self, chosen: _Chosen) -> _Checked:
        """Fit the chosen form to all the tasks, check it on held-out rows, and make it a prior."""
        design, evidence, fit, facts = chosen
        if evidence.n_tasks < len(design.tasks):
            evidence = self.evidence_of(design, design.tasks.members)
            # Along time the sample's variances stand, since a pass over all the paths is dear.
            if design.drifts:
                fit = replace(fit, statistics=evidence(fit.population))
            else:
                fit = climb(evidence, fit)
        fit, nodes, cavities = averaged_over_spreads(design, evidence, fit)
        fit = with_shared_effects_solved(evidence, fit)
        residuals = fit.statistics.residuals
        fit = fit.with_family(fit.family.finished(residuals))
        is_inlier = residuals.inlier[np.argsort(evidence.positions)] > 0.5
        if n_outliers := int(np.sum(~is_inlier)):
            logger.info("Set aside %s far from all the others.", counted(n_outliers, "label"))

        def relearn(members: list[np.ndarray]) -> Prior:
            if design.drifts:  # the fit solves for μ and for every task's variances again
                return self.prior(design, fit, knows_effects=False)
            on_half, refit = self.evidence_of(design, members), fit
            for _ in range(2):  # from so near, that is enough
                refit = refit.stepped(on_half).with_family(fit.family)
            return self.prior(design, refit, knows_effects=False)

        held_out = None
        if design.tasks.schema.shared:
            held_out = check(design, relearn, is_inlier, self.rng)
        if held_out:
            which_rows = {"held_out": "the latest periods"} if design.drifts else {}
            facts = facts | which_rows | held_out.facts
        facts["labels_worth"] = labels_worth(design, evidence, fit, nodes)
        estimates = estimates_of(design, evidence, fit, nodes)
        prior = self.prior(design, fit, facts, nodes)
        if TREES in design.layout:
            wary = halfway_to_the_trees(design, fit)
            wary_prior = self.prior(design, wary, facts, nodes)
            if not is_clearly_better(prior, wary_prior, design):
                fit, prior = wary, wary_prior
        if held_out and held_out.widening and prior.random_effects:
            prior = prior.having(None, prior.random_effects.with_drift(widening=held_out.widening))
        mixtures = mixtures_of_old_tasks(design, fit, prior, cavities)
        origin = replace(prior.origin, estimates=estimates)
        was_cut_short = chosen.evidence.is_spent or evidence.is_spent
        return _Checked(replace(prior, origin=origin), held_out, was_cut_short, mixtures)

    def or_less_biased(self, result: _Checked, plain: Design) -> _Checked:
        """If its predictions miss the total, learn again under a simpler family."""
        simpler = plain.family.simpler(result.prior.family, plain.tasks.offsets)
        if not (result.check and result.check.is_biased and simpler):
            return result
        plain = replace(plain, start=plain.start._replace(family=simpler))
        other = self.finish(self.search(plain.with_common_dynamics() if simpler.robust else plain))
        return result if other.check and result.check.sure_bias <= other.check.sure_bias else other

    def prior(
        self,
        design: Design,
        fit: PopulationFit,
        facts: dict[str, Any] | None = None,
        nodes: Sequence[Node] = (),
        knows_effects: bool = True,
    ) -> Prior:
        settings, tasks = self.settings, design.tasks
        origin = Origin(settings.name, len(tasks), len(tasks.y), facts or {})
        prior = assembled(
            design, fit, settings.guard, origin, settings.keep_tasks, knows_effects, nodes
        )
        # A plain mixed model predicts from its conditional modes.
        belief: Any = prior.belief
        return replace(prior, belief=replace(belief, averaged=not settings.is_plain))
