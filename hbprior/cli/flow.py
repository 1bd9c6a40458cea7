"""A session's counts, from the records that came in to those left unread."""

from collections import Counter

import pandas as pd

from hbprior.cli.session import Session
from hbprior.estimators.agreement import agreement
from hbprior.estimators.labelling import RECALL
from hbprior.report.screening import Flow, Stopping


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
