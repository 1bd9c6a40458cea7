"""The `Blocks` method."""

import os
from dataclasses import dataclass

import numpy as np

from hbprior.data.tasks import Tasks, draw_labels
from hbprior.estimators.prior import Origin, Prior
from hbprior.messages import InputError
from hbprior.methods.blocks.encoding import PoolEncoding
from hbprior.methods.blocks.episodes import MOST_DOCUMENTS, Episode, rehearse
from hbprior.methods.blocks.pooled import PooledModel
from hbprior.methods.blocks.prior import BlockPrior
from hbprior.methods.blocks.tuning import tune, untuned
from hbprior.methods.blocks.views import Encoders
from hbprior.methods.method import Method, map_tasks, sample_tasks
from hbprior.solve.runtime import few_blas_threads
from hbprior.terms.inputs import is_text, take

_MOST_TASKS = 32
_FEWEST_REHEARSALS = 12
_MOST_POOLED = 30_000
_POOLED_FOLDS = 3


@dataclass(frozen=True, kw_only=True)
class Blocks(Method):
    """Learn how far to trust words, vectors and a new task's unlabelled text. The text default.

    Args:
        encoder: A sentence encoder to add to the static word vectors: its Hugging Face name, or a
            folder with tokenizer.json and model.onnx.
    """

    name = "blocks"
    encoder: str | os.PathLike[str] | None = None

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        if not is_text(tasks.X):
            raise InputError(
                "The method 'blocks' is for text, and these tasks are a table. Name the column of "
                "documents (--text), or use 'empirical-bayes'."
            )
        encoders = Encoders.named(None if self.encoder is None else os.fspath(self.encoder))
        chosen = sample_tasks(tasks, _MOST_TASKS, rng)
        pooled, without = (
            _pooled_models(tasks, encoders, rng) if tasks.schema.shared else (None, [None])
        )

        def episodes_of(task: int, rng: np.random.Generator) -> list[Episode]:
            X, y = tasks.task(task)
            kept = draw_labels(y, min(len(y), MOST_DOCUMENTS), rng)
            given = (
                encoders,
                encoders.read(take(X, kept), tasks.schema.shared),
                y[kept],
                without[task % len(without)],
            )
            with few_blas_threads():
                repeats = range(-(-_FEWEST_REHEARSALS // len(chosen)))
                return [episode for _ in repeats for episode in rehearse(*given, rng)]

        parts = map_tasks(episodes_of, chosen, rng, n_jobs, "Rehearsing on the old tasks")
        episodes = [episode for part in parts for episode in part]
        encoding = PoolEncoding.of(encoders, [], pooled)
        with few_blas_threads():
            found = tune(episodes, untuned(encoding.block_names, tasks.schema.shared))
        contexts = np.array([episode.context for episode in episodes])
        return BlockPrior(
            encoding,
            tasks.schema,
            Origin.of(self.name, tasks),
            np.asarray(found.log_psi),
            np.asarray(found.log_calibration),
            float(found.trust),
            np.array([contexts.min(axis=0), contexts.max(axis=0)]),
        )


def _pooled_models(
    tasks: Tasks, encoders: Encoders, rng: np.random.Generator
) -> tuple[PooledModel, list[PooledModel]]:
    """The model of all tasks, and for each fold of tasks the model of the others."""
    kept = np.sort(rng.permutation(len(tasks.y))[:_MOST_POOLED])
    documents, y = encoders.read(take(tasks.X, kept), with_phrases=True), tasks.y[kept]
    n_folds = min(_POOLED_FOLDS, len(tasks))
    others = (np.flatnonzero(tasks.index[kept] % n_folds != fold) for fold in range(n_folds))
    return PooledModel.of(documents, y), [
        PooledModel.of(documents.take(rows), y[rows]) for rows in others
    ]
