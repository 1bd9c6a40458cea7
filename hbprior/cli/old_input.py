"""The flags that say how to read old tasks, and what the library is then given."""

from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from hbprior.cli import options
from hbprior.cli.options import Label, Old, Seed, Text, Weight, column_names, flags
from hbprior.cli.roles import column_roles, flag_for
from hbprior.messages import InputError
from hbprior.spelling import matching

if TYPE_CHECKING:
    from hbprior.data.roles import ColumnRoles

Names = list[str] | None


class Input(NamedTuple):
    """The old tasks' files, and the flags that say how to read them."""

    sources: list[str]
    columns: dict[str, Any]
    file_format: Any
    positive: list[str]
    labels: str
    seed: int
    roles: dict[str, Any]
    weight: str | None

    @property
    def column_roles(self) -> "ColumnRoles":
        from hbprior.data.roles import ColumnRoles

        return ColumnRoles(**{role: name for role, name in self.roles.items() if role != "outcome"})

    def read(self, order: str | None = None) -> dict[str, Any]:
        """The arguments that `learn_prior`, `evaluate` and `sample` have in common."""
        from hbprior.families.catalogue import family_for
        from hbprior.files.reading import Roles, tasks_by_line

        named, outcome = self.column_roles, self.roles.get("outcome", "auto")
        if named.label_parts:
            outcome = family_for(outcome, named.label_parts).outcome
        is_graded = outcome == "auto" and (self.positive or self.labels == "own")
        numeric = {"offset": named.offset, **named.label_parts, "weight": self.weight}
        numbers = {flag_for(role): column for role, column in numeric.items() if column}
        roles = Roles(
            **self.columns,
            numbers=numbers,
            texts=named.text_features,
            time=named.time,
            groups=named.groups,
            outcome="classes" if is_graded else outcome,
            graded=False,
        )
        (X, y, task), when = tasks_by_line(self.sources, roles, self.file_format, order)
        table_flags = numbers | {"time": named.time, "group": named.groups}
        if X.ndim == 1 and (unused := [flag for flag, given in table_flags.items() if given]):
            raise InputError(f"--{unused[0]} is for tables. Leave it out.")

        relation = self.roles | {"labels": self.labels, "positive": self._positive_in(y) or None}
        relation["outcome"] = "number" if y.dtype == float and outcome == "auto" else outcome
        relation["sample_weight"] = X.pop(self.weight) if self.weight else None
        relation |= {"order": when} if order else {}
        return {"X": X, "y": y, "task": task, "random_state": self.seed, **relation}

    def _positive_in(self, y: Any) -> list[Any]:
        """What was typed is a list with commas, unless a label is spelt so."""
        values = list(y.dropna().unique())
        return [
            value
            for typed in matching(self.positive, values)
            for value in ([typed] if typed in values else matching(column_names([typed]), values))
        ]


@flags(roles=column_roles, file_format=options.file_format)
def old_input(
    *,
    old: Old,
    task: Annotated[
        str | None,
        Option(metavar="COL", help="The column of task ids. [default: task, or one task a file]"),
    ] = None,
    label: Label = "label",
    text: Text = None,
    ignore: options.Ignore = None,
    features: options.Features = None,
    category: options.Category = None,
    positive: Annotated[
        Names, Option(metavar="VALUE", help="A label value that counts as yes. Repeatable.")
    ] = None,
    labels: Annotated[
        str, Option(help="'shared' if the labels mean the same in every task, 'own' if not.")
    ] = "auto",
    roles: dict[str, Any],
    weight: Weight = None,
    seed: Seed = 0,
    file_format: Any,
) -> Input:
    lists = {"ignore": ignore, "features": features, "categories": category}
    columns: dict[str, Any] = {"task": task, "label": label, "text": text}
    columns |= {name: column_names(given) for name, given in lists.items()}
    return Input(old, columns, file_format, positive or [], labels, seed, roles, weight)
