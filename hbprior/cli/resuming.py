"""The loop of `hbprior label`, from its input, its flags and what its output already holds."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hbprior.cli.known_classes import KnownClasses
from hbprior.cli.outputs import copy_aside
from hbprior.cli.terminal import silenced
from hbprior.estimators.labelling import Labelling
from hbprior.files.answers import AnswerFile, notes_on
from hbprior.files.matching import once_each
from hbprior.files.new_rows import RowReader
from hbprior.files.sheet import FileFormat, Sheet
from hbprior.messages import InputError, listing


def resume(
    prior: Any,
    rows: str,
    output: Path,
    *,
    label: str | None,
    text: str | None,
    said: KnownClasses,
    find: str | None,
    seed: int,
    form: FileFormat,
) -> tuple[Labelling, AnswerFile]:
    """In the loop a class is its name, so that numbered and named ones can mix."""
    sought = said._replace(descriptions={find: ""} if find else {}, prevalence={})
    earlier = [] if prior.schema.classes else notes_on(output).get("classes", [])
    named = [*earlier, *said.names(prior), *sought.names(prior)]
    reader = RowReader(prior, form, label, text, named)
    X, y, _ = reader.rows_of([source := reader.open(rows)])
    names = {str(it): str(it) for it in (*named, *y.dropna())}
    names |= {str(value): str(it) for value, it in prior.schema.class_of.items()}
    document = str(X.name) if X.ndim == 1 else None
    file = AnswerFile(output, source, str(y.name), document, names, form.decimal, copy_aside)
    given = {row: names[str(it)] for row, it in enumerate(y) if not pd.isna(it)}
    saved, prior = file.load(), prior.adapt(X)
    if len(only_saved := file.rows.cells[len(X) :]):
        with silenced():
            X = pd.concat([X, reader.rows_of([Sheet(str(output), only_saved, ",")]).X])

    labels = pd.Series([*given.values(), *saved.labels.values()], dtype=object)
    said_of = {name: _by_name(it) for name, it in said.settings(prior, labels).items()}
    [target] = _by_name(sought.settings(prior, labels).get("descriptions", [])) or [None]
    stated = [*earlier, target, *(name for each in said_of.values() for name in each), *labels]
    loop = Labelling(
        prior,
        prior.layout.accept(X.reset_index(drop=True)),
        file,
        is_open=once_each(file.rows, [*given, *saved.labels])
        if document
        else np.ones(len(X), bool),
        given=given,
        classes=_classes(prior, stated, target),
        find=target,
        said=(said_of.get("descriptions"), said_of.get("prevalence")),
        seed=seed,
    )
    return loop, file


def _by_name(said: Any) -> Any:
    if isinstance(said, dict):
        return {str(name): it for name, it in said.items()}
    return [*map(str, said)]


def _classes(prior: Any, stated: list[str | None], target: str | None) -> list[str]:
    if known := [*map(str, prior.schema.classes)]:
        if target is not None and target not in known:
            raise InputError(f"There is no class {target!r} to find. Name one of {listing(known)}.")
        return known
    classes = [*dict.fromkeys(filter(None, stated))]
    if target is not None and len(classes) == 1:
        classes.append(str(int(target == "0")) if target.isdecimal() else f"not {target}")
    return classes
