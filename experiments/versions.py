"""Which release of each peer, and of each library that hbprior computes with, made the results."""

import platform
import subprocess
from importlib.metadata import version

import pandas as pd

from experiments.paths import RESULTS

LIBRARIES = "jax", "numpyro", "numpy", "scipy", "pandas", "scikit-learn"
TABLE_PEERS = "lightgbm", "gpboost", "statsmodels", "bambi", "pymc"
SERIES_PEERS = "statsforecast", "chronos-forecasting", "lifetimes"
TEXT_PEERS = "setfit", "vaderSentiment", "bib-dedupe"
R_PACKAGES = "lme4", "metafor"


def _in_r(package: str) -> str:
    call = f"cat(format(packageVersion('{package}')))"
    return subprocess.check_output(["Rscript", "-e", call], text=True)


def record() -> None:
    """It comes first in a run, so that a missing peer is found at once and not hours later."""
    versions = {"Python": platform.python_version()}
    for package in LIBRARIES + TABLE_PEERS + SERIES_PEERS + TEXT_PEERS:
        versions[package] = version(package)
    versions |= {package: _in_r(package) for package in R_PACKAGES}
    pd.Series(versions, name="version").to_csv(RESULTS / "versions.csv", index_label="package")
