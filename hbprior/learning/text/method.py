"""The `Blocks` method."""

import os
from dataclasses import dataclass, replace

import numpy as np

from hbprior.data.tasks import Tasks, draw_labels
from hbprior.features.kinds import TEXT
from hbprior.inference.runtime import few_blas_threads
from hbprior.latent.layout import Layout
from hbprior.latent.prior import Prior
from hbprior.latent.rows import take
from hbprior.learning.method import Method, map_tasks, origin_of, sample_tasks
from hbprior.learning.text.belief import BlockVariances, block_layout
from hbprior.learning.text.episodes import MOST_DOCUMENTS, Episode, rehearse
from hbprior.learning.text.pooled import fit_pooled
from hbprior.learning.text.tuning import tune
from hbprior.text.reader import Encoders, Text

_MOST_TASKS = 32
_FEWEST_REHEARSALS = 12
_MOST_POOLED = 30_000
_POOLED_FOLDS = 3


@dataclass(frozen=True, kw_only=True)
class Blocks(Method):
    """The default method for text: learn what words, vectors and unlabelled documents are worth.

    A new task's weights are N(0, Σₖ ψₖ Bₖ). The blocks Bₖ are its words, its documents' vectors,
    and the principal components and neighbour graph of its unlabelled documents. The old tasks each
    rehearse being new, and ψ minimises their held-out log loss. If they share their labels, one
    model of all their documents also gives the mean.

    Args:
        encoder: A sentence encoder to add to the static word vectors: its Hugging Face name, or a
            folder with tokenizer.json and model.onnx.

    Examples:
        >>> import hbprior
        >>> old = ["moon rocket", "oven flour", "guitar song", "judge court"] * 6
        >>> topic, task = ["space", "food", "music", "law"] * 6, [1, 1, 2, 2] * 6
        >>> prior = hbprior.learn_prior(old, topic, task=task, method=hbprior.Blocks())
        >>> new = ["a dog", "a car", "the puppy", "the truck"]
        >>> model = hbprior.PriorClassifier(prior.adapt(new)).fit(new[:2], ["pet", "vehicle"])
        >>> model.predict(new[2:]).tolist()
        ['pet', 'vehicle']
    """

    name = "blocks"
    reads = (TEXT,)
    encoder: str | os.PathLike[str] | None = None

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        encoders = Encoders.named(None if self.encoder is None else os.fspath(self.encoder))
        chosen = sample_tasks(tasks, _MOST_TASKS, rng)
        layout, *rehearsed = (
            _pooled_layouts(tasks, encoders, rng)
            if tasks.schema.shared
            else [block_layout(encoders)] * 2
        )

        def episodes_of(task: int, rng: np.random.Generator) -> list[Episode]:
            X, y = tasks.task(task)
            kept = draw_labels(y, min(len(y), MOST_DOCUMENTS), rng)
            given = rehearsed[task % len(rehearsed)], layout.reader.read(take(X, kept)), y[kept]
            with few_blas_threads():
                repeats = range(-(-_FEWEST_REHEARSALS // len(chosen)))
                return [episode for _ in repeats for episode in rehearse(*given, rng)]

        parts = map_tasks(episodes_of, chosen, rng, n_jobs, "Rehearsing on the old tasks")
        episodes = [episode for part in parts for episode in part]
        with few_blas_threads():
            tuned = tune(episodes, layout, tasks.schema.shared)
        contexts = np.array([episode.context for episode in episodes])
        seen = np.array([contexts.min(axis=0), contexts.max(axis=0)])
        belief = replace(BlockVariances.single(*tuned, seen), counts_copies_once=True)
        return Prior(layout, tasks.family, belief, tasks.schema, origin_of(self.name, tasks))


def _pooled_layouts(tasks: Tasks, encoders: Encoders, rng: np.random.Generator) -> list[Layout]:
    """With the model of all tasks; then, for each fold of tasks, with the model of the others."""
    kept = np.sort(rng.permutation(len(tasks.y))[:_MOST_POOLED])
    documents = Text(encoders=encoders, with_phrases=True).read(take(tasks.X, kept))
    y, n_folds = tasks.y[kept], min(_POOLED_FOLDS, len(tasks))
    others = (np.flatnonzero(tasks.index[kept] % n_folds != fold) for fold in range(n_folds))
    models = (
        fit_pooled(documents, y),
        *(fit_pooled(documents.take(rows), y[rows]) for rows in others),
    )
    return [block_layout(encoders, pooled) for pooled in models]
