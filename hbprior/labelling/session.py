"""A run of `hbprior label`: the loop, its rows and its file, for the terminal and the page."""

import tempfile
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process, utils

import hbprior
from hbprior.files.predictions import beside, predictions
from hbprior.files.references.fields import FIELDS
from hbprior.labelling.answers import AnswerFile
from hbprior.labelling.loop import Labelling
from hbprior.messages import InputError, say
from hbprior.spelling import folded
from hbprior.store.replacing import replacing

Record = dict[str, Any]


@dataclass
class Session:
    """`sources` names each input row's file, and `references` has its fields.

    `X` is as it was read. `repeats` gives each document that is not asked the one that it repeats.
    """

    loop: Labelling
    file: AnswerFile
    X: Any
    sources: pd.Series
    references: pd.DataFrame | None
    repeats: dict[int, int]

    @cached_property
    def _records(self) -> np.ndarray:
        return np.empty(0) if self.references is None else self.references.to_numpy()

    def reference(self, row: int) -> Record | None:
        if self.references is None or row >= len(self.references):
            return None
        return dict(zip(self.references.columns, self._records[row], strict=True))

    def works_like(self, row: int, query: str, n: int) -> list[int]:
        """Other works with every word of `query` in a record, the nearest in title first."""
        if (record := self.reference(row)) is None:
            raise InputError("Only the input's references can be moved between works.")
        assert self.references is not None
        copies, titles = self.loop.copies, self.references["title"]
        titles = titles[self.holding(query, range(len(titles)))]
        nearest = process.extract(
            record["title"], titles, scorer=fuzz.ratio, processor=utils.default_process, limit=None
        )
        works = dict.fromkeys(copies.get(other, other) for *_, other in nearest)
        return [work for work in works if work != copies.get(row, row)][:n]

    def holding(self, query: str, rows: Sequence[int], more: Mapping[int, str] = {}) -> list[int]:
        """The rows with every word of `query` in their cells, their fields or `more` text."""
        if not (words := folded(query).split()):
            return list(rows)
        cells = self.file.rows.cells.iloc[list(rows)].to_numpy()
        if self.references is not None:
            fields = self.references[[*FIELDS, "source"]].reindex(rows, fill_value="")
            cells = np.hstack([cells, fields.to_numpy()])
        texts = (
            folded(" ".join([*values, more.get(row, "")]))
            for row, values in zip(rows, cells, strict=True)
        )
        return [
            row
            for row, text in zip(rows, texts, strict=True)
            if all(word in text for word in words)
        ]

    def model(self, labels: dict[int, str]) -> Any:
        """What `hbprior fit` would make of these labels."""
        prior: Any = self.loop.learner.prior
        classes = self.loop.classes
        if self.loop.tags and classes and labels:
            return self._model_of_tags(labels)
        if len(classes) < 2 or not labels:
            raise InputError("A model needs two classes and a label. Label some rows first.")
        # In the loop a class is its name, while the prior's may be a number.
        value = {name: name for name in classes}
        value |= {str(label): label for label in prior.schema.classes}
        settings = {
            kind: {value[name]: stated for name, stated in said.items()}
            for kind, said in self.loop.said.items()
        }
        model = hbprior.PriorClassifier(prior, classes=[*map(value.get, classes)], **settings)
        y = pd.Series([*map(value.get, labels.values())], name=self.file.label)
        if (guesses := self.loop.learner.guesses) is None:
            return model.fit(self.X.iloc[list(labels)].reset_index(drop=True), y)
        y = y.astype(object).set_axis(list(labels)).reindex(self.X.index)
        guessed = map(self.loop.decisions.class_now, guesses.values)
        names = np.array([*map(value.get, guessed), None], dtype=object)
        return model.fit(self.X, y, guesses=names[guesses.codes])

    def _model_of_tags(self, labels: dict[int, str]) -> Any:
        prior: Any = self.loop.learner.prior
        y = pd.Series(
            [{*self.loop.classes_in(label)} for label in labels.values()], name=self.file.label
        )
        model = hbprior.PriorClassifier(prior, classes=self.loop.classes, **self.loop.said)
        return model.fit(self.X.iloc[list(labels)].reset_index(drop=True), y)

    def predictions(self, labels: dict[int, str], copies: dict[int, int]) -> pd.DataFrame:
        """Every row of the input, with its label if it has one, and what the model makes of it."""
        X = self.X.iloc[: len(self.sources)]
        added = predictions(self.model(labels).as_fitted(), X)
        asked_as = copies | self.repeats
        known = [labels.get(row, labels.get(asked_as.get(row, row), "")) for row in range(len(X))]
        added.insert(0, self.file.label, known, allow_duplicates=True)
        return beside(self.file.rows.cells[: len(X)].reset_index(drop=True), added)

    @cached_property
    def _spare(self) -> Path:
        return Path(tempfile.gettempdir(), f"{uuid.uuid4().hex[:12]}-{self.file.path.name}")

    def keep_what_is_unsaved(self) -> None:
        """Elsewhere, so that not even a killed run loses it."""
        with suppress(InputError, OSError):
            self._spare.unlink(missing_ok=True)
            if self.loop.unsaved and self.loop.steps:
                with replacing(self._spare) as scratch:
                    scratch.touch(mode=0o600)
                    scratch.write_bytes(self.file.content(self.loop.decisions))
                say(f"Until {self.file.path} can be written, your labels are in {self._spare}.")

    def check_saved(self) -> None:
        if self.loop.unsaved and self.loop.steps:
            if self._spare.exists():
                raise InputError(f"{self.file.path} is out of date. Use {self._spare} instead.")
            print(self.file.content(self.loop.decisions).decode())
            raise InputError("No file could be written, so your labels are printed. Copy them.")


def citation(reference: Record) -> str:
    """Such as "Marine Ecology 12(3), 417-425, 2020"."""
    issue = reference["issue"] and f"({reference['issue']})"
    place = f"{reference['journal']} {reference['volume']}{issue}".strip()
    return ", ".join(filter(None, [place, reference["pages"], reference["year"]]))
