"""The file of labels that `hbprior label` keeps, as CSV or as RIS."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hbprior.files.output import write_csv
from hbprior.files.ris import with_decision
from hbprior.files.sheet import Sheet
from hbprior.messages import InputError
from hbprior.spelling import name_key
from hbprior.store.replacing import replacing


class AnswerFile:
    """Rows are numbered through the `earlier` file's, if there was one, and on through `source`'s.

    It holds all of the earlier rows, and those of the source that have been answered.
    """

    def __init__(self, path: Path, source: Sheet, earlier: Sheet | None, label: str) -> None:
        sheets = [source] if earlier is None else [earlier, source]
        self.path, self._label, self._is_ris = path, label, path.suffix.lower() == ".ris"
        if self._is_ris and not all(sheet.records for sheet in sheets):
            raise InputError(f"Only RIS records can be written to {path}. Name a .csv file.")
        self._records = [record for sheet in sheets for record in sheet.records]
        self._n_earlier = 0 if earlier is None else len(earlier.cells)
        cells = pd.concat([sheet.cells for sheet in sheets], ignore_index=True).fillna("")
        self.cells = cells[[name for name in cells if name_key(name) != name_key(label)]]

    def already_there(self, columns: list[str], counts_repeats: bool) -> np.ndarray:
        """For each row of the source, whether an earlier row is the same in `columns`."""
        keys = pd.Series(
            [" ".join(" | ".join(it).split()) for it in self.cells[columns].to_numpy()]
        )
        if counts_repeats:
            repeat = keys.groupby([keys, keys.index < self._n_earlier]).cumcount()
            keys += " #" + repeat.astype("str")
        return keys[self._n_earlier :].isin(keys[: self._n_earlier]).to_numpy()

    def content(self, answers: dict[int, Any]) -> bytes:
        labels = dict.fromkeys(range(self._n_earlier), "") | {
            k: str(it) for k, it in answers.items()
        }
        if self._is_ris:
            return "".join(with_decision(self._records[k], it) for k, it in labels.items()).encode()
        table = self.cells.iloc[list(labels)].assign(**{self._label: list(labels.values())})
        write_csv(table, stream := io.StringIO())
        return stream.getvalue().encode()

    def write(self, answers: dict[int, Any]) -> None:
        if not answers and not self._n_earlier:
            self.path.unlink(missing_ok=True)
            return
        with replacing(self.path) as scratch:
            scratch.write_bytes(self.content(answers))
