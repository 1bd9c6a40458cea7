import pandas as pd

import hbprior
from hbprior.summaries.summary import Summary


def test_a_wide_table_goes_on_below_and_loses_no_cell():
    names = [f"{'a long name ' * 6}{ending}" for ending in ("one", "two")]
    table = pd.DataFrame({"feature": names} | {f"column {k}": [k, 100 + k] for k in range(20)})
    text = repr(Summary("word " * 50, {"classes": names * 3}, {"wide": table}))
    assert max(map(len, text.splitlines())) <= 100
    for ending, first in (("one", 0), ("two", 100)):
        lines = [it.split(ending)[1] for it in text.split("Wide")[1].splitlines() if ending in it]
        assert [*map(int, "".join(lines).split())] == [*range(first, first + 20)]


def test_an_evaluation_prints_its_verdict_and_loss_and_keeps_the_rest():
    rows = hbprior.simulate_meetings(researchers=6, military=0, invitations=40)
    X, design = rows[["calendar_conflict", "own_project"]], {"sizes": [2], "folds": 2}
    result = hbprior.evaluate(X, rows["label"], task=rows["task"], method="ensemble", **design)
    text = str(result)
    assert " ".join(text.split()).startswith(result.verdict)
    assert "Log loss" in text and "p vs" not in text and "AUC" not in text
    assert "p vs alone" in result.summary().tables["auc"]
