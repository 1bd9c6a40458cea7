"""Boosting trees, once without each fold of the tasks.

LightGBM grows the trees. The gradients are the family's, and the result is plain arrays.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hbprior.features.forest import MOST_LEAVES, Forest
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals
from hbprior.messages import warn

_SETTINGS = tuning.TREE_SETTINGS | {
    "objective": "none",
    "bagging_freq": 1,
    "max_bin": 255,  # more than ours, so that LightGBM keeps those
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
Shape = dict[str, Any]
# Deep, shallow, and with random thresholds: those suit smooth curves, and chosen ones suit steps.
SHAPES: tuple[Shape, ...] = (
    {"num_leaves": MOST_LEAVES},
    {"num_leaves": tuning.FEW_LEAVES},
    {"num_leaves": MOST_LEAVES, "extra_trees": True},
)


def could_gain(
    inputs: np.ndarray,
    residuals: WorkingResiduals,
    rng: np.random.Generator,
    is_late: np.ndarray | None = None,
) -> bool:
    """A quick trial: whether a few trees find anything that holds on other tasks, or along time on
    the rows that are late.
    """
    if len(inputs) < tuning.FEWEST_BOOSTED_ROWS or not np.ptp(inputs, axis=0).any():
        return False
    try:
        import lightgbm  # noqa: F401
    except OSError as error:
        warn(
            f"LightGBM could not start ({error}), so curved effects are left out. Install OpenMP: "
            "`brew install libomp`, or `apt install libgomp1`."
        )
        return False
    # Rows of the fold -1 are never held out.
    fold = residuals.fold % tuning.FEW_FOLDS if is_late is None else is_late - 1
    residuals = replace(residuals, fold=fold).centred()
    shape = {"num_leaves": tuning.TRIAL_LEAVES}
    _, [trial] = _boosters(inputs, residuals, rng, [shape], tuning.MANY_ROWS)
    enough = tuning.TRIAL_SHARE * tuning.least_gain(int(np.sum(trial.residuals.fold >= 0)))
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
    shapes = shapes if len(inputs) <= tuning.MANY_ROWS else shapes[:1]
    edges, runs = _boosters(inputs, residuals, rng, shapes, tuning.MOST_BOOSTED_ROWS)
    best = runs[0]
    while racing := [run for run in runs if run.could_reach(best.gain)]:
        for run in racing:
            run.grow()
        best = max(runs, key=lambda run: run.gain)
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
        return self.rate * len(self._losses) > min(tuning.LONGEST_PATH, best + tuning.PATIENCE)

    def could_reach(self, gain: float) -> bool:
        """If it went on at its recent pace for a while."""
        recent = self._losses[-1 - round(tuning.RECENT_PATH / self.rate) :]
        has_a_pace = len(recent) < len(self._losses)
        pace = (recent[0] - recent[-1]) / tuning.RECENT_PATH if has_a_pace else np.inf
        return not self.is_done and self.gain + tuning.PATH_OF_GRACE * max(pace, 0) >= gain

    def grow(self) -> None:
        """The loss and sizes that are noted are those from before this round."""
        self._sizes.append([booster.current_iteration() for booster in self.boosters])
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
        return [
            forest_of(booster.dump_model(size), size, edges, self.unit) for booster, size in sizes
        ]


def _boosters(
    inputs: np.ndarray,
    residuals: WorkingResiduals,
    rng: np.random.Generator,
    shapes: Sequence[Shape],
    most_rows: int,
) -> tuple[list[np.ndarray], list[_Boosters]]:
    """The edges of each input's bins, and boosters of each shape."""
    import lightgbm

    n_folds, is_small = residuals.n_folds, len(inputs) <= tuning.MANY_ROWS
    if len(inputs) > most_rows:
        kept = np.sort(rng.permutation(len(inputs))[:most_rows])
        inputs, residuals = inputs[kept], residuals.take(kept)
    rate = tuning.RATE if is_small else tuning.FAST_RATE
    edges = [_edges(column) for column in inputs.T]
    bins = np.column_stack([*map(np.searchsorted, edges, inputs.T)])
    settings = _SETTINGS | {
        "learning_rate": rate,
        "num_class": residuals.scores.shape[1],
        "num_threads": int(len(inputs) < tuning.ROWS_WORTH_THREADS),
        "seed": int(rng.integers(2**31)),
    }
    data = lightgbm.Dataset(bins.astype(np.float32), params=settings)
    by_shape = [
        [lightgbm.Booster(settings | shape, data) for _ in range(n_folds)] for shape in shapes
    ]
    return edges, [_Boosters(by_fold, residuals, rate) for by_fold in by_shape]


def _edges(column: np.ndarray) -> np.ndarray:
    """Halfway between values, so that an unseen category goes with the commoner side."""
    values = np.unique(column)
    if len(values) <= tuning.BINS:
        return (values[:-1] + values[1:]) / 2
    marks = np.quantile(column, np.arange(1, tuning.BINS) / tuning.BINS, method="lower")
    below = np.unique(values.searchsorted(marks).clip(max=len(values) - 2))
    return (values[below] + values[below + 1]) / 2


def forest_of(
    model: dict[str, Any], rounds: int, edges: Sequence[np.ndarray], unit: float
) -> Forest:
    """The first `rounds` of a LightGBM dump whose inputs were bins, with scores times `unit`."""
    trees = model["tree_info"][: rounds * model["num_tree_per_iteration"]]
    values, sizes = np.zeros((2, len(trees), MOST_LEAVES))
    splits = []

    def leaves_under(tree: int, node: dict[str, Any]) -> int:
        """As a bit mask. It notes the splits and leaves on its way."""
        if "split_feature" not in node:
            leaf = node.get("leaf_index", 0)
            values[tree, leaf] = unit * node["leaf_value"]
            sizes[tree, leaf] = max(node.get("leaf_count", 1), 1)
            return 1 << leaf
        left, right = (leaves_under(tree, node[side]) for side in ("left_child", "right_child"))
        column = node["split_feature"]
        splits.append((tree, column, edges[column][int(node["threshold"])], left, right))
        return left | right

    for tree, dump in enumerate(trees):
        leaves_under(tree, dump["tree_structure"])
    parts = np.reshape(splits, (-1, 5)).T
    kinds = np.int32, np.int32, float, np.uint16, np.uint16
    tree_of, column, threshold, left, right = map(np.ndarray.astype, parts, kinds)
    output = np.arange(len(trees)) % model["num_tree_per_iteration"]
    return Forest(tree_of, column, threshold, left, right, values, sizes, output)
