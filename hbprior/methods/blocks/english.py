"""The ready-made prior for English text. Its recipe and card are in models/english."""

import json
from importlib.resources import files

import numpy as np

from hbprior.methods.blocks.belief import BlockVariances, block_layout
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.prior import Origin, Prior, Schema
from hbprior.terms.text.reader import Encoders


def english() -> Prior:
    learned = json.loads(files(__package__).joinpath("english.json").read_bytes())
    layout = block_layout(Encoders(learned["word_vectors"]))
    belief = BlockVariances(
        np.array([learned["log_psi"][name] for name in layout.block_names]),
        np.array(learned["log_calibration"]),
        0.0,
        np.array(learned["context_range"]),
    )
    origin = Origin("blocks", learned["n_tasks"], learned["n_rows"])
    return Prior(layout, YES_NO, belief, Schema(shared=False, text_column="text"), origin)
