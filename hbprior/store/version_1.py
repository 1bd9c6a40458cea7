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


def _table(it: Fields) -> Layout:
    n_numbers = len(it.numbers)
    ranges = Ranges.around(it.centre[:n_numbers], it.scale[:n_numbers]) if it.fills_gaps else None
    columns = Columns(it.numbers, it.categories, it.gaps, it.centre, it.scale, ranges)
    reader = Table(it.inputs, it.by_name, it.numbers, tuple(it.categories), it.fills_gaps, False)
    return Layout(reader, (columns, Intercept()))


def _pool(it: Fields) -> Layout:
    vectors = [Vectors(view, centre) for view, centre in enumerate(it.centres)]
    geometry, over = it.geometry, tuple(term.name for term in vectors)
    arrays = (
        geometry.anchor_words,
        geometry.anchor_vectors,
        geometry.axes,
        geometry.modes,
        geometry.gains,
    )
    pooled = [it.pooled] if it.pooled else []
    terms = it.words, *vectors, Geometry(over, _FILTERS, _GRAPH, *arrays), *pooled, Intercept()
    return Layout(Text(_LEXICON, it.encoders, bool(pooled), most_anchors=1500), terms, it.pool_size)


def _tf_idf(it: Fields) -> TfIdf:
    is_stop = _LEXICON.is_stop(it.vocabulary.words)
    return TfIdf(it.vocabulary, it.weights, is_stop, it.unknown_weight, stop_weight=0.3)


def _prior(it: Fields, belief: Belief) -> Prior:
    return Prior(
        it.encoding,
        YesNo(),
        belief,
        it.schema,
        it.origin,
        largest_joint=0,
        is_stated=was_stated(it.origin),
    )


def _fixed(it: Fields) -> Prior:
    return _prior(it, Fixed(it.mixture, it.averaged))


def _clustered(it: Fields) -> Prior:
    mixture_weights = it.mixture.without_guard().mixture_weights
    facts = {
        "clusters": len(mixture_weights),
        "cluster_shares": tuple(mixture_weights.tolist()),
        "factors": it.rank,
        "shrinkage_in_tasks": it.pull,
    }
    it.origin = replace(it.origin, facts=facts, tasks=it.tasks)
    return _prior(it, Fixed(it.mixture, averaged=True))


def _pairs(it: Fields) -> Prior:
    source = it.source and PairSource(
        it.source, it.vocabulary_size, it.vectors, half_weight_pool=50, documents_for_logs=10_000
    )
    it.encoding = replace(it.encoding, pool_size=it.pool_size)
    belief = ScaledCovariance(it.psi, it.root, it.sizes, it.scales, source, intercept_variance=1.0)
    return _prior(it, belief)


def _blocks(it: Fields) -> Prior:
    learned = it.log_psi, it.log_calibration, it.trust, it.context_range
    return _prior(it, BlockVariances.single(*learned, few_unlabelled=20))


def _classifier(it: Fields) -> Fitted:
    """Version 1 kept no posterior. The fit is convex, so solving it again gives the same one."""
    from hbprior.inference.single import fit

    if not 2 <= len(it.classes) <= _MOST_CLASSES or (it.y >= len(it.classes)).any():
        raise ValueError("its labels do not match its classes")
    if it.rows.shape != (len(it.y), it.prior.layout.width):
        raise ValueError("its rows do not match its prior")
    it.prior.layout.verify()
    family = family_of(len(it.classes), it.prior.family)
    fitted = fit(it.prior, Labelled(it.rows, it.y, it.weight), family)
    return replace(fitted, schema=replace(fitted.schema, classes=it.classes))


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
