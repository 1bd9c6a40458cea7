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
from hbprior.estimators.hints import hints_for
from hbprior.estimators.tagging import check_takes_tags
from hbprior.files.audit import to_learn_from
from hbprior.files.known_classes import KnownClasses
from hbprior.files.merging import merged
from hbprior.files.new_rows import RowReader
from hbprior.files.references.fields import EARLIER, EXCLUDE, INCLUDE
from hbprior.files.references.tables import with_text
from hbprior.files.sheet import AND, FileFormat, Sheet, Source
from hbprior.labelling.answers import AnswerFile, notes_on, settings_in
from hbprior.labelling.classes import check_tag, excluding, spelt_like
from hbprior.labelling.decisions import Decisions
from hbprior.labelling.loop import Labelling
from hbprior.labelling.matching import repeats_in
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
    double: float | None,
    seed: int,
    form: FileFormat,
) -> Session:
    """In the loop a class is its name, so that numbered and named ones can mix."""
    if tags:
        check_takes_tags(prior)
        for name in said.classes:
            check_tag(name)
    if guesses:
        check_takes_guesses(prior)
    remembered = settings_in(notes_on(output))
    earlier = [] if prior.schema.classes else remembered.classes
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
        is_used = source.cells.columns.map(name_key).isin([*map(name_key, columns)])
        used = source._replace(cells=source.cells.loc[:, is_used])
    X, y, cells = reader.rows_of([used])
    references = references_in(sheets) if _are_references(source, X) else None
    names = {str(label): str(label) for label in (*named, *y.dropna())}
    names |= {str(value): str(label) for value, label in prior.schema.class_of.items()}
    document = str(X.name) if X.ndim == 1 else None
    given = {row: names[str(label)] for row, label in enumerate(y) if not pd.isna(label)}
    works = Works(references, given)
    file = AnswerFile(output, source, str(y.name), document, names, form.decimal, works)
    decisions, prior = file.load(), prior.adapt(X)
    saved = decisions.labels
    if len(only_saved := file.rows.cells[len(X) :]):
        with silenced():
            X = pd.concat([X, reader.rows_of([Sheet(str(output), only_saved, ",")]).X])

    labels = pd.Series([*given.values(), *saved.values()], dtype=object)
    said_of = {name: _by_name(setting) for name, setting in said.settings(prior, labels).items()}
    stated = [*(name for setting in said_of.values() for name in setting), *labels]
    if tags:
        stated = tags_named(stated, earlier)
    else:
        check_joined(dict.fromkeys(labels))
    guessed = None
    if guesses:
        known = [*map(str, prior.schema.classes), *earlier, *stated]
        typed = reader.guesses_in(cells).map(
            lambda label: names.get(str(label), str(label)), "ignore"
        )
        guessed = as_guesses(typed.reindex(range(len(X))), len(X), known)
        stated += [] if said.classes else sorted(guessed_classes(guessed))
    sought = [*map(str, _sought(said, find).settings(prior, labels).get("descriptions", []))]
    if said.classes:
        earlier = _still_wanted(earlier, decisions, [*sought, *stated])
    usual = [*said.classes, INCLUDE, EXCLUDE] if references is not None and not tags else []
    classes, target = _classes(prior, earlier, sought, stated, decisions, usual)
    if guessed is not None:
        renamed = {name: decisions.class_now(name) for name in decisions.renamed}
        check_enough(checked_codes(guessed, classes, renamed))
    if not earlier and not tags and len(classes) > 1:
        hints_for(prior.layout, classes, said_of.get("descriptions"), said_of.get("prevalence"))
    repeats = repeats_in(file.rows, {*given, *saved}) if document and references is None else {}
    X, sources = X.reset_index(drop=True), pd.Series(sources_of(sheets))
    loop = Labelling(
        prior,
        prior.layout.accept(X),
        file,
        is_open=~X.index.isin(repeats),
        given=given,
        classes=classes,
        find=target,
        said=said_of,
        seed=seed,
        works=works,
        double=double,
        guesses=guessed,
        tags=tags,
        sources=sources.unique(),
    )
    if references is not None and loop.copies:
        records, copies = counted(len(references), "record"), counted(len(loop.copies), "duplicate")
        logger.info("The %s include %s. Each work is asked once.", records, copies)
    if references is not None and not tags:
        _take_over(loop, references[EARLIER])
    return Session(loop, file, X, sources, references, repeats)


def _sought(said: KnownClasses, find: str | None) -> KnownClasses:
    return said._replace(descriptions={find: ""} if find else {}, prevalence={})


def _are_references(source: Sheet, X: Any) -> bool:
    """Rows that share a title and an author may still differ in another column of text."""
    if X.ndim > 1 or not len(source.fields):
        return False
    rows = zip(X[:1000], source.fields["title"], source.fields["abstract"], strict=False)
    starts = (
        (" ".join(text.split())[:20], f"{title} {abstract}") for text, title, abstract in rows
    )
    return bool(np.mean([start in whole for start, whole in starts]) > 0.8)


def _take_over(loop: Labelling, earlier: pd.Series) -> None:
    """What ASReview found relevant is of the class to find, and the rest of the other class."""
    if (earlier := earlier[earlier != ""]).empty:
        return
    relevant = loop.find or INCLUDE
    if len(others := excluding(loop.classes, relevant)) != 1:
        warn("The input holds ASReview's decisions. To use them, give two classes and --find.")
        return
    loop.adopt_answers("ASReview", earlier.map({INCLUDE: relevant, EXCLUDE: others[0]}).to_dict())


def _by_name(said: Any) -> Any:
    if isinstance(said, dict):
        return {str(name): value for name, value in said.items()}
    return [*map(str, said)]


def _still_wanted(earlier: list[str], decisions: Decisions, stated: list[str]) -> list[str]:
    """A class that --classes no longer lists goes, unless an answer has it."""
    listed = {*map(decisions.class_now, stated)}
    wanted = listed | decisions.used_classes() | {decisions.find}
    if dropped := [name for name in earlier if name not in wanted]:
        logger.info("No row has %s, and --classes does not list it, so it goes.", listing(dropped))
    for name in decisions.used_classes():
        if near := spelt_like(name, listed - {None, *earlier}):
            warn(f"Earlier answers say {name!r}. If that is a slip for {near!r}, merge the two.")
    return [name for name in earlier if name in wanted]


def _classes(
    prior: Any,
    earlier: list[str],
    sought: list[str],
    stated: list[str],
    decisions: Decisions,
    usual: list[str],
) -> tuple[list[str], str | None]:
    """The classes by their present names, and the one to find: the command's, or the output's.

    References have `usual` classes, for when no others are named, and are searched for include.
    """
    for name in dict.fromkeys([*sought, *stated]):
        if name in decisions.renamed:
            now = decisions.class_now(name)
            logger.info("The class %r was %s.", name, f"changed to {now!r}" if now else "removed")
    target = (decisions.class_now(sought[0]) or sought[0]) if sought else decisions.find
    if known := [*map(str, prior.schema.classes)]:
        if sought and target not in known:
            raise InputError(f"There is no class {target!r} to find. Name one of {listing(known)}.")
        target = target or (INCLUDE if usual else None)
        return known, target if target in known else None
    names = [*earlier, target, *map(decisions.class_now, stated)]
    if usual and {*names} <= {INCLUDE, EXCLUDE, None}:
        names = [*earlier, target, *map(decisions.class_now, usual)]
    classes = [*dict.fromkeys(filter(None, names))]
    target = target or (INCLUDE if usual and INCLUDE in classes else None)
    if target is not None and len(classes) == 1:
        classes.append(str(int(target == "0")) if target.isdecimal() else f"not {target}")
    return classes, target
