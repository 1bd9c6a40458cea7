"""The command that fits one task or many, or updates a fit."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

import hbprior
from hbprior.cli import options
from hbprior.cli.known_classes import known_classes
from hbprior.cli.models import open_public, prior_for
from hbprior.cli.old_input import Input
from hbprior.cli.options import Jobs, Label, Seed, Text, Weight, flags
from hbprior.cli.outputs import check_output, keep_labels
from hbprior.cli.roles import column_roles, flag_for
from hbprior.files.known_classes import KnownClasses
from hbprior.messages import InputError, counted, say, warn

_LONGEST_WAIT = 3600  # seconds, for other updates of the same model


class _Fit(NamedTuple):
    model: Any
    y: Any


class _NewInput(NamedTuple):
    """The files of rows, and the flags that say how to read them."""

    files: list[str]
    task: str | None
    label: str | None
    text: str | None
    weight: str | None
    file_format: Any
    guesses: str | None
    tags: bool

    def reader(self, model: Any, classes: Any = (), task: str | None = None) -> Any:
        from hbprior.files.new_rows import RowReader

        columns = self.label, self.text, classes, task, self.guesses
        return RowReader(model, self.file_format, *columns, tags=self.tags, weight=self.weight)

    def read(self, reader: Any, needs_label: bool = True) -> tuple[Any, Any, Any, Any]:
        """X, the labels, the weights and the guesses."""
        from hbprior.files.labels import weights_in

        X, y, cells = reader.read(self.files)
        if needs_label and y.isna().all():
            raise InputError(
                f"No row has a label in a column {y.name!r}. Fill some in (`hbprior suggest` picks "
                "which), or name the column with --label."
            )
        guesses = reader.guesses_in(cells) if self.guesses else None
        if (weights := weights_in(cells, self.weight, y.index, self.file_format)) is None:
            return X, y, None, guesses
        X = X.drop(columns=weights.name, errors="ignore")
        return X, y, weights.where(y.notna(), 1).to_numpy(), guesses

    def as_old_tasks(self, learning: dict[str, Any], roles: dict[str, Any], seed: int) -> Input:
        flag_of = {"ignore": "ignore", "features": "features", "categories": "category"}
        columns = {"task": self.task, "label": self.label or "label", "text": self.text}
        columns |= {name: learning.get(flag, []) for name, flag in flag_of.items()}
        return Input(self.files, columns, self.file_format, [], "shared", seed, roles, self.weight)


def _learning(
    ignore: options.Ignore = None,
    features: options.Features = None,
    category: options.Category = None,
    no_trees: Annotated[
        bool, Option("--no-trees", help="With --task and no --prior: keep the model linear.")
    ] = False,
) -> dict[str, Any]:
    """The flags for when `fit` learns its own prior, by name, if they were given."""
    lists = {"ignore": ignore, "features": features, "category": category}
    given = {name: options.column_names(listed) for name, listed in lists.items()}
    return {name: value for name, value in (given | {"no-trees": no_trees}).items() if value}


@flags(learning=_learning, roles=column_roles, said=known_classes, file_format=options.file_format)
def fit(
    *,
    new: Annotated[list[str], Argument(metavar="NEW...", help="The rows, labelled or not.")],
    prior: Annotated[
        str | None, Option(help="A file from learn; 'generic' for text; or 'plain'.")
    ] = None,
    task: Annotated[
        str | None, Option(metavar="COL", help="Fit one model of all the tasks in this column.")
    ] = None,
    update: Annotated[
        Path | None, Option(metavar="MODEL", help="Add the rows to this model.")
    ] = None,
    replace: Annotated[
        bool,
        Option("--replace", help="With --update: drop the rows held for these tasks and times."),
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write. [default: the --update one]")
    ] = None,
    label: Label = None,
    text: Text = None,
    said: KnownClasses,
    guesses: options.Guesses = None,
    tags: options.Tags = False,
    encoder: options.Encoder = None,
    weight: Weight = None,
    learning: dict[str, Any],
    roles: dict[str, Any],
    seed: Seed = 0,
    jobs: Jobs = None,
    file_format: Any,
) -> None:
    """Fit a new task under a prior, or many tasks at once, on the rows that have a label.

    With --task and no --prior, the prior is learned from the same rows.
    """
    from hbprior.inference.runtime import one_off
    from hbprior.store.locking import locked

    if (output := output or update) is None or not (prior or task or update):
        raise InputError(
            "Give --prior or --task, and the model to write with -o; or give --update."
        )
    texts = roles.pop("text_features", []) if prior else []
    if (prior or update) and (unused := [*learning, *map(flag_for, roles)]):
        raise InputError(f"--{unused[0]} is for learning a prior. Leave it out here.")
    if replace and not update:
        raise InputError("--replace is for an update. Add --update MODEL, or leave it out.")
    if update and prior:
        raise InputError("A model keeps its prior when it is updated. Leave --prior out.")
    if not prior and (encoder or said.descriptions or said.prevalence):
        raise InputError("--encoder, --describe and --prevalence go with --prior. Leave them out.")
    if not prior and said.classes:
        warn("--classes goes with --prior, so it is ignored here.")
    if (guesses or tags) and task:
        raise InputError("--guesses and --tags are for one task. Leave --task out.")
    if guesses and update:
        raise InputError("An update keeps the model's guesses. For new ones, fit with --prior.")
    check_output(output, [*new, prior])
    rows = _NewInput(new, task, label, text, weight, file_format, guesses, tags)
    # An update holds the model from reading it to writing it, so that no other run's rows are lost.
    with one_off(), locked(output, _LONGEST_WAIT) if update else nullcontext():
        if update:
            model, y = _updated(open_public(str(update)), rows, replace, jobs)
        elif prior:
            not_features = [label or "label", guesses, weight, task]
            opened = prior_for(prior, encoder, new, not_features, texts, file_format)
            model, y = _under(opened, rows, said, jobs)
        else:
            model, y = _from_scratch(
                rows.as_old_tasks(learning, roles, seed), "no-trees" in learning, jobs
            )
        keep_labels(output, str(y.name))
        model.save(output)
    of_tasks = (
        f", in a model of {counted(len(model.tasks_), 'task')}" if hasattr(model, "tasks_") else ""
    )
    say(f"Wrote {output}: {counted(y.count(), 'label')} among {counted(len(y), 'row')}{of_tasks}.")


def _under(prior: Any, rows: _NewInput, said: KnownClasses, jobs: int | None) -> _Fit:
    reader = rows.reader(prior, said.names(prior), rows.task)
    if not (has_classes := prior.family.has_classes) and (rows.guesses or rows.tags):
        raise InputError(
            f"The prior's label is {prior.family.noun}. Leave --guesses and --tags out."
        )
    needs_label = rows.tags or not (said.descriptions or rows.guesses)
    X, y, weights, guesses = rows.read(reader, needs_label)
    settings = said.settings(prior, y.explode() if rows.tags else y)
    if task := rows.task:
        if said.descriptions or said.prevalence:
            raise InputError("--describe and --prevalence are for one task. Leave --task out.")
        many = hbprior.MultiTaskClassifier if has_classes else hbprior.MultiTaskRegressor
        return _Fit(many(prior, task, n_jobs=jobs, **settings).fit(X, y, weights), y)
    if guesses is not None:
        model = hbprior.PriorClassifier(prior.adapt(X), **settings)
        return _Fit(model.fit(X, y, weights, guesses=guesses), y)
    single = hbprior.PriorClassifier if has_classes else hbprior.PriorRegressor
    given = _labelled(X, y, weights) if y.count() else (X, y)
    return _Fit(single(prior.adapt(X), **settings).fit(*given), y)


def _labelled(X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    used = y.notna().to_numpy()
    return X[used], y[used], None if weights is None else weights[used]


def _updated(model: Any, rows: _NewInput, replace: bool, jobs: int | None) -> _Fit:
    from hbprior.summaries.tagged import Tagged

    if isinstance(model, hbprior.Prior):
        raise InputError("--update takes a model from `fit`. For a prior, use --prior.")
    reader, is_many = rows.reader(model), hasattr(model, "tasks_")
    if (task := rows.task) and not (is_many and task == reader.task_column):
        raise InputError(f"This model was not fitted with --task {task}. Leave that flag out.")
    if rows.tags and not isinstance(model.as_fitted(), Tagged):
        raise InputError("This model was not fitted with --tags. Fit it again with --prior.")
    X, y, weights, _ = rows.read(reader)
    if is_many:
        return _Fit(model.set_params(n_jobs=jobs).partial_fit(X, y, weights, replace=replace), y)
    X, labels, weights = _labelled(X, y, weights)
    return _Fit(model.partial_fit(X, labels, sample_weight=weights, replace=replace), y)


def _from_scratch(source: Input, no_trees: bool, jobs: int | None) -> _Fit:
    from pandas.api.types import infer_dtype

    from hbprior.families.catalogue import families_of

    given = source.read()
    X, y, task, outcome = (given[name] for name in ("X", "y", "task", "outcome"))
    if X.ndim == 1:
        raise InputError("For text, give a prior: --prior generic, or one from other tasks.")
    if outcome == "auto" and infer_dtype(y) == "integer" and y.nunique() > 2:
        raise InputError(
            "The labels are whole numbers. Say whether they are classes, a number or a count, with "
            "--outcome."
        )
    settings = source.roles | {"outcome": outcome, "random_state": source.seed, "n_jobs": jobs}
    has_effects = source.column_roles.has_effects
    if no_trees and (has_effects or hbprior.EmpiricalBayes.suits(X)):  # wider tables get none
        settings["method"] = hbprior.EmpiricalBayes(trees=False)
    model: Any = hbprior.MultiTaskRegressor
    if families_of(outcome)[0].has_classes:
        model = hbprior.MultiTaskClassifier
        del settings["outcome"]
    model, X = model(None, task.name, **settings), X.assign(**{task.name: task})
    return _Fit(model.fit(X, y, given["sample_weight"]), y)
