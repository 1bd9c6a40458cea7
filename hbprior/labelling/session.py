"""A run of `hbprior label`: the loop, its rows and its file, for the terminal and the page."""

import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import ascii_letters, digits
from typing import Any

import numpy as np
import pandas as pd

import hbprior
from hbprior.files.predictions import beside, predictions
from hbprior.labelling.answers import AnswerFile
from hbprior.labelling.loop import Labelling
from hbprior.messages import InputError, say
from hbprior.store.replacing import replacing

SKIP, UNDO, ADD, DOUBTS, QUIT = COMMANDS = "s", "u", "a", "d", "q"
_LONGEST_NAME = 200


@dataclass
class Session:
    """`sources` names each input row's file, and `references` has its fields.

    `X` is as it was read, and `settings` are the classifier's, by the classes' names.
    """

    loop: Labelling
    file: AnswerFile
    X: Any
    sources: pd.Series
    references: pd.DataFrame | None
    settings: dict[str, Any]

    def keys(self) -> dict[str, str]:
        """A class whose name is one character has that key, and the others have the free ones."""
        names = self.loop.classes
        every = [key for key in digits[1:] + ascii_letters if key not in COMMANDS]
        free = iter(key for key in every if key not in names)
        return {it if it in ("0", *every) else next(free, it): it for it in names}

    def reference(self, row: int) -> pd.Series | None:
        table = self.references
        return table.iloc[row] if table is not None and row < len(table) else None

    def model(self, labels: dict[int, str]) -> Any:
        """What `hbprior fit` would make of these labels."""
        prior: Any = self.loop.learner.prior
        classes = self.loop.classes
        if self.loop.tags and classes and labels:
            return self._model_of_tags(labels)
        if len(classes) < 2 or not labels:
            raise InputError("A model needs two classes and a label. Label some rows first.")
        value = {name: name for name in classes} | {str(it): it for it in prior.schema.classes}
        settings = {
            name: {value[key]: each for key, each in said.items()}
            for name, said in self.settings.items()
        }
        model = hbprior.PriorClassifier(prior, classes=[*map(value.get, classes)], **settings)
        y = pd.Series([*map(value.get, labels.values())], name=self.file.label)
        if (guesses := self.loop.learner.guesses) is None:
            return model.fit(self.X.iloc[list(labels)].reset_index(drop=True), y)
        y = y.astype(object).set_axis(list(labels)).reindex(self.X.index)
        names = np.array([*map(value.get, guesses.values), None], dtype=object)
        return model.fit(self.X, y, guesses=names[guesses.codes])

    def _model_of_tags(self, labels: dict[int, str]) -> Any:
        prior: Any = self.loop.learner.prior
        y = pd.Series([{*self.loop.classes_in(it)} for it in labels.values()], name=self.file.label)
        model = hbprior.PriorClassifier(prior, classes=self.loop.classes, **self.settings)
        return model.fit(self.X.iloc[list(labels)].reset_index(drop=True), y)

    def predictions(self, labels: dict[int, str], copies: dict[int, int]) -> pd.DataFrame:
        """Every row of the input, with its label if it has one, and what the model makes of it."""
        X = self.X.iloc[: len(self.sources)]
        added = predictions(self.model(labels).as_fitted(), X)
        known = [labels.get(copies.get(row, row), "") for row in range(len(X))]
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


def checked_name(typed: str, what: str = "A name") -> str:
    if not 0 < len(name := " ".join(typed.split())) <= _LONGEST_NAME or not name.isprintable():
        raise InputError(f"{what} needs 1 to {_LONGEST_NAME} printable characters.")
    return name


def citation(reference: pd.Series) -> str:
    """Such as "Marine Ecology 12(3), 417-425, 2020"."""
    issue = reference["issue"] and f"({reference['issue']})"
    place = f"{reference['journal']} {reference['volume']}{issue}".strip()
    return ", ".join(filter(None, [place, reference["pages"], reference["year"]]))
