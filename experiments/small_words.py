"""Pairs of assistant's intents that differ by a small word, with ten labels a class."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from experiments.common import corpus, logistic_regression, paired, publish
from hbprior import Prior, PriorClassifier, generic_prior, learn_prior
from hbprior.data.tasks import draw_labels
from hbprior.inference.runtime import one_off

PAIRS = (
    ("wemo_on", "wemo_off"),
    ("hue_lighton", "hue_lightoff"),
    ("hue_lighton", "hue_lightup"),
    ("hue_lightup", "hue_lightdim"),
    ("volume_up", "volume_down"),
    ("affirm", "negate"),
)
SPLITS, DRAWS, LABELS = 12, 4, 20


def _accuracies(pair: tuple[str, str], priors: dict[str, Prior]) -> Iterator[dict]:
    """Half of the pair's documents are the pool, and the others are the test."""
    rows = corpus("assistant").query("intent in @pair")
    texts, is_first = rows["text"].to_numpy(object), (rows["intent"] == pair[0]).to_numpy(int)
    for split in range(SPLITS):
        pool, test, y, truth = train_test_split(
            texts, is_first, test_size=0.5, stratify=is_first, random_state=split
        )
        models = {name: PriorClassifier(prior.adapt(pool)) for name, prior in priors.items()}
        models["word counts"] = make_pipeline(CountVectorizer(), logistic_regression(1))
        for rng in np.random.default_rng(split).spawn(DRAWS):
            drawn = draw_labels(y, LABELS, rng, 0.5)
            yield {"pair": " / ".join(pair)} | {
                name: model.fit(pool[drawn], y[drawn]).score(test, truth)
                for name, model in models.items()
            }


def small_words() -> None:
    old = paired(corpus("banking77"))
    blocks = learn_prior(old["text"], old["label"], task=old["task"])
    priors = {"generic": generic_prior(), "Blocks, from banking77": blocks}
    with one_off(), warnings.catch_warnings(action="ignore"):
        runs = pd.DataFrame([line for pair in PAIRS for line in _accuracies(pair, priors)])
    publish("small-words", runs.groupby("pair", sort=False).mean().reset_index())
