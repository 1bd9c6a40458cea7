"""The ready-made prior for English text. Its recipe and card are in models/english."""

import json
from importlib.resources import files

import numpy as np

from hbprior.data.tasks import Schema
from hbprior.estimators.prior import Origin, Prior
from hbprior.methods.blocks.encoding import PoolEncoding
from hbprior.methods.blocks.prior import BlockPrior
from hbprior.methods.blocks.views import Encoders


def english_prior() -> Prior:
    """A prior for sorting English documents by topic, for when there are no old tasks."""
    learned = json.loads(files(__package__).joinpath("english.json").read_bytes())
    encoding = PoolEncoding.of(Encoders(learned["word_vectors"]), [], None)
    return BlockPrior(
        encoding,
        Schema(shared=False, text_column="text"),
        Origin("blocks", learned["n_tasks"], learned["n_rows"]),
        np.array([learned["log_psi"][name] for name in encoding.block_names]),
        np.array(learned["log_calibration"]),
        0.0,
        np.array(learned["context_range"]),
    )
