"""Finding the data, timing, and writing results."""

import json
import os
import resource
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from experiments.paths import CACHE, RESULTS
from hbprior import EmpiricalBayes
from hbprior.store.replacing import replacing
from hbprior.summaries.summary import shown
from hbprior.text.sentence_encoder import SentenceEncoder, sentence_encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TABLES = ("speeddating", "computers", "landmine", "heart")
PLAIN = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)

# For slow work that several parts share. It is kept until a whole run has finished.
remembered = Memory(CACHE, verbose=0).cache


def peak_gb(of: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(of).ru_maxrss / 1e6


def data_file(name: str) -> Path:
    path = Path(os.environ.get("HBPRIOR_DATA", "data"), name)
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing. Set HBPRIOR_DATA to the data folder.")
    return path


def table(name: str) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    rows = pd.read_csv(data_file(f"tables/{name}.csv"))
    return rows.drop(columns=["task", "label"]), rows["label"], rows["task"]


def is_foliated(minefields: Iterable[int]) -> np.ndarray:
    """Landmine's first 15 tasks are reported as foliated, and the rest as desert."""
    return np.array(list(minefields)) <= 15


def corpus(name: str) -> pd.DataFrame:
    try:
        return pd.read_parquet(data_file(f"text/{name}.parquet"))
    except FileNotFoundError:
        if name != "newsgroups":
            raise
    from sklearn.datasets import fetch_20newsgroups

    posts = fetch_20newsgroups(subset="all", remove=("headers",))
    return pd.DataFrame({"label": np.array(posts.target_names)[posts.target], "text": posts.data})


def paired(documents: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Pair classes at random into a `task` column, within each domain if there are domains."""
    rng, task_of = np.random.default_rng(seed), {}
    for _, labels in documents["label"].groupby(documents.get("domain", lambda _: 0)):
        order = rng.permutation(sorted(labels.unique()))
        for pair in order[: len(order) // 2 * 2].reshape(-1, 2):
            task_of |= dict.fromkeys(pair, " vs ".join(sorted(pair)))
    return documents.assign(task=documents["label"].map(task_of)).dropna(subset="task")


def logistic_regression(strength: float, **options: object) -> LogisticRegression:
    """scikit-learn's, with prior variance `strength`."""
    return LogisticRegression(C=strength, max_iter=1000, **options)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def publish(name: str, result: pd.DataFrame | Figure) -> None:
    if isinstance(result, Figure):
        result.savefig(RESULTS / f"{name}.png", dpi=90)
        return
    result.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.4g")
    print(f"\n{name}\n{result.map(shown).to_string(index=False)}", flush=True)


@cache
def minilm() -> SentenceEncoder:
    """The sentence encoder, with every document that an earlier run encoded."""
    encoder, store = sentence_encoder(MINILM), CACHE / "minilm.npz"
    if store.exists():
        with np.load(store) as saved:
            encoder.remembered.update(
                zip(json.loads(saved["texts"].tobytes()), saved["vectors"], strict=True)
            )
    return encoder


def sentence_vectors(documents: pd.Series) -> np.ndarray:
    """MiniLM's vectors, kept on disk since they take longer than any experiment."""
    encoder = minilm()
    known = len(encoder.remembered)
    vectors = encoder.encode(list(documents))
    if len(encoder.remembered) > known:
        CACHE.mkdir(exist_ok=True)
        texts = np.frombuffer(json.dumps(list(encoder.remembered)).encode(), np.uint8)
        with replacing(CACHE / "minilm.npz") as scratch:
            np.savez(scratch, texts=texts, vectors=list(encoder.remembered.values()))
    return vectors


def topics(name: str) -> pd.DataFrame:
    """A corpus with at most 400 documents of each class."""
    documents = corpus(name).sample(frac=1, random_state=0)
    return documents.groupby([key for key in ("task", "label") if key in documents]).head(400)
