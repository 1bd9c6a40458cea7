"""The generic prior with MiniLM, when every document starts with the same 300 words."""

from dataclasses import replace

import numpy as np
import pandas as pd

from experiments.common import MINILM, corpus, publish
from experiments.label_kinds import ANY, Task, some_classes, task
from hbprior import PriorClassifier, generic_prior
from hbprior.latent.prior import Prior

DOCUMENTS, LABELS, DRAWS, WORDS = 300, 30, 8, 300
_MOST_CHARACTERS = 4000


def _tasks() -> list[Task]:
    found = []
    for name, n_classes, seed in (("dmoz", 5, 2), ("newsgroups", 4, 0)):
        rows = some_classes(corpus(name), n_classes, seed)
        rows = rows[rows["text"].str.len() <= _MOST_CHARACTERS].sample(DOCUMENTS, random_state=0)
        found.append(task(name, name, ANY, rows))
    return found


def _start_only(prior: Prior) -> Prior:
    reader = prior.layout.reader
    reader = replace(reader, encoders=replace(reader.encoders, whole_documents=False))
    return replace(prior, layout=replace(prior.layout, reader=reader))


def _accuracy(prior: Prior, each: Task, X: pd.Series) -> float:
    model = PriorClassifier(prior.adapt(X[each.pool]), classes=range(len(each.classes)))
    rng = np.random.default_rng(0)
    draws = (rng.choice(each.pool, LABELS, replace=False) for _ in range(DRAWS))
    fits = (model.fit(X[rows], each.y[rows]) for rows in draws)
    return np.mean([it.score(X[each.test], each.y[each.test]) for it in fits])


def boilerplate() -> None:
    shared = " ".join(" ".join(corpus("background")["text"][:50]).split()[:WORDS])
    priors = {"whole": generic_prior(MINILM), "start only": _start_only(generic_prior(MINILM))}
    lines = [
        {
            "task": each.name,
            "reads": reads,
            "accuracy": _accuracy(prior, each, each.text),
            "after boilerplate": _accuracy(prior, each, shared + "\n\n" + each.text),
        }
        for each in _tasks()
        for reads, prior in priors.items()
    ]
    publish("long-documents", pd.DataFrame(lines))
