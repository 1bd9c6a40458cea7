"""The session of `hbprior label`, from its input, its flags and what its output already holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.tags import check_joined, tags_named
from hbprior.estimators.guessing import (
    as_guesses,
    check_enough,
    check_takes_guesses,
    checked_codes,
    guessed_classes,
)
from hbprior.estimators.tagging import check_takes_tags
from hbprior.files.audit import to_learn_from
from hbprior.files.known_classes import KnownClasses
from hbprior.files.merging import merged
from hbprior.files.new_rows import RowReader
from hbprior.files.references.fields import EARLIER, EXCLUDE, FIELDS, INCLUDE
from hbprior.files.references.tables import with_text
from hbprior.files.sheet import AND, FileFormat, Sheet, Source
from hbprior.labelling.answers import AnswerFile, notes_on
from hbprior.labelling.loop import Labelling
from hbprior.labelling.matching import once_each
from hbprior.labelling.references import references_in, sources_of
from hbprior.labelling.session import Session
from hbprior.labelling.works import Works
from hbprior.messages import InputError, counted, listing, logger, silenced, warn
from hbprior.spelling import name_key


def resume(
    prior: Any,
    files: Sequence[Source],
    output: Path,
    *,
    label: str | None,
    text: str | None,
    said: KnownClasses,
    find: str | None,
    guesses: str | None,
    tags: bool,
    screens: bool,
    double: float | None,
    seed: int,
    form: FileFormat,
) -> Session:
    """In the loop a class is its name, so that numbered and named ones can mix.

    If it `screens`, references with no classes of their own are searched for those to include.
    """
    if tags:
        check_takes_tags(prior)
    if guesses:
        check_takes_guesses(prior)
    earlier = [] if prior.schema.classes else notes_on(output).get("classes", [])
    named = [*earlier, *said.names(prior), *_sought(said, find).names(prior)]
    reader = RowReader(prior, form, label, text, named, guesses=guesses)
    sheets = [*map(reader.open, files)]
    text = text or prior.schema.text_column
    columns = [label or prior.schema.label_column, *(text or "").split(AND)]
    columns += [guesses] if guesses else []
    source = merged(sheets, "The input", columns)
    used = to_learn_from(source, [])
    if len(source.fields) and text == "text":  # its other columns are shown, and not ignored
        source = with_text(source)
        used = source._replace(
            cells=source.cells.loc[
                :, source.cells.columns.map(name_key).isin([*map(name_key, columns)])
            ]
        )
    X, y, cells = reader.rows_of([used])
    references = references_in(sheets) if _are_references(source, X) else None
    names = {str(it): str(it) for it in (*named, *y.dropna())}
    names |= {str(value): str(it) for value, it in prior.schema.class_of.items()}
    document = str(X.name) if X.ndim == 1 else None
    given = {row: names[str(it)] for row, it in enumerate(y) if not pd.isna(it)}
    works = _works(references, given)
    file = AnswerFile(output, source, str(y.name), document, names, form.decimal, works)
    saved, prior = file.load().labels, prior.adapt(X)
    if len(only_saved := file.rows.cells[len(X) :]):
        with silenced():
            X = pd.concat([X, reader.rows_of([Sheet(str(output), only_saved, ",")]).X])

    labels = pd.Series([*given.values(), *saved.values()], dtype=object)
    said_of = {name: _by_name(it) for name, it in said.settings(prior, labels).items()}
    stated = [*(name for each in said_of.values() for name in each), *labels]
    if tags:
        stated = tags_named(stated, earlier)
    else:
        check_joined(dict.fromkeys(labels))
    guessed = None
    if guesses:
        known = [*map(str, prior.schema.classes), *earlier, *stated]
        typed = reader.guesses_in(cells).map(lambda it: names.get(str(it), str(it)), "ignore")
        guessed = as_guesses(typed.reindex(range(len(X))), len(X), known)
        stated += [] if said.classes else sorted(guessed_classes(guessed))
    [target] = _by_name(_sought(said, find).settings(prior, labels).get("descriptions", [])) or [
        None
    ]
    others = {*map(str, prior.schema.classes), *earlier, *stated, target} - {INCLUDE, EXCLUDE, None}
    if screens and references is not None and not (others or tags):
        target, stated = target or INCLUDE, [INCLUDE, EXCLUDE]
    is_once = bool(document) and references is None
    classes = _classes(prior, [*earlier, target, *stated], target)
    if guessed is not None:
        check_enough(checked_codes(guessed, classes, {}))
    loop = Labelling(
        prior,
        prior.layout.accept(X := X.reset_index(drop=True)),
        file,
        is_open=once_each(file.rows, [*given, *saved]) if is_once else np.ones(len(X), bool),
        given=given,
        classes=classes,
        find=target,
        said=(said_of.get("descriptions"), said_of.get("prevalence")),
        seed=seed,
        works=works,
        double=double,
        guesses=guessed,
        tags=tags,
    )
    if references is not None and not tags:
        _take_over(loop, references[EARLIER])
    said_of.pop("classes", None)
    return Session(loop, file, X, pd.Series(sources_of(sheets)), references, said_of)


def _sought(said: KnownClasses, find: str | None) -> KnownClasses:
    return said._replace(descriptions={find: ""} if find else {}, prevalence={})


def _are_references(source: Sheet, X: Any) -> bool:
    """Rows that share a title and an author may still differ in another column of text."""
    if X.ndim > 1 or not len(source.fields):
        return False
    rows = zip(X[:1000], source.fields["title"], source.fields["abstract"], strict=False)
    starts = ((" ".join(it.split())[:20], f"{title} {abstract}") for it, title, abstract in rows)
    return bool(np.mean([start in whole for start, whole in starts]) > 0.8)


def _works(references: pd.DataFrame | None, given: dict[int, str]) -> Works:
    """The copy to read has an abstract, and the most of the other fields."""
    if references is None:
        return Works()
    copied = references[references["work"].duplicated(keep=False)]
    is_blank = copied[list(FIELDS)] == ""
    best_first = copied.iloc[np.lexsort((is_blank.sum(axis=1), is_blank["abstract"]))]
    groups = [rows.tolist() for rows in best_first.groupby("work").groups.values()]
    if groups:
        logger.info(
            "The %s include %s. Each work is asked once.",
            *(counted(len(references), "record"), counted(len(copied) - len(groups), "duplicate")),
        )
    return Works(groups, given)


def _take_over(loop: Labelling, earlier: pd.Series) -> None:
    """What ASReview found relevant is of the class to find, and the rest of the other class."""
    if (earlier := earlier[earlier != ""]).empty:
        return
    relevant = loop.find or INCLUDE
    others = [name for name in loop.classes if name != relevant] or [EXCLUDE]
    if len(others) > 1:
        warn("The input holds ASReview's decisions. To use them, give two classes and --find.")
        return
    loop.adopt_answers("ASReview", earlier.map({INCLUDE: relevant, EXCLUDE: others[0]}).to_dict())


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
