"""Learn the generic prior's first hypothesis, and write it into the package."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import hbprior
from experiments.common import corpus

CLUSTERS = Path(hbprior.__file__).parent / "learning" / "generic" / "clusters.json"


def learn() -> None:
    # Long posts and short questions, with as many classes of each. A corpus is paired in itself.
    corpora = []
    for name in ("newsgroups", "banking77"):
        rows = corpus(name)
        classes = rows["label"].drop_duplicates().sort_values().sample(20, random_state=0)
        corpora.append(rows[rows["label"].isin(classes)].assign(corpus=name))
    rows = pd.concat(corpora)
    prior = hbprior.learn_prior(rows["text"], rows["label"], task=rows["corpus"], labels="own")

    # These attributes are not public API. They are what learning/generic/prior.py reads back.
    log_psi = np.c_[np.log(prior.belief.psi[0]), prior.belief.slopes[0]]
    learned = {
        "word_vectors": prior.layout.reader.encoders.word_vectors,
        "log_psi": dict(zip(prior.layout.block_names, log_psi.round(3).tolist(), strict=True)),
        "log_calibration": prior.belief.log_calibration.round(3).tolist(),
        "context_range": prior.belief.context_range.round(3).tolist(),
    }
    CLUSTERS.write_text(json.dumps(learned, indent=1) + "\n")
    print(prior)


if __name__ == "__main__":
    learn()
