"""The flags that say what the label is, and which columns are more than plain features."""

from typing import Annotated, Any

from typer import Option

from hbprior.cli.options import TextFeature, column_names

_AS_FLAGS = {"text_features": "text-feature", "groups": "group"}


def _column(purpose: str) -> Any:
    return Option(metavar="COL", help=purpose)


def column_roles(
    outcome: Annotated[
        str,
        Option(
            help="What a label is: classes, number, count, amount, successes or duration. "
            "[default: by the labels]",
            show_default=False,
        ),
    ] = "auto",
    offset: Annotated[
        str | None, _column("A column to add to the score, such as a log exposure.")
    ] = None,
    text_feature: TextFeature = None,
    time: Annotated[str | None, _column("Numbers or dates, along which tasks drift.")] = None,
    group: Annotated[
        list[str] | None, _column("The ids of a further kind of group. Repeatable.")
    ] = None,
    event: Annotated[
        str | None, _column("For a duration: 1 if the event came, 0 if censored.")
    ] = None,
    trials: Annotated[str | None, _column("For successes: how many trials they are among.")] = None,
    standard_error: Annotated[
        str | None, _column("For a number that is an estimate: its known error.")
    ] = None,
) -> dict[str, Any]:
    """Those that were given, as arguments of `learn_prior`."""
    given = {"outcome": outcome != "auto" and outcome, "offset": offset, "time": time}
    lists = {"text_features": column_names(text_feature), "groups": column_names(group)}
    parts = {"event": event, "trials": trials, "standard_error": standard_error}
    return {name: value for name, value in (given | lists | parts).items() if value}


def flag_for(argument: str) -> str:
    return _AS_FLAGS.get(argument, argument.replace("_", "-"))
