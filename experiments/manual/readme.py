"""The headline figures."""

import pandas as pd
from scipy.stats import gmean

from experiments.manual.cells import ratio, read
from experiments.manual.text import to_the_best_peer


def _line(job: str, peer: str, ratios: pd.Series) -> dict[str, str]:
    """`ratios` has the data sets as its index's first level, and `job` a place for their number."""
    return {
        "Job": job.format(ratios.index.get_level_values(0).nunique()),
        "Strongest peer": peer,
        "Median": ratio(ratios.median()),
        "Mean": ratio(gmean(ratios)),
        "Worst": ratio(ratios.max()),
    }


def headline() -> pd.DataFrame:
    # A file's last lines are means, which have no loss of their own.
    new_tasks = read("grouped").dropna(subset="loss").set_index("table")
    many_tasks = read("many-tasks").dropna(subset="hbprior").set_index("table")
    panels = pd.concat(map(read, ["series", "series-others"]))
    panels = panels.dropna(subset="covered").set_index("panel")
    reviews = read("finding").set_index("review")
    lines = [
        _line(
            "A new task with 0–8 labels, on {} tables",
            "a linear model or boosted trees, with the task's intercept",
            new_tasks["ratio"],
        ),
        _line(
            "Many tasks, half labelled, on {} tables", "LightGBM or GPBoost", many_tasks["ratio"]
        ),
        _line(
            "Forecasts of known series, on {} panels",
            "ETS, Theta or Chronos-2",
            panels["known: ratio"],
        ),
        _line(
            "Text with 4–100 labels and no download, on {} tasks",
            "the base rate, TF-IDF or MiniLM",
            to_the_best_peer(),
        ),
        _line("Relevant records left unfound, in {} reviews", "ASReview", reviews["ratio"]),
    ]
    return pd.DataFrame(lines)
