"""The columns in which `label` says who gave a label, when and why, and which rows are copies."""

from collections.abc import Mapping, Sequence

from hbprior.estimators.decisions import Step
from hbprior.files.sheet import Sheet

PREFIX = "hbprior_"
AUDIT = WHO, WHEN, ANSWERS, NOTE, COPY = tuple(
    PREFIX + name for name in ("who", "when", "answers", "note", "duplicate")
)
_BETWEEN = " | "


def audit_of(steps: Sequence[Step]) -> dict[str, str]:
    """A row's answers, side by side in each cell. Those of nobody in particular leave no trace."""
    if not any(step.who for step in steps):
        return {}
    values = {
        WHO: [it.who for it in steps],
        WHEN: [it.when for it in steps],
        ANSWERS: [str(it.label) for it in steps] * (len(steps) > 1),
        NOTE: [it.note for it in steps] * any(it.note for it in steps),
    }
    return {
        name: _BETWEEN.join(it.replace("|", "¦") if len(each) > 1 else it for it in each).strip()
        for name, each in values.items()
        if each
    }


def steps_in(cells: Mapping[str, str], row: int, label: str | None) -> list[Step]:
    """The answers that `audit_of` wrote, for a file that has lost its notes."""
    if not cells.get(ANSWERS):
        who, when, note = (cells.get(name, "") for name in (WHO, WHEN, NOTE))
        return [Step(row, label, None, "", who, when, note, bool(who))] * (label is not None)
    answers, names, times, notes = (
        [it.strip().replace("¦", "|") for it in cells.get(name, "").split("|")]
        for name in (ANSWERS, WHO, WHEN, NOTE)
    )
    more = ([*each, *[""] * len(answers)] for each in (names, times, notes))
    return [
        Step(row, answer, None, "", who, when, note, k < 2 or label is None)
        for k, (answer, who, when, note) in enumerate(zip(answers, *more, strict=False))
    ]


def to_learn_from(sheet: Sheet, labels: Sequence[str]) -> Sheet:
    """Without these columns, and with a work's label on only one of its copies."""
    cells = sheet.cells
    if COPY in cells:
        cells = cells.assign(
            **{name: cells[name].where(cells[COPY] == "", "") for name in labels if name in cells}
        )
    return sheet._replace(cells=cells.drop(columns=list(AUDIT), errors="ignore"))
