"""Finding the relevant records of systematic reviews, against ASReview's default model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from experiments.common import corpus, publish
from hbprior import generic_prior
from hbprior.estimators.finder import Finder
from hbprior.estimators.progress import recall_reached
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled

REVIEWS = (
    "Kitchenham",
    "Nagtegaal",
    "BetaBlockers",
    "CalciumChannelBlockers",
    "Triptans",
    "Estrogens",
    "Antihistamines",
    "UrinaryIncontinence",
)
STARTS, BATCH, BUDGET, RECALL = 5, 10, 200, 0.95
# From the rows read so far and their labels, a score for every row.
Ranker = Callable[[np.ndarray, np.ndarray], np.ndarray]


def review(name: str) -> tuple[pd.Series, np.ndarray]:
    rows = corpus("screening").query("task == @name").reset_index()
    return rows["text"], (rows["label"] == "include").to_numpy(int)


def asreview(texts: pd.Series) -> Ranker:
    """ELAS u4, with the settings of ASReview 3.0.8."""
    X = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_df=0.95).fit_transform(texts)

    def ranker(read: np.ndarray, y: np.ndarray) -> np.ndarray:
        weight = np.where(y, 1, y.sum() / (9.8 * (1 - y).sum()))
        return LinearSVC(C=0.11).fit(X[read], y, weight / weight.mean()).decision_function(X)

    return ranker


def ours(texts: pd.Series) -> Ranker:
    """As `suggest` ranks, with the pool read only once."""
    prior = generic_prior().adapt(texts)
    finder = Finder(prior.layout, texts)
    rows, unfitted = prior.layout.encode(texts), Fitted.without_labels(prior)

    def ranker(read: np.ndarray, y: np.ndarray) -> np.ndarray:
        fit = replace(unfitted, labelled=Labelled.of(rows[read], y), documents=texts[read])
        return finder.scores(fit, 1)

    return ranker


RANKERS = {"ASReview": asreview, "hbprior": ours}


def screened(
    ranker: Ranker, y: np.ndarray, start: int, go_on: Callable[[np.ndarray], bool]
) -> np.ndarray:
    """The labels in the order read, from one relevant and one irrelevant record."""
    rng = np.random.default_rng(start)
    read = np.array([rng.choice(np.flatnonzero(y == label)) for label in (1, 0)])
    while len(read) < len(y) and go_on(y[read]):
        order = np.argsort(-ranker(read, y[read]), kind="stable")
        batch = BATCH if len(read) < BUDGET else len(read) // 8  # refits matter less by then
        read = np.append(read, order[~np.isin(order, read)][:batch])
    return y[read]


def _unfound(model: str, name: str) -> dict:
    texts, y = review(name)
    ranker = RANKERS[model](texts)
    runs = [screened(ranker, y, k, lambda seen: len(seen) < BUDGET)[:BUDGET] for k in range(STARTS)]
    return {"review": name, "model": model, "unfound": 1 - np.cumsum(runs, axis=1).mean() / y.sum()}


def finding() -> None:
    lines = Parallel(-1)(delayed(_unfound)(model, name) for model in RANKERS for name in REVIEWS)
    table = pd.DataFrame(lines).pivot_table("unfound", "review", "model", sort=False)
    publish("finding", table.assign(ratio=table["hbprior"] / table["ASReview"]).reset_index())


def _stops(name: str) -> list[dict]:
    texts, y = review(name)
    ranker = ours(texts)

    def go_on(seen: np.ndarray) -> bool:
        return not recall_reached(seen == 1, len(y) - len(seen), RECALL).stop

    lines = []
    for seen in (screened(ranker, y, start, go_on) for start in range(3)):
        # The test is asked after every label, however seldom the model was refitted.
        seen = next((seen[:k] for k in range(2, len(seen)) if not go_on(seen[:k])), seen)
        found = {"recall": seen.sum() / y.sum(), "saved": 1 - len(seen) / len(y)}
        lines.append({"review": name, "records": len(y), "relevant": y.sum(), **found})
    return lines


def stopping() -> None:
    names = corpus("screening")["task"].unique()
    parts = Parallel(-1)(delayed(_stops)(name) for name in names)
    runs = pd.DataFrame([line for part in parts for line in part])
    table = runs.groupby(["review", "records", "relevant"]).agg({"recall": "min", "saved": "mean"})
    publish("finding-stopping", table.reset_index())


def _stops_short(easy: int, hard: int, among: int, runs: int = 1000) -> dict:
    """Between hits p only falls, so the looks that matter are those just before each."""
    rng, total, short = np.random.default_rng(0), easy + hard, []
    for _ in range(runs):
        order = np.r_[np.ones(easy, bool), rng.permutation(among) < hard]
        looks = np.flatnonzero(order)[easy : int(np.ceil(RECALL * total))]
        tests = [recall_reached(order[:k], len(order) - k, RECALL) for k in looks]
        short.append([any(it.p_value < 0.05 for it in tests), any(it.stop for it in tests)])
    shares = dict(zip(["p below 0.05", "stop"], np.mean(short, axis=0), strict=True))
    return {"easy": easy, "at random": hard, "among": among, **shares}


def looks() -> None:
    """How often a simulated search stops short when the test is asked after every label."""
    cases = (100, 12, 900), (0, 10, 1000), (0, 41, 1000), (270, 31, 1000)
    publish("finding-looks", pd.DataFrame([_stops_short(*case) for case in cases]))
