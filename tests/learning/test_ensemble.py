import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import hbprior
from tests.simulated import learn, logistic_tasks


def test_it_is_the_mean_and_deviation_of_scikit_learns_fits():
    X, y, task = logistic_tasks(np.random.default_rng(0).normal(1, 0.5, (6, 4)), 40)
    rows = np.c_[(X - X.mean(axis=0)) / X.std(axis=0), np.ones(len(y))]
    peer = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-12)
    weights = np.vstack([peer.fit(rows[task == each], y[task == each]).coef_ for each in range(6)])
    mixture = learn((X, y, task), method="ensemble").belief.gaussians
    assert mixture.mean == pytest.approx(weights.mean(axis=0), abs=1e-6)
    assert mixture.variances == pytest.approx(weights.var(axis=0, ddof=1), abs=1e-6)


@pytest.mark.parametrize("name", ["speeddating", "computers", "landmine", "heart"])
def test_it_beats_the_new_task_alone_on_real_tables(data, name):
    rows = pd.read_csv(data / "tables" / f"{name}.csv")
    X = rows.drop(columns=["task", "label"])
    design = {"method": "ensemble", "sizes": [2, 8], "folds": 2}
    result = hbprior.evaluate(X, rows["label"], task=rows["task"], **design)
    losses = result.curves.pivot(index="n_labels", columns="model", values="log_loss")
    assert losses.loc[2, "prior"] <= 0.9 * losses.loc[2, "alone"]
    assert losses.loc[8, "prior"] < losses.loc[8, "alone"]
