"""Episodes: a held-out task, a few of its labels to fit on, and other rows to test on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.evaluation.calendar import Calendar
from hbprior.messages import InputError

FEWEST_TEST_ROWS = 6
_MOST_TEST_ROWS = 1000
_SIZES = (2, 4, 8, 16, 32)


class Trial(NamedTuple):
    """Episodes on one task. Each is a row of `train` and of `test`, as positions in the task.

    Fewer labels are a prefix of more. `pool` is what a prior may see unlabelled.
    """

    task: int
    pool: np.ndarray
    train: np.ndarray
    test: np.ndarray


def capacities(tasks: Tasks) -> np.ndarray:
    """How many labels each task can spare."""
    sizes = np.array([len(rows) for rows in tasks.members])
    spare = sizes - FEWEST_TEST_ROWS
    return np.minimum(spare, sizes // 2) if tasks.kind.has_pool else spare


def choose_sizes(tasks: Tasks, sizes: Sequence[int] | None) -> list[int]:
    """By default, the label counts that at least half of the usable tasks can spare."""
    spare = capacities(tasks)
    if sizes is None:
        typical = np.median(spare[spare >= 2]) if (spare >= 2).any() else 2
        sizes = [size for size in _SIZES if size <= typical]
    sizes = _checked(sizes, tasks)
    if (spare >= max(sizes)).sum() < 2:
        raise InputError(
            f"Fewer than two tasks can spare {max(sizes)} labels and still leave "
            f"{FEWEST_TEST_ROWS} test rows. Ask for fewer labels (sizes=, --size), or add rows."
        )
    return sizes


def _checked(sizes: Sequence[int], tasks: Tasks) -> list[int]:
    if not len(sizes) or min(sizes) < 0 or max(sizes) < 1:
        raise InputError(f"sizes is {list(sizes)}. Give label counts, such as 2, 8 and 32.")
    return sorted({*map(int, sizes), *([0] if tasks.schema.shared else [])})


def draw_folds(
    tasks: Tasks, largest: int, n_folds: int, n_episodes: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, list[Trial]]]:
    """For each fold, the old tasks to learn from and trials on the others."""
    usable = capacities(tasks) >= largest
    order = rng.permutation(len(tasks))
    order = order[np.argsort(~usable[order], kind="stable")]
    n_folds = min(n_folds, usable.sum())
    repeats = -(-n_episodes // usable.sum())
    folds = []
    for held_out in (np.sort(order[fold::n_folds]) for fold in range(n_folds)):
        if len(old := np.setdiff1d(order, held_out)) < 2:
            raise InputError(
                f"With {len(tasks)} tasks in {n_folds} folds, fewer than two are left to learn "
                "from. Give at least three tasks, or use more folds."
            )
        trials = [
            draw_trial(tasks, task, largest, repeats, rng) for task in held_out if usable[task]
        ]
        folds.append((old, trials))
    return folds


def draw_trial(
    tasks: Tasks, task: int, largest: int, repeats: int, rng: np.random.Generator
) -> Trial:
    """The test rows are all that were not drawn, or where there is a pool the half outside it.

    Rows that have an order give one episode: the first are drawn, and the later ones test.
    """
    y = tasks.y[tasks.members[task]]
    when = None if tasks.when is None else tasks.when[tasks.members[task]]
    rows = rng.permutation(len(y)) if when is None else when.argsort()
    pool = rows[: len(y) // 2] if tasks.kind.has_pool else rows
    orders = np.array([rng.permutation(pool) for _ in range(repeats)] if when is None else [pool])
    if not tasks.schema.shared:
        # Whoever names two new classes has an example of each.
        for order in orders:
            other = np.argmax(y[order] != y[order[0]]) or 1
            order[[1, other]] = order[[other, 1]]
    outside_pool = np.tile(rows[len(pool) :], (len(orders), 1))
    test = outside_pool if tasks.kind.has_pool else orders[:, largest:]
    return Trial(task, pool, orders[:, :largest], test[:, :_MOST_TEST_ROWS])


def latest_first_folds(
    tasks: Tasks,
    calendar: Calendar,
    sizes: Sequence[int] | None,
    n_folds: int,
    n_episodes: int,
    rng: np.random.Generator,
) -> tuple[list[int], list[tuple[int, list[Trial]]]]:
    """The label counts, and for each fold its origin and its trials.

    A trial's labels are its task's latest up to the origin, and its test rows follow the origin.
    Each is one episode, so past `n_episodes` no more tasks are held out.
    """
    origins = np.resize(calendar.origins, n_folds)

    def by_task(rows: np.ndarray) -> np.ndarray:
        return np.bincount(tasks.index[rows], minlength=len(tasks))

    before = np.array([by_task(calendar.has_label(origin)) for origin in origins])  # folds, tasks
    after = np.array([by_task(calendar.after(origin)) for origin in origins])
    spare = before * (after > 0)
    if sizes is None:
        typical = np.median(spare[spare > 0]) if spare.any() else 1
        sizes = [size for size in _SIZES if size <= typical] or [1]
    sizes = _checked(sizes, tasks)
    is_usable, folds = spare >= max(sizes), [(int(origin), list[Trial]()) for origin in origins]
    # Two tasks must be left to learn from.
    room = ((before > 0).sum(axis=1) - 2).clip(max=-(-n_episodes // n_folds))
    for task in rng.permutation(len(tasks)):
        taken = np.array([len(trials) for _, trials in folds])
        if len(free := np.flatnonzero(is_usable[:, task] & (taken < room))):
            origin, trials = folds[free[taken[free].argmin()]]
            trials.append(_latest_first(tasks, calendar, task, origin, max(sizes), rng))
    if sum(len(trials) for _, trials in folds) < 2:
        raise InputError(
            f"Fewer than two tasks have {max(sizes)} labels before an origin of the backtest, and "
            "rows after it. Ask for fewer labels (sizes=, --size), or leave the time out."
        )
    return sizes, [fold for fold in folds if fold[1]]


def _latest_first(
    tasks: Tasks, calendar: Calendar, task: int, origin: int, largest: int, rng: np.random.Generator
) -> Trial:
    task_calendar = calendar.take(tasks.members[task])
    order = rng.permutation(len(tasks.members[task]))
    order = order[np.argsort(-task_calendar.times[order], kind="stable")]
    train = order[task_calendar.has_label(origin)[order]][:largest]
    test = rng.permutation(task_calendar.after(origin))[:_MOST_TEST_ROWS]
    return Trial(task, train, train[None], test[None])
