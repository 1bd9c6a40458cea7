"""Find the few docstrings of one package among those of five others, from one example."""

from collections.abc import Callable

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import hbprior
from hbprior.data.docstrings import docstrings

rows = docstrings("scipy.signal", "email", "asyncio", "nltk.parse", "rich", "logging")
rows = rows[(rows["label"] != "scipy.signal") | (rows.groupby("label").cumcount() < 40)]
pool, is_wanted = rows["text"].to_numpy(), (rows["label"] == "scipy.signal").to_numpy()

model = hbprior.PriorClassifier(hbprior.generic_prior().adapt(pool))
tf_idf = TfidfVectorizer().fit_transform(pool)


def with_prior(read: list[int]) -> list[int]:
    return list(hbprior.suggest(model.fit(pool[read], is_wanted[read]), pool, n=5, goal="find"))


def without_prior(read: list[int]) -> list[int]:
    plain = hbprior.PriorClassifier().fit(tf_idf[read], is_wanted[read])
    return [row for row in plain.decision_function(tf_idf).argsort()[::-1] if row not in read][:5]


def share_wasted(pick: Callable[[list[int]], list[int]]) -> float:
    """Over searches that each start from another example."""
    picked = []
    for example in np.flatnonzero(is_wanted)[::8]:
        read = [example, is_wanted.argmin()]
        for _ in range(6):
            read += pick(read)
        picked += read[2:]
    return 1 - is_wanted[picked].mean()


wasted, alone = share_wasted(with_prior), share_wasted(without_prior)
print(f"Of all the docstrings, {is_wanted.mean():.0%} are wanted.")
print(f"Share of 30 picks wasted: {wasted:.3f} with the prior, {alone:.3f} with no prior")
