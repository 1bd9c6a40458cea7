"""How long the default takes to learn and fit in a new process, beside an earlier release.

HBPRIOR_EARLIER names a folder with that release's source, such as a worktree of 3c24894.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
from scipy import stats

from experiments.common import publish, run
from experiments.further_groups import GROUPS
from experiments.many_tasks import OUTCOMES

# It uses only what both releases have.
_FIT = """
import json, sys, time, warnings
import numpy as np, hbprior
from experiments import many_tasks
from experiments.common import table
from experiments.grouped_peers import loss_of

warnings.simplefilter("ignore")
name, outcome = sys.argv[1:]
if name in many_tasks.OUTCOMES:
    X, y, task, known = many_tasks.halves(name)
else:
    X, y, task = table(name)
    known, y = np.random.default_rng(0).random(len(y)) < 0.5, y.to_numpy()
    y = np.unique(y, return_inverse=True)[1] if outcome == "classes" else y
X, is_class = X.assign(task=task), outcome == "classes"
model = hbprior.MultiTaskClassifier() if is_class else hbprior.MultiTaskRegressor(outcome=outcome)
started = time.perf_counter()
model.fit(X[known], y[known])
taken = time.perf_counter() - started
expected = (model.predict_proba if is_class else model.predict)(X[~known])
print(json.dumps({"seconds": taken, "loss": loss_of(outcome, expected, y[~known])}))
"""
_HERE = str(Path(__file__).parents[1])


def _fit(source: str, name: str, outcome: str) -> dict:
    uncached = {key: it for key, it in os.environ.items() if not key.startswith("JAX_")}
    line, settings = [sys.executable, "-c", _FIT, name, outcome], uncached | {"PYTHONPATH": source}
    return json.loads(subprocess.check_output(line, cwd=source, env=settings))


def against_earlier() -> None:
    lines = []
    for name, outcome in (OUTCOMES | dict.fromkeys(GROUPS, "number")).items():
        now, then = (_fit(it, name, outcome) for it in (_HERE, os.environ["HBPRIOR_EARLIER"]))
        ratios = then["seconds"] / now["seconds"], now["loss"] / then["loss"]
        lines.append((name, now["seconds"], then["seconds"], *ratios))
    found = pd.DataFrame(
        lines, columns=["table", "seconds", "earlier", "times as fast", "loss ratio"]
    )
    means = found.iloc[:, 3:].agg(stats.gmean).to_frame().T.assign(table="geometric mean")
    publish("speed-learning", pd.concat([found, means]))


def many_classes() -> None:
    classes, number = (_fit(_HERE, "ratings", it)["seconds"] for it in ("classes", "number"))
    found = {"as five classes": classes, "as a number": number, "ratio": classes / number}
    publish("speed-many-classes", pd.DataFrame([found]))


if __name__ == "__main__":
    run(__doc__, against_earlier, many_classes)
