"""The random effects that `groups` ask for, with a first guess at each one's spread."""

import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.features.blocks import Groups, Interactions
from hbprior.latent.markov import Process
from hbprior.messages import InputError, listing

MOST_GROUPS = 20


def group_blocks(tasks: Tasks, frame: pd.DataFrame, unit: float) -> list[Groups]:
    """`frame` is X as read, and `unit` a fairly large effect on a score.

    Tasks with labels of their own can share no effect, since which class it favours is arbitrary.
    """
    if len(tasks.groups) > MOST_GROUPS:
        raise InputError(
            f"There are {len(tasks.groups)} kinds of group ({listing(tasks.groups)}), and the "
            f"limit is {MOST_GROUPS}. Leave those with few levels as features."
        )
    kind, guess = Groups if tasks.schema.shared else Interactions, Process.of_levels(unit / 2)
    return [kind(column, guess).knowing(frame) for column in tasks.groups]
