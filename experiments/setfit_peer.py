"""The generic prior against SetFit, with the same encoder and the same 30 labels."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir

import numpy as np
import pandas as pd
from datasets import Dataset
from setfit import SetFitModel, Trainer

from experiments.any_label import STRENGTHS
from experiments.common import MINILM, logistic_regression, publish, remembered
from experiments.gate import held_out_gates, with_gate
from experiments.label_kinds import Task, all_tasks
from hbprior import PriorClassifier, generic_prior
from hbprior.text.sentence_encoder import sentence_encoder

TASKS = "questions", "assistant", "tweets, emotion", "banking77, ten"
LABELS = 30  # SetFit trains on pairs, so its time grows with their square


@remembered
def _trained(texts: list[str], labels: list[int], test: list[str]) -> dict[str, np.ndarray]:
    """With its defaults. `vectors` has the tuned encoder's: the labelled first, then the test."""
    model = SetFitModel.from_pretrained(MINILM, device="cpu")
    started = time.process_time()
    with tempfile.TemporaryDirectory() as checkpoints, chdir(checkpoints):
        Trainer(model, train_dataset=Dataset.from_dict({"text": texts, "label": labels})).train()
    vectors = model.encode([*texts, *test])
    p = model.model_head.predict_proba(vectors[len(texts) :])
    return {"seconds": time.process_time() - started, "p": np.asarray(p), "vectors": vectors}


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
    prior = with_gate(generic_prior(MINILM), held_out_gates()[each.corpus])
    sentence_encoder(MINILM, True).remembered.clear()
    started = time.process_time()
    model = PriorClassifier(prior.adapt(each.text[each.pool]), classes=range(len(each.classes)))
    p = model.fit(each.text[rows], each.y[rows]).predict_proba(each.text[each.test])
    line = {"model": "hbprior", "setting": 0, "cpu_seconds": time.process_time() - started}
    return line | _scores(each, p)


def one_draw() -> None:
    lines = []
    for task in (task for task in all_tasks() if task.name in TASKS):
        rows = next(rows for rows in task.draws(2, seed=1) if len(rows) == LABELS)
        lines += [{"task": task.name} | line for line in (_ours(task, rows), *_setfit(task, rows))]
    best = {"accuracy": "max", "log_loss": "min", "cpu_seconds": "mean"}
    publish("setfit", pd.DataFrame(lines).groupby(["task", "model"]).agg(best).reset_index())
