"""What users of grouped tables pick: a pooled model, and a correction from the new task's labels.

None of it uses hbprior. Every setting is scored, so that each peer can be given its best.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import gpboost
import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

SIZES = 0, 2, 8
ROUNDS = 25, 50, 100, 200, 400
INTERCEPTS, SLOPES = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10), (0.001, 0.01, 0.1, 1)


class Episode(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def loss_of(outcome: str, expected: np.ndarray, y: np.ndarray) -> float:
    if outcome == "classes":
        return -np.log(expected[np.arange(len(y)), y].clip(1e-15)).mean()
    if outcome == "number":
        return ((y - expected) ** 2).mean()
    return 2 * (special.xlogy(y, y / expected) - y + expected).mean()


def expected_of(outcome: str, scores: np.ndarray) -> np.ndarray:
    if outcome != "classes":
        return scores[..., 0] if outcome == "number" else np.exp(scores[..., 0].clip(-30, 30))
    if scores.shape[-1] == 1:
        scores = np.concatenate([0 * scores, scores], axis=-1)
    return special.softmax(scores, axis=-1)


def for_trees(X: pd.DataFrame) -> pd.DataFrame:
    if "arrival_date" in X:
        dates = pd.to_datetime(X["arrival_date"])
        days = (dates - dates.min()).dt.days
        X = X.assign(arrival_date=days, month=dates.dt.month_name(), weekday=dates.dt.day_name())
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def for_linear(X: pd.DataFrame, old: np.ndarray) -> np.ndarray:
    numbers = X.select_dtypes("number")
    scaled = ((numbers - numbers[old].mean()) / numbers[old].std()).fillna(0)
    return pd.get_dummies(X.assign(**scaled)).to_numpy(np.float32)


def linear_scores(outcome: str, rows: np.ndarray, y: np.ndarray, old: np.ndarray) -> Iterator:
    known = sparse.csr_array(rows[old].astype(float))
    for alpha in (1, 10, 100):
        if outcome == "classes":
            model = LogisticRegression(C=1 / alpha, max_iter=2000).fit(known, y[old])
            yield alpha, model.decision_function(rows).reshape(len(y), -1)
            continue
        counts = PoissonRegressor(alpha=alpha / old.sum(), solver="newton-cholesky")
        model = (Ridge(alpha) if outcome == "number" else counts).fit(known.toarray(), y[old])
        yield alpha, (rows @ model.coef_ + model.intercept_)[:, None]


def tree_settings(outcome: str, y: np.ndarray, leaves: int) -> dict:
    n_classes = int(y.max()) + 1
    objective = {"number": "regression", "count": "poisson"}.get(outcome, "binary")
    many = {"objective": "multiclass", "num_class": n_classes}
    settings = many if outcome == "classes" and n_classes > 2 else {"objective": objective}
    return settings | {"num_leaves": leaves, "learning_rate": 0.05, "verbose": -1, "num_threads": 1}


def mixed_trees(
    outcome: str,
    X: pd.DataFrame,
    y: np.ndarray,
    task: np.ndarray,
    leaves: int,
    rounds: int = ROUNDS[-1],
) -> gpboost.Booster | None:
    """GPBoost, with a random intercept for each task. It has no likelihood for many classes."""
    settings = tree_settings(outcome, y, leaves)
    names = {"regression": "gaussian", "poisson": "poisson", "binary": "bernoulli_logit"}
    if (likelihood := names.get(settings.pop("objective"))) is None:
        return None
    effects = gpboost.GPModel(group_data=task, likelihood=likelihood, num_parallel_threads=1)
    return gpboost.train(settings, gpboost.Dataset(X, y), rounds, gp_model=effects)


def tree_scores(
    outcome: str, X: pd.DataFrame, y: np.ndarray, task: np.ndarray, old: np.ndarray
) -> Iterator:
    for leaves in (4, 16):
        settings = tree_settings(outcome, y, leaves)
        plain = lightgbm.train(settings, lightgbm.Dataset(X[old], y[old]), ROUNDS[-1])
        mixed = mixed_trees(outcome, X[old], y[old], task[old], leaves)
        for rounds in ROUNDS:
            scores = plain.predict(X, num_iteration=rounds, raw_score=True, num_threads=1)
            yield f"LightGBM {leaves} {rounds}", scores.reshape(len(y), -1)
            if mixed:
                scores = mixed.predict(
                    X, num_iteration=rounds, ignore_gp_model=True, pred_latent=True
                )
                yield f"GPBoost {leaves} {rounds}", scores[:, None]


def corrections(outcome: str, scores: np.ndarray, kernel: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For a stack of episodes, the α such that scores + kernel · α is the MAP fit."""
    (count, size, width), alpha = scores.shape, np.zeros_like(scores)
    target = y[..., None] if width == 1 else np.eye(width)[y]
    for _ in range(1 if outcome == "number" else 25):
        mean = expected_of(outcome, scores + kernel @ alpha).reshape(count, size, -1)[..., -width:]
        curvature = (np.ones_like(mean) if outcome == "number" else mean)[..., None] * np.eye(width)
        if outcome == "classes":
            curvature = curvature - mean[..., None] * mean[..., None, :]
        system = np.einsum("eikl,eij->eikjl", curvature, kernel).reshape(count, size * width, -1)
        right = (target - mean - alpha).reshape(count, -1, 1)
        step = np.linalg.solve(np.eye(size * width) + system, right).reshape(alpha.shape)
        moved = np.abs(kernel @ step).max(axis=(1, 2), keepdims=True)
        alpha += step if outcome == "number" else step / np.maximum(moved, 1)
        if moved.max() < 1e-4:
            break
    return alpha


def losses(
    outcome: str,
    X: pd.DataFrame,
    y: np.ndarray,
    task: np.ndarray,
    old: np.ndarray,
    episodes: list[Episode],
) -> Iterator[dict]:
    X, scale = for_trees(X), y[old].std() if outcome == "number" else 1
    y = (y - y[old].mean()) / scale if outcome == "number" else y
    rows, train = for_linear(X, old), np.array([each.train for each in episodes])
    test = np.concatenate([each.test for each in episodes])
    sizes = np.array([len(each.test) for each in episodes])
    owner, weight = np.arange(len(sizes)).repeat(sizes), (1 / sizes).repeat(sizes)
    among = rows[train] @ rows[train].mT
    across = np.vstack([rows[each.test] @ rows[each.train].T for each in episodes])

    def total(scores: np.ndarray) -> float:
        p, truth = expected_of(outcome, scores), y[test]
        if outcome == "classes":
            return -weight @ np.log(p[np.arange(len(test)), truth].clip(1e-15))
        if outcome == "number":
            return scale**2 * weight @ (truth - p) ** 2
        return 2 * weight @ (special.xlogy(truth, truth / p) - truth + p)

    peers = {
        "linear": (linear_scores(outcome, rows, y, old), (0, *SLOPES)),
        "trees": (tree_scores(outcome, X, y, task, old), (0,)),
    }
    for peer, (pooled, slopes) in peers.items():
        for name, scores in pooled:
            line = {"peer": peer, "episodes": len(episodes)}
            yield line | {"labels": 0, "setting": str(name), "total": total(scores[test])}
            for size, intercept, slope in product(SIZES[1:], INTERCEPTS, slopes):
                first, kernel = train[:, :size], intercept + slope * among[:, :size, :size]
                alpha = corrections(outcome, scores[first], kernel.astype(float), y[first])
                moved = np.einsum("ni,nik->nk", intercept + slope * across[:, :size], alpha[owner])
                setting = f"{name} {intercept} {slope}"
                yield line | {
                    "labels": size,
                    "setting": setting,
                    "total": total(scores[test] + moved),
                }
