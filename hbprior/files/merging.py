"""The sheets of several files as one, for commands that take their rows together."""

from collections.abc import Sequence

import pandas as pd

from hbprior.files.audit import AUDIT
from hbprior.files.joining import check_shared
from hbprior.files.references.fields import COLUMNS, FIELDS
from hbprior.files.references.ris import records_of
from hbprior.files.references.tables import with_text
from hbprior.files.sheet import Sheet
from hbprior.messages import InputError, listing
from hbprior.spelling import name_key


def merged(sheets: Sequence[Sheet], name: str, kept: Sequence[str] = ()) -> Sheet:
    """Tables keep their columns. Other exports, and those of several kinds, are `_standardised`."""
    is_standard = all(len(sheet.fields) for sheet in sheets) and (
        any(sheet.cells.columns[:5].tolist() == COLUMNS for sheet in sheets)
        or len({frozenset(map(name_key, sheet.cells)) for sheet in sheets}) > 1
    )
    sheets = [_standardised(sheet, kept) for sheet in sheets] if is_standard else sheets
    if len(sheets) == 1:
        return sheets[0]
    spelling: dict[str, str] = {}
    for sheet in sheets:
        if len({*map(name_key, sheet.cells)}) < sheet.cells.shape[1]:
            raise InputError(f"{sheet.name} repeats a name in {listing(sheet.cells)}. Rename one.")
        spelling = {name_key(name): name for name in sheet.cells} | spelling
    sheets = [
        sheet.renamed({name: spelling[name_key(name)] for name in sheet.cells}) for sheet in sheets
    ]
    check_shared(
        sheets,
        [] if is_standard else [name for name in spelling.values() if name_key(name) != "label"],
    )
    cells = _stacked([sheet.cells for sheet in sheets]).fillna("")
    numbers = _stacked([sheet.numbers.reindex(sheet.cells.index) for sheet in sheets])
    whole = Sheet(name, cells, sheets[0].separator, numbers)
    if not all(len(sheet.fields) for sheet in sheets):
        return whole
    records = tuple(
        record for sheet in sheets for record in sheet.records or records_of(sheet.fields)
    )
    return whole._replace(records=records, fields=_stacked([sheet.fields for sheet in sheets]))


def _standardised(sheet: Sheet, kept: Sequence[str]) -> Sheet:
    """The fields that tell records apart, their text, and of the other columns those `kept`."""
    wanted = {*map(name_key, [*kept, "label", *AUDIT])}
    cells = sheet.fields[[field for field in FIELDS if field != "abstract" or field in wanted]]
    cells = cells.assign(text=with_text(sheet).cells.rename(columns=name_key)["text"])
    others = [name for name in sheet.cells if name_key(name) in wanted - {*cells}]
    return sheet._replace(cells=cells.join(sheet.cells[others]), numbers=pd.DataFrame())


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat(tables, ignore_index=True)
    return whole.set_axis(whole.index + 1)
