"""Boosting trees, once without each fold of the tasks.

LightGBM grows the trees. The gradients are the family's, and the result is plain arrays.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hbprior.features.forest import MOST_LEAVES, Forest
from hbprior.learning.empirical_bayes.residuals import FEW_ROWS, WorkingResiduals, least_gain
from hbprior.messages import warn

_BINS = 128
_RATE = 0.1
_WORTH_THREADS = 100_000  # rows: with fewer, threads mostly wait for one another
_LONGEST_PATH, _PATIENCE, _RECENT, _HORIZON = 30, 1.0, 0.5, 5  # in rounds times the learning rate
_TRIAL_FOLDS, _TRIAL_GAIN = 3, 0.25  # the latter as a share of the least gain that counts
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
Shape = dict[str, Any]
SHAPES: tuple[Shape, ...] = (
    {"num_leaves": MOST_LEAVES},
    {"num_leaves": 4},
    {"num_leaves": MOST_LEAVES, "extra_trees": True},
)


def could_gain(inputs: np.ndarray, residuals: WorkingResiduals, rng: np.random.Generator) -> bool:
    """A quick trial: whether a few trees find anything that holds on other tasks."""
    if len(inputs) < _FEWEST_ROWS or not np.ptp(inputs, axis=0).any():
        return False
    try:
        import lightgbm  # noqa: F401
    except OSError as error:
        warn(
            f"LightGBM could not start ({error}), so curved effects are left out. Install OpenMP: "
            "`brew install libomp`, or `apt install libgomp1`."
        )
        return False
    residuals = replace(residuals, fold=residuals.fold % _TRIAL_FOLDS).centred()
    _, [trial] = _boosters(inputs, residuals, rng, [{"num_leaves": 8}], FEW_ROWS)
    enough = _TRIAL_GAIN * least_gain(len(trial.residuals.y))
    while not trial.is_done and trial.gain < enough:
        trial.grow()
    return trial.gain >= enough


def boost(
    inputs: np.ndarray,
    residuals: WorkingResiduals,
    rng: np.random.Generator,
    shapes: Sequence[Shape] = SHAPES,
) -> tuple[list[Forest], Shape]:
    """A forest for each fold, or none if trees gain nothing on the folds that they left out.

    The `shapes` of tree race, and one that could no longer catch up stops.
    """
    shapes = shapes if len(inputs) <= FEW_ROWS else shapes[:1]
    edges, runs = _boosters(inputs, residuals, rng, shapes, _MOST_ROWS)
    while racing := [it for it in runs if it.could_reach(max(each.gain for each in runs))]:
        for each in racing:
            each.grow()
    best = max(runs, key=lambda each: each.gain)
    return best.forests(edges), shapes[runs.index(best)]


class _Boosters:
    """One for each fold, grown round by round together until the held-out loss stops falling.

    Trees work in a `unit` in which a typical row has curvature 1, whatever the label's size.
    """

    def __init__(self, boosters: list[Any], residuals: WorkingResiduals, rate: float) -> None:
        self.boosters, self.residuals, self.rate = boosters, residuals, rate
        self.unit = float(residuals.derivatives(0)[1].mean() ** -0.5)
        self._held_out = np.zeros_like(residuals.scores)
        self._is_out = [(residuals.fold == fold)[:, None] for fold in range(len(boosters))]
        self._losses: list[float] = []
        self._sizes: list[list[int]] = []  # a round with no split adds no tree

    @property
    def gain(self) -> float:
        return self._losses[0] - min(self._losses) if self._losses else 0.0

    @property
    def is_done(self) -> bool:
        best = self.rate * int(np.argmin(self._losses or [0]))
        return self.rate * len(self._losses) > min(_LONGEST_PATH, best + _PATIENCE)

    def could_reach(self, gain: float) -> bool:
        """If it went on at its recent pace for a while."""
        recent = self._losses[-1 - round(_RECENT / self.rate) :]
        pace = (recent[0] - recent[-1]) / _RECENT if len(recent) < len(self._losses) else np.inf
        return not self.is_done and self.gain + _HORIZON * max(pace, 0) >= gain

    def grow(self) -> None:
        """The loss and sizes that are noted are those from before this round."""
        self._sizes.append([each.current_iteration() for each in self.boosters])
        for booster, out in zip(self.boosters, self._is_out, strict=True):
            booster.update(fobj=lambda raw, _, out=out: self._derivatives(raw, out))
        self._losses.append(self.residuals.loss(self._held_out))

    def _derivatives(self, raw: np.ndarray, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        change, scale = self.unit * raw.reshape(self._held_out.shape), self.unit * ~out
        np.copyto(self._held_out, change, where=out)
        gradient, curvature = self.residuals.derivatives(change)
        return (scale * gradient).reshape(raw.shape), (scale**2 * curvature).reshape(raw.shape)

    def forests(self, edges: Sequence[np.ndarray]) -> list[Forest]:
        if not self.gain:
            return []
        sizes = zip(self.boosters, self._sizes[int(np.argmin(self._losses))], strict=True)
        return [forest_of(it.dump_model(size), size, edges, self.unit) for it, size in sizes]


def _boosters(
    inputs: np.ndarray,
    residuals: WorkingResiduals,
    rng: np.random.Generator,
    shapes: Sequence[Shape],
    most_rows: int,
) -> tuple[list[np.ndarray], list[_Boosters]]:
    """The edges of each input's bins, and boosters of each shape."""
    import lightgbm

    n_folds, is_small = residuals.n_folds, len(inputs) <= FEW_ROWS
    if len(inputs) > most_rows:
        kept = np.sort(rng.permutation(len(inputs))[:most_rows])
        inputs, residuals = inputs[kept], residuals.take(kept)
    edges, rate = [*map(_edges, inputs.T)], _RATE if is_small else 0.3
    bins = np.column_stack([it.searchsorted(own) for it, own in zip(edges, inputs.T, strict=True)])
    settings = _SETTINGS | {
        "learning_rate": rate,
        "num_class": residuals.scores.shape[1],
        "num_threads": int(len(inputs) < _WORTH_THREADS),
        "seed": int(rng.integers(2**31)),
        "lambda_l2": _SHRINKAGE,
        "max_delta_step": 3,
    }
    data = lightgbm.Dataset(bins.astype(np.float32), params=settings)
    each = ([lightgbm.Booster(settings | it, data) for _ in range(n_folds)] for it in shapes)
    return edges, [_Boosters(boosters, residuals, rate) for boosters in each]


def _edges(column: np.ndarray) -> np.ndarray:
    """Halfway between values, so that an unseen category goes with the commoner side."""
    values = np.unique(column)
    if len(values) <= _BINS:
        return (values[:-1] + values[1:]) / 2
    marks = np.quantile(column, np.arange(1, _BINS) / _BINS, method="lower")
    below = np.unique(values.searchsorted(marks).clip(max=len(values) - 2))
    return (values[below] + values[below + 1]) / 2


def forest_of(
    model: dict[str, Any], rounds: int, edges: Sequence[np.ndarray], unit: float
) -> Forest:
    trees = model["tree_info"][: rounds * model["num_tree_per_iteration"]]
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
