"""The report of a run. For a screening, it has what PRISMA 2020 asks of that stage."""

import os
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hbprior.labelling.agreement import agreement
from hbprior.labelling.classes import excluding
from hbprior.labelling.loop import RECALL
from hbprior.labelling.session import Session
from hbprior.messages import counted
from hbprior.report.html import Section, write_page
from hbprior.report.style import BLUE, GREY, canvas

_INCLUDING = "include", "included", "relevant"
_MOST_APART = 3  # classes that get a line of their own in the flow diagram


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

    is_screening: bool
    sources: pd.DataFrame
    labels: dict[str, int]
    conflicts: int
    unread: int
    awaiting: int
    stopping: Stopping | None
    people: dict[str, int]
    agreement: str | None

    @property
    def noun(self) -> str:
        return "record" if self.is_screening else "row"

    @property
    def screened(self) -> int:
        return sum(self.labels.values()) + self.conflicts

    def stages(self) -> dict[str, int]:
        records, duplicates = map(int, self.sources[["records", "duplicates"]].sum())
        names = ["Rows in the input", "Exact repeats", "Left unread", "Rows read"]
        if self.is_screening:
            names = ["Records identified", "Duplicates removed", "Left unread", "Records screened"]
        counts = records, duplicates, self.unread, self.screened
        return dict(zip(names, counts, strict=True)) | self.outcomes()

    def outcomes(self) -> dict[str, int]:
        usual = [name for name in self.labels if name.casefold() in (*_INCLUDING, "yes")]
        target = self.stopping.target if self.stopping else next(iter(usual), None)
        conflicts = {"In conflict": self.conflicts} if self.conflicts else {}
        if target is None or not self.is_screening:
            return conflicts | {"Labelled": sum(self.labels.values())}
        excluded = {name: self.labels[name] for name in excluding(self.labels, target)}
        apart = {
            f"Marked {name}": count
            for name, count in self.labels.items()
            if count and name not in (target, *excluded)
        }
        return {
            "Excluded": sum(excluded.values()),
            **(apart if len(apart) <= _MOST_APART else {"Marked otherwise": sum(apart.values())}),
            **conflicts,
            "Sought for retrieval": self.labels[target],
        }


def flow_of(session: Session) -> Flow:
    loop = session.loop
    counts, stopping = loop.counts(), None
    if loop.find is not None:
        test, (is_found, unordered) = loop.progress(), loop.is_found()
        assert test.p_value is not None
        stopping = Stopping(loop.find, RECALL, test.stop, test.p_value, is_found, unordered)
    people = Counter(step.who for steps in loop.steps.values() for step in steps if step.who)
    by_class, agreed = {name: counts[name] for name in loop.classes}, agreement(loop.decisions)
    return Flow(
        is_screening=session.references is not None or str(loop.find).casefold() in _INCLUDING,
        sources=_by_source(session),
        labels=Counter(loop.labels.values()) if loop.tags else by_class,
        conflicts=len(loop.conflicts()),
        unread=int(loop.is_unread.sum()),
        awaiting=len(loop.awaiting()),
        stopping=stopping,
        people=dict(people),
        agreement=str(agreed) if agreed else None,
    )


def _by_source(session: Session) -> pd.DataFrame:
    """A work counts in the earliest search that found it, and there by the copy that was shown.

    Labelled rows that have left the input count as a source of their own.
    """
    loop = session.loop
    rows = range(len(loop.is_unread))
    sources = session.sources.reindex(rows, fill_value=f"only in {session.file.path.name}")
    stands_for = session.repeats | loop.copies
    table = pd.DataFrame({"source": sources, "work": [stands_for.get(row, row) for row in rows]})
    table["update"] = sources.map(loop.decisions.sources).fillna(-1)
    table["is_copy"] = table["work"] != table.index
    is_duplicate = table.sort_values(["update", "is_copy"])["work"].duplicated()
    table = table[["source"]].assign(records=1, duplicates=is_duplicate)
    return table.groupby("source", sort=False, as_index=False).sum()


def write_report(flow: Flow, path: str | os.PathLike[str]) -> None:
    stages, noun = flow.stages(), flow.noun
    records, duplicates, *_ = stages.values()
    outcomes = ", ".join(
        f"{count:,} {name[0].lower()}{name[1:]}"
        for name, count in reversed(flow.outcomes().items())
    )
    verb = "screened" if flow.is_screening else "read"
    verdict = [
        f"{counted(flow.screened, noun)} {verb}: {outcomes}.",
        f"Of {counted(records, noun)} in all, {duplicates:,} were set aside as duplicates and "
        f"{flow.unread:,} left unread.",
        f"Written on {datetime.now(UTC):%Y-%m-%d, at %H:%M} UTC.",
    ]
    tables = {
        f"{noun.title()}s at each stage": _table(stages, "stage", f"{noun}s"),
        f"{noun.title()}s by source": flow.sources.rename(columns={"records": f"{noun}s"}),
        f"{noun.title()}s by label": _table(flow.labels, "label", f"{noun}s"),
    }
    text = f"The unread {noun}s are those that had not come up, and any that were skipped."
    if flow.is_screening:
        text = f"A work counts once, in the earliest search that found it. {text}"
        figure = {"The flow diagram. The table beside it has the same counts.": _diagram(stages)}
        sections = [Section("Flow of records", text, figure, tables), _stopping(flow)]
    else:
        sections = [
            Section("Counts", text, tables=tables),
            *[_stopping(flow)] * bool(flow.stopping),
        ]
    if flow.people:
        sections.append(_people(flow))
    title = "Screening report" if flow.is_screening else "Labelling report"
    write_page(path, title, verdict, sections)


def _people(flow: Flow) -> Section:
    text = f"No {flow.noun} was answered by two people."
    if flow.agreement:
        text = f"Of the {flow.noun}s that two people answered independently, they {flow.agreement}."
    if flow.awaiting:
        text += f" A second answer is still due on {counted(flow.awaiting, flow.noun)}."
    people = {"Answers by person": _table(flow.people, "person", "answers")}
    return Section("Who screened" if flow.is_screening else "Who labelled", text, tables=people)


def _table(counts: dict[str, int], *names: str) -> pd.DataFrame:
    return pd.DataFrame([*counts.items()], columns=names)


def _stopping(flow: Flow) -> Section:
    if (rule := flow.stopping) is None:
        return Section("Stopping rule", "None was used, since no class was sought (--find).")
    result = "Every record was read, so none was missed."
    if flow.unread:
        result = f"The rule was {'met' if rule.stop else 'not met'} (p = {rule.p_value:.2g})."
    text = (
        "Records were shown in the order of a model that was refitted as decisions came. The rule "
        "is the hypergeometric test of Callaghan and Müller-Hansen (2020): stop once it rules out "
        f"that fewer than {rule.recall:.0%} of the relevant records have been found. As it is "
        "repeated after every record, its level is 0.05 / (1 + m), where m is the fewest unfound "
        f"records that would miss that recall. {result}"
    )
    if rule.unordered:
        text += f" {counted(rule.unordered, 'earlier decision')} only added to what was found."
    return Section("Stopping rule", text, {"Records found against records read": _curve(rule)})


def _curve(stopping: Stopping) -> Figure:
    figure, ax = canvas(None)
    ax.step(
        range(len(stopping.is_found) + 1),
        np.r_[0, stopping.is_found.cumsum()],
        color=BLUE,
        where="post",
    )
    ax.set(xlabel="records read", ylabel="records found", xlim=0, ylim=0)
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
        height = max(0.6, 0.2 * (text.count("\n") + 1))
        ax.add_patch(Rectangle((x - 0.43, y - height / 2), 0.86, height, fc="#f0f7fb", ec=BLUE))
        ax.text(x, y, text, ha="center", va="center", linespacing=1.5, parse_math=False)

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
