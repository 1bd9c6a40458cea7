"""A prior from sites' fits: beside metafor's rma.mv, and beside a linear prior from the rows.

`metafor` needs R and that package.
"""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import linalg
from sklearn.metrics import log_loss, mean_squared_error

import hbprior
from experiments.common import PLAIN, publish, table

INTERCEPT, FOLDS, DRAWS, SIZES = "(intercept)", 5, 4, (2, 8, 32)
RMA_MV = """
d <- read.csv("estimates.csv"); V <- as.matrix(read.table("errors.txt"))
fit <- metafor::rma.mv(estimate, V, mods = ~ 0 + term, random = ~ term | site, data = d,
                       struct = "UN")
cat(format(c(coef(fit), sqrt(diag(fit$G + vcov(fit)))), digits = 10))
"""


def site_fits(X: pd.DataFrame, y: pd.Series, task: pd.Series) -> tuple[pd.DataFrame, list, dict]:
    """Each site fits the columns that vary there. One whose labels are separable gives no fit."""
    is_number, coefficients, covariances, squares = y.nunique() > 2, {}, [], []
    for site, rows in X.groupby(task):
        rows = rows.loc[:, rows.nunique() > 1].assign(**{INTERCEPT: 1.0})
        family = sm.families.Gaussian() if is_number else sm.families.Binomial()
        with warnings.catch_warnings(action="ignore"):
            fit = sm.GLM(y[rows.index], rows, family).fit()
        if fit.df_resid >= 3 and fit.bse.max() < 100:
            coefficients[site] = fit.params
            covariances.append(fit.cov_params())
            squares.append((fit.deviance, fit.df_resid))
    settings = {"noise": np.divide(*np.sum(squares, axis=0)) ** 0.5} if is_number else {}
    return pd.DataFrame(coefficients).T, covariances, settings


def encoded(name: str) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    X, y, task = table(name)
    X = pd.get_dummies(X, drop_first=True).astype(float)
    return X.fillna(X.mean()), y if y.nunique() > 2 else (y == y.max()).astype(int), task


def metafor() -> None:
    X, y, task = encoded("exam")
    coefficients, covariances, settings = site_fits(X[["standLRT"]], y, task)
    ours = hbprior.learn_prior_from_fits(coefficients, covariances, method=PLAIN, **settings)
    distribution, names = ours.distribution(), [INTERCEPT, "standLRT"]
    lines = coefficients[names].stack().rename_axis(["site", "term"]).rename("estimate")
    errors = linalg.block_diag(*(covariance.loc[names, names] for covariance in covariances))
    with tempfile.TemporaryDirectory() as folder:
        lines.to_csv(Path(folder, "estimates.csv"))
        np.savetxt(Path(folder, "errors.txt"), errors)
        printed = subprocess.check_output(["Rscript", "-e", RMA_MV], cwd=folder, text=True)
    columns = {
        "quantity": [f"{what} of {name}" for what in ("mean", "deviation") for name in names],
        "hbprior": [*distribution.means[0], *np.sqrt(np.diag(distribution.covariances[0]))],
        "metafor": [*map(float, printed.split())],
    }
    publish("from-fits-metafor", pd.DataFrame(columns))


def losses(prior: hbprior.Prior, X: pd.DataFrame, y: pd.Series) -> list[tuple[int, float]]:
    rng, lines = np.random.default_rng(0), []
    for size in np.repeat([size for size in SIZES if 1.5 * size <= len(y)], DRAWS):
        seen = rng.permutation(len(y)) < size
        if prior.classes_ is None:
            model = hbprior.PriorRegressor(prior).fit(X[seen], y[seen])
            loss = mean_squared_error(y[~seen], model.predict(X[~seen]))
        else:
            model = hbprior.PriorClassifier(prior).fit(X[seen], y[seen])
            loss = log_loss(y[~seen], model.predict_proba(X[~seen]), labels=[0, 1])
        lines.append((size, loss))
    return lines


def new_tasks() -> None:
    warnings.simplefilter("ignore", hbprior.HbpriorWarning)
    lines, linear = [], hbprior.EmpiricalBayes(trees=False)
    for name in ("exam", "crashes"):
        X, y, task = encoded(name)
        fold_of = pd.factorize(task)[0] % FOLDS
        for is_old in (fold_of != fold for fold in range(FOLDS)):
            *fits, settings = site_fits(*(old := (X[is_old], y[is_old], task[is_old])))
            priors = {
                "rows": hbprior.learn_prior(*old[:2], task=old[2], method=linear),
                "fits": hbprior.learn_prior_from_fits(*fits, **settings),
            }
            for source, prior in priors.items():
                for _, rows in X[~is_old].groupby(task):
                    lines += [(name, source, *line) for line in losses(prior, rows, y[rows.index])]
    scores = pd.DataFrame(lines, columns=["table", "prior", "labels", "loss"])
    means = scores.pivot_table("loss", ["table", "labels"], "prior")
    publish("from-fits", means.assign(ratio=means["fits"] / means["rows"]).reset_index())
