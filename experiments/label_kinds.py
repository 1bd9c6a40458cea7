"""Real text tasks with every kind of label, and random draws of labels from them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.common import corpus, paired
from hbprior.data.tasks import draw_labels

AT_RANDOM, IN_PAIRS = (4, 10, 30, 100), (2, 10, 50)
ANY, PAIR, RARE_PAIR, ACROSS, OTHER = "any label", "topic pair", "rare pair", "across", "other"
_MOST_DOCUMENTS = 2000


class Task(NamedTuple):
    """The first half of the documents is the pool, and the second is the test."""

    corpus: str
    name: str
    kind: str
    text: pd.Series
    y: np.ndarray
    classes: list[str]

    @property
    def pool(self) -> np.ndarray:
        return np.arange(len(self.y) // 2)

    @property
    def test(self) -> np.ndarray:
        return np.arange(len(self.y) // 2, len(self.y))

    @property
    def names(self) -> list[str]:
        """The classes in words, if they have names."""
        names = [re.sub(r"[_/.]", " ", each) for each in self.classes]
        return [] if {*names} & {"0", "True"} else names

    def draws(self, count: int, seed: int | np.random.Generator) -> Iterator[np.ndarray]:
        """At random, so that a class may have no label; for pairs, in the pool's proportions."""
        rng, y = np.random.default_rng(seed), self.y[self.pool]
        for size in {PAIR: IN_PAIRS, RARE_PAIR: IN_PAIRS[1:]}.get(self.kind, AT_RANDOM):
            for _ in range(count):
                in_pairs = self.kind in (PAIR, RARE_PAIR)
                yield draw_labels(y, size, rng) if in_pairs else rng.permutation(len(y))[:size]


def task(source: str, name: str, kind: str, rows: pd.DataFrame, label: object = None) -> Task:
    rows = rows.assign(label=rows["label"] if label is None else label)
    rows = rows.sample(frac=1, random_state=0)[:_MOST_DOCUMENTS]
    y, classes = pd.factorize(rows["label"], sort=True)
    return Task(source, name, kind, rows["text"].reset_index(drop=True), y, [*map(str, classes)])


def some_classes(rows: pd.DataFrame, count: int, seed: int = 0) -> pd.DataFrame:
    classes = rows["label"].drop_duplicates().sort_values().sample(count, random_state=seed)
    return rows[rows["label"].isin(classes)]


def one_of_ten(source: str, seed: int, kind: str = ANY) -> Task:
    rows = some_classes(corpus(source), 10, seed)
    chosen = rows["label"].sample(1, random_state=seed).item()
    return task(source, f"{source}, {chosen} among ten", kind, rows, rows["label"] == chosen)


def parts_of(source: str, *names: str) -> Iterator[Task]:
    for name, rows in corpus(source).groupby("task"):
        if any(str(name).startswith(each) for each in names):
            yield task(source, f"{source}, {name}", ANY, rows)


def topic_pairs(source: str, count: int) -> Iterator[Task]:
    """Each pair as it is, and with one class thinned to a tenth."""
    for name, rows in list(paired(corpus(source)).groupby("task"))[:count]:
        rows = rows.sample(frac=1, random_state=0).groupby("label").head(300)
        yield task(source, f"{source}, {name}", PAIR, rows)
        common, rare = (each for _, each in rows.groupby("label"))
        thinned = pd.concat([common, rare[: len(common) // 9]])
        if len(thinned) >= 120:
            yield task(source, f"{source}, {name}, rare", RARE_PAIR, thinned)


def across_topics() -> Iterator[Task]:
    """Pools with two plain clusters that the label does not follow."""
    reviews = corpus("reviews")
    rows = reviews[reviews["task"].isin(["books", "electronics"])]
    yield task("reviews", "reviews of books and electronics", ACROSS, rows)
    rows = some_classes(corpus("assistant"), 2)
    coins = np.random.default_rng(0).random(len(rows)) < 0.4
    yield task("assistant", "assistant, coin tosses on two topics", ACROSS, rows, coins)


@cache
def all_tasks() -> list[Task]:
    whole = "sms", "questions", "assistant", "chinese"
    return [
        *(task(name, name, ANY, corpus(name)) for name in whole),
        *parts_of("tweets", "emotion", "irony"),
        *(one_of_ten(*each) for each in (("dmoz", 0), ("dmoz", 1), ("assistant", 0))),
        one_of_ten("chinese", 0),
        task("dmoz", "dmoz, five classes", ANY, some_classes(corpus("dmoz"), 5, 2)),
        *parts_of("reviews", "books", "electronics", "MR"),
        *parts_of("screening", "Nagtegaal", "BetaBlockers", "Kitchenham"),
        *across_topics(),
        task("banking77", "banking77, ten", OTHER, some_classes(corpus("banking77"), 10)),
        task("banking77", "banking77, thirty", OTHER, some_classes(corpus("banking77"), 30, 1)),
        task("banking77", "banking77, three", OTHER, some_classes(corpus("banking77"), 3, 2)),
        one_of_ten("banking77", 3, OTHER),
        *topic_pairs("dmoz", 8),
        *topic_pairs("banking77", 6),
        *topic_pairs("assistant", 3),
        *topic_pairs("newsgroups", 5),
    ]
