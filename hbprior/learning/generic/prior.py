"""The generic prior, put together from the numbers that were learned for it."""

import json
from importlib.resources import files
from typing import Any

import numpy as np

from hbprior.families.yes_no import YES_NO
from hbprior.latent.layout import INTERCEPT
from hbprior.latent.prior import Origin, Prior, Schema
from hbprior.learning.text.belief import BlockVariances, block_layout
from hbprior.learning.text.gate import Gate
from hbprior.text.embeddings import EMBEDDING
from hbprior.text.reader import Encoders
from hbprior.text.vectors import VIEWS
from hbprior.text.words import COMMON_WORDS

_STATIC, _ENCODER = VIEWS
# Each hypothesis keeps a little of the others, since a real label seldom follows one alone.
_MEANING = {"words": 20, "stop words": 40, "levelled pool covariance": 4, "levelled graph": 2}
_MEANING |= {COMMON_WORDS: 100, _STATIC: 40, _ENCODER: 40, EMBEDDING: 40}
_WORDS = {"words": 60, COMMON_WORDS: 300, "stop words": 200}
_WORDS |= {_STATIC: 4, _ENCODER: 4, EMBEDDING: 4}
_STATIC_BESIDE_AN_ENCODER = 0.25


def generic(encoder: str | None) -> Prior:
    topics, gate = _learned("clusters"), _learned("gate")
    encoders = Encoders(topics["word_vectors"]) if encoder is None else Encoders.named(encoder)
    log_psi = topics["log_psi"] | dict.fromkeys((_ENCODER, EMBEDDING), topics["log_psi"][_STATIC])
    blocks, clusters = tuple(log_psi), np.array([*log_psi.values()])

    # They share one intercept, so that their evidence differs only by what the rows say.
    is_intercept = np.array(blocks) == INTERCEPT
    others = np.array(
        [[variances.get(name, 0.0) for name in blocks] for variances in (_MEANING, _WORDS, {})]
    )
    if encoder is not None:
        others[:, blocks.index(_STATIC)] *= _STATIC_BESIDE_AN_ENCODER
    is_tuned = np.array([np.ones_like(is_intercept), *[is_intercept] * len(others)])
    weights, learned_on = gate["weights"], np.array(gate["learned_on"])
    belief = BlockVariances(
        blocks,
        np.where(is_tuned, np.exp(clusters[:, 0]), np.pad(others, ((1, 0), (0, 0)))),
        is_tuned[..., None] * clusters[:, 1:],
        np.array(topics["context_range"]),
        Gate(np.array([*weights.values()]), learned_on, tuple(weights), hedge=gate["hedge"]),
        counts_copies_once=True,
    )
    schema = Schema(shared=False, text_column="text")
    origin = Origin("generic", gate["n_tasks"], gate["n_rows"])
    # The gate was learned on the evidence that gives every class the typical curvature.
    return Prior(block_layout(encoders), YES_NO, belief, schema, origin, largest_joint=0)


def _learned(name: str) -> dict[str, Any]:
    return json.loads(files(__package__).joinpath(f"{name}.json").read_bytes())
