"""Simulated meeting invitations, after the unreleased "Busy People" data of Marx et al."""

import numpy as np
import pandas as pd
from scipy.special import expit

# Each effect on the log odds of accepting: researchers' mean, the military's mean, and the
# spread between people. These are invented, not estimated from the original study.
_EFFECTS = {
    "baseline": (0.2, 0.7, 0.7),
    "calendar_conflict": (-2.6, -1.4, 0.7),
    "own_project": (1.8, 0.5, 0.6),
    "from_supervisor": (0.6, 2.6, 0.6),
    "from_outsider": (0.3, -1.3, 0.5),
    "hours": (-0.9, -0.1, 0.3),
    "days_notice": (0.10, -0.02, 0.05),
    "attendees": (-0.12, 0.05, 0.05),
    "outside_work_hours": (-1.6, -0.2, 0.6),
    "needs_travel": (-0.8, -0.8, 0.5),
}


def simulate_meetings(
    *,
    researchers: int = 13,
    military: int = 8,
    invitations: int = 100,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Simulate people who accept or decline invitations, each with weights of their own.

    Args:
        researchers, military: How many people each of two clusters has. Each person is a task.
        invitations: How many rows each person has.
        random_state: The same seed gives the same rows.

    Returns:
        A table with the columns `task`, `label` ("yes" or "no") and eight features.

    Examples:
        >>> import hbprior
        >>> rows = hbprior.simulate_meetings(researchers=2, military=1, invitations=10)
        >>> rows.shape, rows["task"].unique().tolist()
        ((30, 10), ['researcher-01', 'researcher-02', 'military-01'])
    """
    rng = np.random.default_rng(random_state)
    researcher_mean, military_mean, spread = np.array(list(_EFFECTS.values())).T
    people = [(f"researcher-{number + 1:02}", researcher_mean) for number in range(researchers)]
    people += [(f"military-{number + 1:02}", military_mean) for number in range(military)]
    tables = []
    for name, mean in people:
        table = _invitations(invitations, rng)
        accepted = rng.random(invitations) < expit(_drivers(table) @ rng.normal(mean, spread))
        table.insert(0, "label", np.where(accepted, "yes", "no"))
        table.insert(0, "task", name)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _invitations(size: int, rng: np.random.Generator) -> pd.DataFrame:
    columns = {
        "calendar_conflict": rng.random(size) < 0.35,
        "own_project": rng.random(size) < 0.5,
        "sender": rng.choice(["supervisor", "colleague", "outsider"], size, p=[0.25, 0.5, 0.25]),
        "hours": rng.choice([0.5, 1, 1.5, 2, 3], size, p=[0.2, 0.4, 0.15, 0.15, 0.1]),
        "days_notice": rng.integers(0, 15, size),
        "attendees": 2 + rng.negative_binomial(2, 0.3, size),
        "outside_work_hours": rng.random(size) < 0.2,
        "needs_travel": rng.random(size) < 0.15,
    }
    return pd.DataFrame(columns)


def _drivers(table: pd.DataFrame) -> np.ndarray:
    drivers = table.assign(
        baseline=1,
        from_supervisor=table["sender"] == "supervisor",
        from_outsider=table["sender"] == "outsider",
        hours=table["hours"] - 1,
        days_notice=table["days_notice"] - 7,
        attendees=table["attendees"] - 6,
    )
    return drivers[list(_EFFECTS)].to_numpy(dtype=float)
