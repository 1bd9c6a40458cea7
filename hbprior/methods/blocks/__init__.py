"""Σ = Σₖ ψₖ Bₖ over words, word vectors and the new task's unlabelled text.

`views` reads documents, `geometry` finds the pool's structure, and `encoding` gives each block
its own columns, so that Σ is diagonal over them. `episodes` and `tuning` learn ψ.
"""

from hbprior.methods.blocks.encoding import PoolEncoding
from hbprior.methods.blocks.english import english_prior
from hbprior.methods.blocks.geometry import Geometry
from hbprior.methods.blocks.method import Blocks
from hbprior.methods.blocks.pooled import PooledModel
from hbprior.methods.blocks.prior import BlockPrior
from hbprior.methods.blocks.views import Encoders, TfIdf

STORED = BlockPrior, Encoders, Geometry, PooledModel, PoolEncoding, TfIdf

__all__ = ["STORED", "Blocks", "english_prior"]
