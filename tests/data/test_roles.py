"""Columns with a role reach the tasks by name, from Python and from files."""

import numpy as np
import pandas as pd
import pytest

from hbprior import FileFormat, InputError
from hbprior.cli.old_input import Input
from hbprior.data.gathering import gather_tasks
from hbprior.data.roles import ColumnRoles

ROWS = pd.DataFrame({"week": range(8), "school": [7, 8] * 4, "x": 0.5, "spare": 1})
Y, TASK = np.arange(8) / 3, list("aaaabbbb")


def test_names_and_positions_become_strings():
    named = gather_tasks(ROWS, Y, TASK, ColumnRoles(time="week", groups="school"))
    assert (named.time, named.groups) == ("week", ("school",))
    by_position = gather_tasks(ROWS.to_numpy(), Y, TASK, ColumnRoles(time=0, groups=[1, 3]))
    assert (by_position.time, by_position.groups) == ("x0", ("x1", "x3"))


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        (ColumnRoles(time="day"), "time names 'day', but X has no such column"),
        (ColumnRoles(groups=["school", "class"]), "groups names 'class'"),
        (ColumnRoles(time=ROWS["week"]), "time must name a column"),
        (ColumnRoles(time="week", groups=["week"]), "given as 'time', 'groups'"),
    ],
)
def test_a_wrong_role_is_refused(roles, message):
    with pytest.raises(InputError, match=message):
        gather_tasks(ROWS, Y, TASK, roles)


def test_files_keep_time_and_read_groups_as_ids(tmp_path):
    ROWS.assign(task=TASK, label=Y).to_csv(path := tmp_path / "old.csv", index=False)

    def read(**roles):
        return Input([path], {"features": ["x"]}, FileFormat(), [], "auto", 0, roles, None).read()

    given = read(time="week", groups=["school"])
    assert list(given["X"]) == ["week", "school", "x"] and given["time"] == "week"
    assert given["X"]["school"].cat.categories.tolist() == [7, 8]  # as task ids are
    with pytest.raises(InputError, match="Name the right one with --group"):
        read(groups=["class"])
