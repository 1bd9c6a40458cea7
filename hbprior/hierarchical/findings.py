"""A sampled posterior: its diagnostics, its predictive prior, and its comparison."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.estimators.prior import Prior
from hbprior.evaluation.curves import paired_tests
from hbprior.evaluation.metrics import metrics_in
from hbprior.hierarchical import container
from hbprior.hierarchical.blocks import in_blocks
from hbprior.hierarchical.contrasts import contrasts
from hbprior.hierarchical.held_out import BAYES, POINT, HeldOutScores, held_out
from hbprior.hierarchical.hyperpriors import remarks_on_q, sensitivity
from hbprior.hierarchical.models import taken_by, unpooled_model
from hbprior.hierarchical.nuts import Samples, run_nuts
from hbprior.hierarchical.problems import ModelSetup
from hbprior.hierarchical.verdict import remarks_on_fitting_alone, troubles, verdict
from hbprior.messages import InputError, warn
from hbprior.summaries.describe import slope_covariance
from hbprior.summaries.summary import Summarised, Summary


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorFindings(Summarised):
    """All of a `Posterior` but its files, which are written from these."""

    _tasks: Tasks  # all of them, where the problem may have only some
    _problem: ModelSetup
    _draws: Samples
    _seed: int
    seconds: float

    @cached_property
    def idata(self) -> Any:
        """ArviZ's own container: an InferenceData on 0.23, and a DataTree on 1.x.

        It holds the draws, and for each draw every row's log likelihood and a replicated label.
        """
        return container.with_labels(self._draws, self._problem, self._seed)

    @cached_property
    def alternatives(self) -> dict[str, Any]:
        """This model, no pooling and complete pooling, ready for `az.compare`."""
        problem, request = self._problem, self._problem.request
        rng, sampler = np.random.default_rng(self._seed), request.sampler.at_most(2, 300, 500)

        def unpooled(as_one_task: bool) -> Any:
            arguments = taken_by(unpooled_model, problem.arguments)
            arguments |= {"task": 0 * arguments["task"], "n_tasks": 1} if as_one_task else {}
            draws = run_nuts(unpooled_model, in_blocks(arguments), sampler, rng, request.n_jobs)
            return container.with_labels(draws, problem, self._seed, as_one_task)

        pooling = {"no pooling": unpooled(False), "complete pooling": unpooled(True)}
        return {"hierarchical": self.idata} | pooling

    @cached_property
    def _hyperparameters(self) -> dict[str, np.ndarray]:
        """Each one's draws, as (chains, draws)."""
        return self._problem.scalars(self._draws.values)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """A line for each hyperparameter, with its `name`, `r_hat`, `bulk_ess` and `tail_ess`."""
        return container.convergence(self._hyperparameters)

    @property
    def divergences(self) -> int:
        """How many draws diverged. With any, part of the posterior may be missed."""
        return int(self._draws.statistics["diverging"].sum())

    @property
    def troubles(self) -> list[str]:
        """What is wrong with the sample, in words, with what to try. Empty if nothing is."""
        return troubles(self.diagnostics, self._draws.statistics)

    @property
    def point_prior(self) -> Prior:
        """The point estimate, learned on the same rows and features."""
        return Prior.of(self._problem.point.anonymised())

    def to_prior(self) -> Prior:
        """The predictive distribution of a new task's weights, ∫ N(θ | μ, Σ) p(μ, Σ | old tasks).

        Returns:
            A prior of three Gaussians, one for each third of the draws by how far tasks differ.
        """
        return Prior.of(self._problem.predictive(self._draws.together).anonymised())

    def contrasts(self, *tasks: Any, level: float = 0.9) -> pd.DataFrame:
        """Each effect in its column's own units, with an interval and its chance of being above 0.

        Args:
            tasks: With none named, the effects are a new task's. With one they are that task's, and
                with two they are the first's less the second's.
            level: The posterior mass between `low` and `high`.

        Returns:
            A line for each `feature`, with `estimate`, `low`, `high` and `p_positive`.
        """
        rng = np.random.default_rng(self._seed)
        return contrasts(self._problem, self._draws.together, tasks, level, rng)

    def sensitivity(self) -> pd.DataFrame:
        """Which hyperparameter moves most, and how far, if a hyperprior halves or doubles.

        Returns:
            A line for each `setting` and new `value`, with the `name` of that hyperparameter and
            how many posterior deviations its mean `moves`. The draws are reweighted, not drawn
            again, so with few `effective_draws` the true move may be larger. For a setting given
            by column, `value` is the factor on them all.
        """
        return sensitivity(self._problem, self._draws.together)

    def compare(self) -> pd.DataFrame:
        """The point estimates beside full Bayes. The first call samples each held-out fold.

        Returns:
            A line for each `kind` and `name`, with its `point` and its `posterior` value, and
            whether the former is `inside` the interval from `low` to `high`. For a hyperparameter
            that is its 90% posterior interval. For a held-out metric it is the 95% interval of full
            Bayes, paired over tasks with the point estimate.
        """
        seconds = {"point": self._problem.point_seconds, "posterior": self.seconds}
        timing = pd.DataFrame([{"kind": "time", "name": "seconds to learn", **seconds}])
        parts = self._estimates(), self._covariance_lines(), self._held_out_lines(), timing
        table = pd.concat(parts, ignore_index=True)
        inside = table["point"].between(table["low"], table["high"]).astype("boolean")
        return table.assign(inside=inside.mask(table["low"].isna()))

    def _estimates(self) -> pd.DataFrame:
        lines, draws = [], self._hyperparameters
        for scalar, point in self._problem.point_estimates().items():
            kind, _, label = scalar.partition("[")
            quantiles = np.quantile(draws[scalar if scalar in draws else kind], [0.5, 0.05, 0.95])
            lines.append((kind, label[:-1] or kind, float(point), *quantiles))
        return pd.DataFrame(lines, columns=["kind", "name", "point", "posterior", "low", "high"])

    @cached_property
    def _covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """The point estimate of Σ, as used with 10 labels, and the predictive one."""
        point, full = (slope_covariance(prior, 10) for prior in (self.point_prior, self.to_prior()))
        return point.to_numpy(), full.to_numpy()

    def _covariance_lines(self) -> pd.DataFrame:
        point, bayes = self._covariances
        if not point.any():  # no slope varies
            return pd.DataFrame()
        cosine = (point * bayes).sum() / np.linalg.norm(point) / np.linalg.norm(bayes)
        lines = {
            "name": ["mean variance", "cosine with the point estimate"],
            "point": [np.diag(point).mean(), 1.0],
            "posterior": [np.diag(bayes).mean(), cosine],
        }
        return pd.DataFrame({"kind": "covariance", **lines})

    @cached_property
    def _held_out(self) -> HeldOutScores | None:
        model, request = type(self._problem), self._problem.request
        try:
            return held_out(model, self._tasks, request, self._seed) if request.folds else None
        except InputError as error:
            warn(f"No tasks could be held out for the comparison. {error}")
            return None

    def _held_out_lines(self) -> pd.DataFrame:
        if self._held_out is None:
            return pd.DataFrame()
        scores, folds = self._held_out
        means = scores.groupby(["model", "n_labels"])[list(metrics_in(scores))].mean()
        tests = paired_tests(scores, BAYES).query("baseline == @POINT and metric != 'auc'")
        lines = [
            {
                "kind": f"held-out {test.metric.replace('_', ' ')}",
                "name": f"{test.n_labels} labels",
                "point": (point := means.loc[(POINT, test.n_labels), test.metric]),
                "posterior": point + test.difference,
                "low": point + test.low,
                "high": point + test.high,
            }
            for test in tests.itertuples()
        ]
        checks = {
            "tasks scored": scores["task"].nunique(),
            "highest R-hat": folds["highest R-hat"].max(),
            "lowest bulk ESS": folds["lowest bulk ESS"].min(),
            "divergences": folds["divergences"].sum(),
        }
        lines += [
            {"kind": "folds", "name": name, "posterior": value} for name, value in checks.items()
        ]
        return pd.DataFrame(lines)

    @property
    def verdict(self) -> str:
        """In a few sentences: whether to rely on the sample, and what `compare` found."""
        return " ".join(self._sentences)

    @property
    def _sentences(self) -> list[str]:
        remarks = self._problem.remarks + remarks_on_q(self._problem, self._draws.together)
        if self._held_out is not None:
            loss, *_ = metrics_in(scores := self._held_out.scores)
            losses = scores.pivot_table(loss, "n_labels", "model")
            remarks = remarks_on_fitting_alone(losses) + remarks
        return verdict(self.troubles, self.compare(), remarks)

    def summary(self) -> Summary:
        """What printing shows.

        Returns:
            The sampler's health as `facts`, and the point estimates against their posterior
            intervals in `tables["estimates"]`.
        """
        facts = {
            "divergences": self.divergences,
            "highest_r_hat": round(float(self.diagnostics["r_hat"].max()), 3),
            "lowest_bulk_ess": float(self.diagnostics["bulk_ess"].min()),
            "seconds": self.seconds,
        }
        title = f"Posterior of the {self._problem.name} model"
        return Summary(title, facts, {"estimates": self._estimates()})
