"""The generic prior against SetFit, with the same encoder and the same labels.

Set SETFIT_PYTHON to the interpreter of an environment that has SetFit.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory

from experiments.any_label import STRENGTHS, gates_without
from experiments.common import CACHE, MINILM, logistic_regression, publish, run
from experiments.gate import OFFLINE, with_gate
from experiments.label_kinds import Task, all_tasks
from hbprior import PriorClassifier, generic_prior
from hbprior.text.sentence_encoder import sentence_encoder

TASKS = "questions", "assistant", "tweets, emotion", "banking77, ten"
DRAWS = 2


@Memory(CACHE, verbose=0).cache
def _trained(texts: list[str], labels: list[int], test: list[str]) -> dict[str, np.ndarray]:
    script = Path(__file__).with_name("setfit_training.py")
    with tempfile.TemporaryDirectory() as folder:
        request, answer = Path(folder, "request.json"), Path(folder, "answer.npz")
        request.write_text(
            json.dumps({"encoder": MINILM, "texts": texts, "labels": labels, "test": test})
        )
        python = os.environ["SETFIT_PYTHON"]
        subprocess.run([python, "-I", script, request, answer], cwd=folder, check=True)
        with np.load(answer) as found:
            return dict(found)


def _scores(each: Task, p: np.ndarray) -> dict[str, float]:
    y = each.y[each.test]
    return {
        "accuracy": np.mean(p.argmax(axis=1) == y),
        "log_loss": -np.log(p[np.arange(len(y)), y]).mean(),
    }


def _setfit(each: Task, rows: np.ndarray) -> Iterator[dict]:
    """A class with no label keeps its share of the base rate, so that the loss is finite."""
    y = each.y[rows]
    found = _trained([*each.text[rows]], y.tolist(), [*each.text[each.test]])
    labelled, test = np.split(found["vectors"], [len(rows)])
    heads = {("SetFit", 0): found["p"]} | {
        ("SetFit, best head", it): logistic_regression(it).fit(labelled, y).predict_proba(test)
        for it in STRENGTHS
    }
    counts = np.bincount(y, minlength=len(each.classes))
    base = (counts + 1) / (counts + 1).sum()
    for (model, setting), among_seen in heads.items():
        p = np.tile(base, (len(test), 1))
        p[:, counts > 0] = among_seen * base[counts > 0].sum()
        line = {"model": model, "setting": setting, "cpu_seconds": float(found["seconds"])}
        yield line | _scores(each, p)


def _ours(each: Task, rows: np.ndarray) -> dict:
    """The shipped gate has seen this corpus, so another stands in. All encoding is timed."""
    prior = with_gate(generic_prior(MINILM), gates_without((OFFLINE,))[each.corpus])
    sentence_encoder(MINILM, True).remembered.clear()
    started = time.process_time()
    model = PriorClassifier(prior.adapt(each.text[each.pool]), classes=range(len(each.classes)))
    p = model.fit(each.text[rows], each.y[rows]).predict_proba(each.text[each.test])
    line = {"model": "hbprior", "setting": 0, "cpu_seconds": time.process_time() - started}
    return line | _scores(each, p)


def _compare(name: str, sizes: tuple[int, ...], n_draws: int) -> None:
    lines = []
    for each, size in product((it for it in all_tasks() if it.name in TASKS), sizes):
        for rows in [it for it in each.draws(DRAWS, seed=1) if len(it) == size][:n_draws]:
            cell = {"task": each.name, "labels": size}
            lines += [cell | it for it in (_ours(each, rows), *_setfit(each, rows))]
    means = pd.DataFrame(lines).groupby(["task", "labels", "model", "setting"]).mean()
    best = {"accuracy": "max", "log_loss": "min", "cpu_seconds": "mean"}
    publish(name, means.groupby(["task", "labels", "model"]).agg(best).reset_index())


def one_draw() -> None:
    _compare("setfit-one-draw", (30,), 1)


def full() -> None:
    """SetFit trains on pairs, so 100 labels take about eleven times as long as 30."""
    _compare("setfit", (30, 100), DRAWS)


if __name__ == "__main__":
    run(__doc__, one_draw, full)
