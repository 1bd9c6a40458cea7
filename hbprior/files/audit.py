"""The columns in which `label` says who gave a label, when and why, and which rows are copies."""

from collections.abc import Sequence

from hbprior.files.sheet import Sheet

PREFIX = "hbprior_"
AUDIT = WHO, WHEN, ANSWERS, NOTE, COPY = tuple(
    PREFIX + name for name in ("who", "when", "answers", "note", "duplicate")
)


def to_learn_from(sheet: Sheet, labels: Sequence[str]) -> Sheet:
    """Without these columns, and with a work's label on only one of its copies."""
    cells = sheet.cells
    if COPY in cells:
        cells = cells.assign(
            **{name: cells[name].where(cells[COPY] == "", "") for name in labels if name in cells}
        )
    return sheet._replace(cells=cells.drop(columns=list(AUDIT), errors="ignore"))
