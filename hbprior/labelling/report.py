"""The page of a screening: what PRISMA asks of the records, from identification to inclusion."""

import os
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hbprior.labelling.agreement import agreement
from hbprior.labelling.loop import RECALL
from hbprior.labelling.session import Session
from hbprior.messages import counted
from hbprior.report.html import Section, write_page
from hbprior.report.style import BLUE, GREY, canvas

_USUAL_NAMES = "include", "included", "relevant", "yes"


class Stopping(NamedTuple):
    """`is_found` has each label in order, of which the first `unordered` are no draws."""

    target: str
    recall: float
    stop: bool
    p_value: float
    is_found: np.ndarray
    unordered: int


class Flow(NamedTuple):
    """`sources` has each one's `records` and `duplicates`, and `labels` counts works by class."""

    sources: pd.DataFrame
    labels: dict[str, int]
    conflicts: int
    unread: int
    stopping: Stopping | None
    people: dict[str, int]
    agreement: str | None

    @property
    def screened(self) -> int:
        return sum(self.labels.values()) + self.conflicts

    def stages(self) -> dict[str, int]:
        records, duplicates = map(int, self.sources[["records", "duplicates"]].sum())
        return {
            "Records identified": records,
            "Duplicates removed": duplicates,
            "Left unread": self.unread,
            "Records screened": self.screened,
        } | self.outcomes()

    def outcomes(self) -> dict[str, int]:
        usual = [name for name in self.labels if name.casefold() in _USUAL_NAMES]
        target = self.stopping.target if self.stopping else next(iter(usual), None)
        conflicts = {"In conflict": self.conflicts} if self.conflicts else {}
        if target is None:
            return conflicts | {"Labelled": sum(self.labels.values())}
        included = self.labels[target]
        return {"Excluded": sum(self.labels.values()) - included, **conflicts, "Included": included}


def flow_of(session: Session) -> Flow:
    """Labelled rows that have left the input count as a source of their own."""
    loop = session.loop
    rows = range(len(loop.is_unread))
    sources = session.sources.reindex(rows, fill_value=f"only in {session.file.path.name}")
    is_work = loop.is_unread | sources.index.isin([*loop.labels, *loop.steps])
    table = pd.DataFrame({"source": sources, "records": 1, "duplicates": ~is_work})
    counts, stopping = loop.counts(), None
    if loop.find is not None:
        found, (is_found, unordered) = loop.progress(), loop.is_found()
        assert found.p_value is not None
        stopping = Stopping(loop.find, RECALL, found.stop, found.p_value, is_found, unordered)
    people = Counter(step.who for steps in loop.steps.values() for step in steps if step.who)
    return Flow(
        table.groupby("source", sort=False, as_index=False).sum(),
        Counter(loop.labels.values()) if loop.tags else {it: counts[it] for it in loop.classes},
        len(loop.conflicts()),
        int(loop.is_unread.sum()),
        stopping,
        dict(people),
        str(agreed) if (agreed := agreement(loop.decisions)) else None,
    )


def write_report(flow: Flow, path: str | os.PathLike[str]) -> None:
    stages = flow.stages()
    outcomes = ", ".join(f"{n:,} {name.lower()}" for name, n in reversed(flow.outcomes().items()))
    verdict = [
        f"{counted(flow.screened, 'record')} screened: {outcomes}.",
        f"{stages['Records identified']:,} were identified, {stages['Duplicates removed']:,} "
        f"removed as duplicates, and {flow.unread:,} left unread.",
    ]
    tables = {
        "Records at each stage": _table(stages, "stage", "records"),
        "Records by source": flow.sources,
        "Records by decision": _table(flow.labels, "decision", "records"),
    }
    sections = [
        Section(
            "Flow of records",
            "A work counts once, in the source of the copy that was shown. The unread records are "
            "those that the ranking had not reached, and any that were skipped.",
            {"The flow diagram. The table beside it has the same counts.": _diagram(stages)},
            tables,
        ),
        _stopping(flow),
    ]
    if flow.people:
        text = "No record was screened by two people."
        if flow.agreement:
            text = f"Of the records that two people screened independently, they {flow.agreement}."
        people = {"Answers by person": _table(flow.people, "person", "answers")}
        sections.append(Section("Who screened", text, tables=people))
    write_page(path, "Screening report", verdict, sections)


def _table(counts: dict[str, int], *names: str) -> pd.DataFrame:
    return pd.DataFrame([*counts.items()], columns=names)


def _stopping(flow: Flow) -> Section:
    if (it := flow.stopping) is None:
        return Section("Stopping rule", "None was used, since no class was sought (--find).")
    met = f"was met (p = {it.p_value:.2g})" if it.stop else f"was not met (p = {it.p_value:.2g})"
    result = f"The rule {met}." if flow.unread else "Every record was read, so none was missed."
    text = (
        "Records were shown in the order of a model that was refitted as decisions came. The rule "
        "is the hypergeometric test of Callaghan and Müller-Hansen (2020): stop once it rules out "
        f"that fewer than {it.recall:.0%} of the relevant records have been found. As it is "
        "repeated after every record, its level is 0.05 / (1 + m), where m is the fewest unfound "
        f"records that would miss that recall. {result}"
    )
    if it.unordered:
        text += f" {counted(it.unordered, 'earlier decision')} only added to what was found."
    return Section("Stopping rule", text, {"Records found against records read": _curve(it)})


def _curve(stopping: Stopping) -> Figure:
    figure, ax = canvas(None)
    ax.step(
        range(len(stopping.is_found) + 1),
        np.r_[0, stopping.is_found.cumsum()],
        color=BLUE,
        where="post",
    )
    ax.set(xlabel="records read", ylabel="records included", xlim=0, ylim=0)
    ax.locator_params(integer=True)
    return figure


def _diagram(stages: dict[str, int]) -> Figure:
    """Three stages down the left, and on the right what leaves at the first two."""
    lines = [f"{name} (n = {count:,})" for name, count in stages.items()]
    left, right = [lines[0], lines[3], lines[-1]], [lines[1:3], lines[4:-1]]
    figure, ax = canvas(None, 6.6, 3.3)
    ax.set(xlim=(0, 2), ylim=(2.5, -0.5))
    ax.axis("off")

    def box(x: float, y: int, text: str) -> None:
        ax.add_patch(Rectangle((x - 0.43, y - 0.3), 0.86, 0.6, fc="#f0f7fb", ec=BLUE))
        ax.text(x, y, text, ha="center", va="center", linespacing=1.5)

    def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": GREY})

    for y, text in enumerate(left):
        box(0.45, y, text)
    for y, leaving in enumerate(right):
        arrow((0.45, y + 0.3), (0.45, y + 0.7))
        if leaving:
            box(1.55, y, "\n".join(leaving))
            arrow((0.88, y), (1.12, y))
    return figure
