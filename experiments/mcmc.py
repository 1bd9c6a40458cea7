"""Each method's point estimates, beside the posterior of its hierarchical twin."""

import pandas as pd

from experiments.common import paired, publish, table, topics
from hbprior import hierarchical
from hbprior.hierarchical.held_out import BAYES, BAYES_AT_A_POINT, POINT, POINT_AVERAGED


def against_points(name: str, data: tuple, **settings: object) -> None:
    X, y, task = data
    posterior = hierarchical.sample(X, y, task=task, **settings)
    publish(f"mcmc-{name}-sampler", pd.DataFrame([posterior.summary().facts]))
    publish(f"mcmc-{name}", posterior.compare())
    means = posterior._held_out.scores.pivot_table("log_loss", "n_labels", "model")
    four = means.filter([POINT, POINT_AVERAGED, BAYES_AT_A_POINT, BAYES])
    publish(f"mcmc-{name}-two-by-two", four.reset_index())


def computers_correlated() -> None:
    against_points("computers-correlated", table("computers"), model="correlated")


def heart() -> None:
    against_points("heart", table("heart"), folds=4, target_accept=0.95)


def newsgroups() -> None:
    rows = paired(topics("newsgroups"))
    rows = rows[rows["task"] != rows["task"].max()]
    against_points("newsgroups", (rows["text"], rows["label"], rows["task"]))
