"""Boosting trees, once without each fold of the tasks.

LightGBM grows the trees. The gradients are the family's, and the result is plain arrays.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hbprior.messages import warn
from hbprior.methods.empirical_bayes.leftover import FEW_ROWS, Leftover
from hbprior.terms.forest import MOST_LEAVES, Forest

_BINS = 128
_LONGEST_PATH, _PATIENCE = 30, 1.5  # in rounds times the learning rate
_FEWEST_ROWS, _MOST_ROWS = 50, 300_000
_SHRINKAGE = 5  # each leaf's value is shrunk as if by this many more rows
_SETTINGS = {
    "objective": "none",
    "min_data_in_leaf": 10,
    "feature_fraction_bynode": 0.6,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "max_bin": 255,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
# Random thresholds suit smooth curves, and chosen ones suit steps.
_SHAPES: tuple[dict[str, Any], ...] = (
    {"num_leaves": MOST_LEAVES},
    {"num_leaves": 4},
    {"num_leaves": MOST_LEAVES, "extra_trees": True},
)


class _Boosted(NamedTuple):
    loss: float
    rounds: int
    boosters: list[Any]


def boost(inputs: np.ndarray, leftover: Leftover, rng: np.random.Generator) -> list[Forest]:
    """A forest for each fold, or none if trees gain nothing on the folds that they left out."""
    if len(inputs) < _FEWEST_ROWS or not np.ptp(inputs, axis=0).any():
        return []
    try:
        import lightgbm
    except OSError as error:
        warn(
            f"LightGBM could not start ({error}), so curved effects are left out. Install OpenMP: "
            "`brew install libomp`, or `apt install libgomp1`."
        )
        return []
    n_folds = leftover.n_folds
    if len(inputs) > _MOST_ROWS:
        kept = np.sort(rng.permutation(len(inputs))[:_MOST_ROWS])
        inputs, leftover = inputs[kept], leftover.take(kept)
    edges = [*map(_edges, inputs.T)]
    bins = np.column_stack([it.searchsorted(own) for it, own in zip(edges, inputs.T, strict=True)])
    is_small = len(inputs) <= FEW_ROWS
    rate, unit = 0.1 if is_small else 0.3, float(leftover.derivatives(0)[1].mean() ** -0.5)
    settings = _SETTINGS | {
        "learning_rate": rate,
        "num_class": leftover.scores.shape[1],
        "num_threads": int(is_small),
        "seed": int(rng.integers(2**31)),
        "lambda_l2": _SHRINKAGE,
        "max_delta_step": 3,
    }
    data = lightgbm.Dataset(bins.astype(np.float32), params=settings)
    found = []
    for shape in _SHAPES if is_small else _SHAPES[:1]:
        boosters = [lightgbm.Booster(settings | shape, data) for _ in range(n_folds)]
        found.append(_in_step(boosters, leftover, unit, rate))
    best = min(found, key=lambda each: each.loss)
    if not best.rounds:
        return []
    return [forest_of(each.dump_model(best.rounds), edges, unit) for each in best.boosters]


def _edges(column: np.ndarray) -> np.ndarray:
    """Halfway between values, so that an unseen category goes with the commoner side."""
    values = np.unique(column)
    if len(values) <= _BINS:
        return (values[:-1] + values[1:]) / 2
    marks = np.quantile(column, np.arange(1, _BINS) / _BINS, method="lower")
    below = np.unique(values.searchsorted(marks).clip(max=len(values) - 2))
    return (values[below] + values[below + 1]) / 2


def _in_step(boosters: Sequence[Any], leftover: Leftover, unit: float, rate: float) -> _Boosted:
    """Round by round for all folds together, until the held-out loss has stopped falling.

    Trees work in a `unit` in which a typical row has curvature 1, whatever the label's size.
    """
    held_out = np.zeros_like(leftover.scores)
    losses: list[float] = []
    is_out = [(leftover.fold == fold)[:, None] for fold in range(len(boosters))]

    def gradients(raw: np.ndarray, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        change = unit * raw.reshape(held_out.shape)
        np.copyto(held_out, change, where=out)
        slope, curvature = leftover.derivatives(change)
        return (unit * slope * ~out).reshape(raw.shape), (unit**2 * curvature * ~out).reshape(
            raw.shape
        )

    while rate * len(losses) <= min(
        _LONGEST_PATH, rate * int(np.argmin(losses or [0])) + _PATIENCE
    ):
        for booster, out in zip(boosters, is_out, strict=True):
            booster.update(fobj=lambda raw, _, out=out: gradients(raw, out))
        losses.append(leftover.loss(held_out))  # of the trees before this round's
    return _Boosted(min(losses), int(np.argmin(losses)), list(boosters))


def forest_of(model: dict[str, Any], edges: Sequence[np.ndarray], unit: float) -> Forest:
    trees = model["tree_info"]
    values, sizes = np.zeros((2, len(trees), MOST_LEAVES))
    splits = []

    def leaves_under(tree: int, node: dict[str, Any]) -> int:
        if "split_feature" not in node:
            leaf = node.get("leaf_index", 0)
            values[tree, leaf] = unit * node["leaf_value"]
            sizes[tree, leaf] = max(node.get("leaf_count", 1), 1)
            return 1 << leaf
        left, right = (leaves_under(tree, node[side]) for side in ("left_child", "right_child"))
        column = node["split_feature"]
        splits.append((tree, column, edges[column][int(node["threshold"])], left, right))
        return left | right

    for tree, each in enumerate(trees):
        leaves_under(tree, each["tree_structure"])
    parts = np.reshape(splits, (-1, 5)).T
    kinds = np.int32, np.int32, float, np.uint16, np.uint16
    tree_of, column, threshold, left, right = map(np.ndarray.astype, parts, kinds)
    output = np.arange(len(trees)) % model["num_tree_per_iteration"]
    return Forest(tree_of, column, threshold, left, right, values, sizes, output)
