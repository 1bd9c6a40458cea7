"""The sampled posterior that a user gets, and the files that it writes."""

import os
from contextlib import ExitStack
from pathlib import Path

from hbprior.files.output import write_csv
from hbprior.hierarchical import container
from hbprior.hierarchical.findings import PosteriorFindings
from hbprior.store.replacing import replacing


class Posterior(PosteriorFindings):
    """The result of `sample`: draws of the hyperparameters and of every old task's weights.

    Attributes:
        seconds: How long sampling took, with compilation.

    Examples:
        >>> import hbprior
        >>> from hbprior import hierarchical
        >>> rows = hbprior.simulate_meetings(researchers=5, military=0, invitations=40)
        >>> X, y, task = rows[["calendar_conflict", "own_project"]], rows["label"], rows["task"]
        >>> short = {"chains": 1, "warmup": 50, "draws": 50, "n_jobs": 1}
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore"):  # so short a run has not converged
        ...     posterior = hierarchical.sample(X, y, task=task, folds=0, **short)
        >>> posterior.diagnostics["name"][0]
        'mu[calendar_conflict]'
        >>> posterior.to_prior().feature_names
        ['calendar_conflict', 'own_project']
    """

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with convergence, predictive checks and `compare`.

        Args:
            path: The page's file, which is replaced if it exists.
        """
        from hbprior.hierarchical.page import write_report

        write_report(self, path)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write posterior.nc, prior.hbp, comparison.csv and report.html: all four, or none.

        Args:
            folder: Where to write them. It is made if it does not exist.
        """
        Path(folder).mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            names = "posterior.nc", "prior.hbp", "comparison.csv", "report.html"
            draws, prior, table, page = (
                stack.enter_context(replacing(Path(folder, name))) for name in names
            )
            self.report(page)
            self.to_prior().save(prior)
            with table.open("w", encoding="utf-8", newline="") as stream:
                write_csv(self.compare(), stream)
            container.to_netcdf(self.idata, draws)
