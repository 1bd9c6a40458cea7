"""The frozen reader of version 1, whose records were the fields of that release's classes.

That release kept some settings in its source rather than in the file. They are spelt out here, so
that a change to today's defaults cannot reach an old file.
"""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace as Fields
from typing import Any

from hbprior.families.classes import family_of
from hbprior.families.yes_no import YesNo
from hbprior.features.columns import Columns
from hbprior.features.intercept import Intercept
from hbprior.features.ranges import Ranges
from hbprior.features.table import Table
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled
from hbprior.latent.belief import Belief, Fixed, Ridge
from hbprior.latent.covariance import Dense, Diagonal, LowRank
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.layout import Layout
from hbprior.latent.prior import OldTasks, Origin, Prior, Schema
from hbprior.learning.text.belief import BlockVariances
from hbprior.papers.raina.belief import PairSource, ScaledCovariance
from hbprior.papers.raina.cooccurrence import Cooccurrence
from hbprior.store.archive import Record
from hbprior.store.version_2 import was_stated
from hbprior.text.geometry import Filter, Geometry
from hbprior.text.pooled_words import PooledWords
from hbprior.text.reader import Encoders, Text
from hbprior.text.spectra import Graph
from hbprior.text.vectors import Vectors
from hbprior.text.vocabulary import Lexicon, Vocabulary, stop_words
from hbprior.text.words import TfIdf, Words

_MOST_CLASSES = 1000
_LEXICON = Lexicon(stop_words("english-1"), longest_word=40, rules="words-1")
_GRAPH = Graph(neighbours=15, itself=0.999, teleport=0.02)
_FILTERS = tuple(
    Filter(
        "levelled " * levelled
        + ("graph" if graph else "pool covariance")
        + f"^{power}" * (power != 1),
        graph,
        power,
        levelled,
    )
    for graph, levelled, powers in (
        (False, False, (1, 3, 8)),
        (False, True, (1, 3)),
        (True, False, (0.5, 1, 2)),
        (True, True, (1, 2)),
    )
    for power in powers
)


def build(record: Record) -> Any:
    return _BUILDERS[record.kind](Fields(**record.fields))


def _table(old: Fields) -> Layout:
    n_numbers = len(old.numbers)
    centre, scale = old.centre[:n_numbers], old.scale[:n_numbers]
    ranges = Ranges.around(centre, scale) if old.fills_gaps else None
    columns = Columns(old.numbers, old.categories, old.gaps, old.centre, old.scale, ranges)
    reader = Table(
        old.inputs, old.by_name, old.numbers, tuple(old.categories), old.fills_gaps, False
    )
    return Layout(reader, (columns, Intercept()))


def _pool(old: Fields) -> Layout:
    vectors = [Vectors(view, centre) for view, centre in enumerate(old.centres)]
    geometry, over = old.geometry, tuple(term.name for term in vectors)
    arrays = (
        geometry.anchor_words,
        geometry.anchor_vectors,
        geometry.axes,
        geometry.modes,
        geometry.gains,
    )
    pooled = [old.pooled] if old.pooled else []
    terms = old.words, *vectors, Geometry(over, _FILTERS, _GRAPH, *arrays), *pooled, Intercept()
    reader = Text(_LEXICON, old.encoders, bool(pooled), most_anchors=1500)
    return Layout(reader, terms, old.pool_size)


def _tf_idf(old: Fields) -> TfIdf:
    is_stop = _LEXICON.is_stop(old.vocabulary.words)
    return TfIdf(old.vocabulary, old.weights, is_stop, old.unknown_weight, stop_weight=0.3)


def _prior(old: Fields, belief: Belief) -> Prior:
    return Prior(
        old.encoding,
        YesNo(),
        belief,
        old.schema,
        old.origin,
        largest_joint=0,
        is_stated=was_stated(old.origin),
    )


def _fixed(old: Fields) -> Prior:
    return _prior(old, Fixed(old.mixture, old.averaged))


def _clustered(old: Fields) -> Prior:
    mixture_weights = old.mixture.without_guard().mixture_weights
    facts = {
        "clusters": len(mixture_weights),
        "cluster_shares": tuple(mixture_weights.tolist()),
        "factors": old.rank,
        "shrinkage_in_tasks": old.pull,
    }
    old.origin = replace(old.origin, facts=facts, tasks=old.tasks)
    return _prior(old, Fixed(old.mixture, averaged=True))


def _pairs(old: Fields) -> Prior:
    source = old.source and PairSource(
        old.source, old.vocabulary_size, old.vectors, half_weight_pool=50, documents_for_logs=10_000
    )
    old.encoding = replace(old.encoding, pool_size=old.pool_size)
    belief = ScaledCovariance(
        old.psi, old.root, old.sizes, old.scales, source, intercept_variance=1.0
    )
    return _prior(old, belief)


def _blocks(old: Fields) -> Prior:
    learned = old.log_psi, old.log_calibration, old.trust, old.context_range
    return _prior(old, BlockVariances.single(*learned, few_unlabelled=20))


def _classifier(old: Fields) -> Fitted:
    """Version 1 kept no posterior. The fit is convex, so solving it again gives the same one."""
    from hbprior.inference.single import fit

    if not 2 <= len(old.classes) <= _MOST_CLASSES or (old.y >= len(old.classes)).any():
        raise ValueError("its labels do not match its classes")
    if old.rows.shape != (len(old.y), old.prior.layout.width):
        raise ValueError("its rows do not match its prior")
    old.prior.layout.verify()
    family = family_of(len(old.classes), old.prior.family)
    fitted = fit(old.prior, Labelled(old.rows, old.y, old.weight), family)
    return replace(fitted, schema=replace(fitted.schema, classes=old.classes))


_BUILDERS: dict[str, Callable[[Fields], Any]] = {
    "diagonal": lambda old: Diagonal(old.diagonal),
    "dense": lambda old: Dense.of(old.matrix),
    "low-rank": lambda old: LowRank(old.factor, old.diagonal),
    "gaussian": lambda old: Gaussian(old.mean, old.covariance),
    "mixture": lambda old: Mixture(old.components, old.shares, old.guarded),
    "schema": lambda old: Schema(
        old.shared, old.classes, old.grades, old.task_column, old.label_column, old.text_column
    ),
    "origin": lambda old: Origin(old.method, old.n_tasks, old.n_rows),
    "task-summaries": lambda old: OldTasks(old.names, old.membership, old.weights),
    "vocabulary": lambda old: Vocabulary(old.stems, old.words),
    "cooccurrence": lambda old: Cooccurrence(old.vocabulary, old.counts, old.n_documents),
    "encoders": lambda old: Encoders(old.word_vectors, old.sentence_encoder, old.probe),
    "tf-idf": _tf_idf,
    "pool-geometry": lambda old: old,
    "pooled-model": lambda old: PooledWords(
        old.phrases, old.idf, old.on_phrases, old.on_vectors, old.intercept
    ),
    "table": _table,
    "words": lambda old: Layout(Text(_LEXICON), (Words(old.vocabulary), Intercept())),
    "pool-encoding": _pool,
    "fixed-prior": _fixed,
    "gaussian-prior": _fixed,
    "ridge-prior": lambda old: _prior(old, Ridge(variance=1.0, intercept_variance=1e8)),
    "clustered-prior": _clustered,
    "pair-prior": _pairs,
    "block-prior": _blocks,
    "classifier": _classifier,
}
