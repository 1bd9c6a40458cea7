"""Learn the generic prior's first hypothesis: learn.py DATA_FOLDER OUT.json"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import hbprior

data, output = map(Path, sys.argv[1:])
# Long posts and short questions, in equal numbers of classes. Each corpus is paired within itself.
corpora = []
for name in ("newsgroups", "banking77"):
    rows = pd.read_parquet(data / "text" / f"{name}.parquet")
    classes = rows["label"].drop_duplicates().sort_values().sample(20, random_state=0)
    corpora.append(rows[rows["label"].isin(classes)].assign(corpus=name))
rows = pd.concat(corpora)
prior = hbprior.learn_prior(rows["text"], rows["label"], task=rows["corpus"], labels="own")

# These attributes are not public API; they are what hbprior/learning/generic/prior.py reads back.
log_psi = np.c_[np.log(prior.belief.psi[0]), prior.belief.slopes[0]]
learned = {
    "word_vectors": prior.layout.reader.encoders.word_vectors,
    "log_psi": dict(zip(prior.layout.block_names, log_psi.round(3).tolist(), strict=True)),
    "log_calibration": prior.belief.log_calibration.round(3).tolist(),
    "context_range": prior.belief.context_range.round(3).tolist(),
}
output.write_text(json.dumps(learned, indent=1) + "\n")
print(prior)
