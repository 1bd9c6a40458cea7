"""Version 3 of the format: every kind of record, and its fields.

The names in this table are the format. A class may rename an attribute by writing
`field=attribute` here. A new field needs a default that keeps the old behaviour.
"""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.families.amount import Amount
from hbprior.families.classes import Classes
from hbprior.families.count import Count
from hbprior.families.duration import Duration
from hbprior.families.measurement import Measurement
from hbprior.families.number import Number
from hbprior.families.proportional import Proportional
from hbprior.families.successes import Successes
from hbprior.families.yes_no import YesNo
from hbprior.features.blocks import Groups, Interactions
from hbprior.features.columns import Columns
from hbprior.features.dates import Dates
from hbprior.features.extrapolation import Extrapolation
from hbprior.features.forest import Forest
from hbprior.features.intercept import Intercept
from hbprior.features.levels import Levels
from hbprior.features.noise_scale import NoiseScale
from hbprior.features.offset import Offset
from hbprior.features.ranges import Ranges
from hbprior.features.season import Growth, Harmonics, Season
from hbprior.features.shared_error import SharedError
from hbprior.features.splines import LinearSpline
from hbprior.features.table import Table
from hbprior.features.task_means import TaskMeans
from hbprior.features.text_column import ColumnWords, PrincipalComponents
from hbprior.features.time_blocks import Drift, Recurring, SharedLevel
from hbprior.features.time_column import TimeColumn
from hbprior.features.trees import Trees
from hbprior.inference.fitted import Fitted, Hints
from hbprior.inference.guesses import Guesses, Lean
from hbprior.inference.labelled import Given, Labelled
from hbprior.inference.many import ManyFitted, TaskStack
from hbprior.latent.belief import Fixed, Ridge
from hbprior.latent.blocks import Index, Nodes, RandomEffects
from hbprior.latent.covariance import Dense, Diagonal, LowRank
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.dynamics import Dynamics, FollowedTasks
from hbprior.latent.estimates import AtSpreads, Estimates
from hbprior.latent.layout import Layout
from hbprior.latent.markov import Process
from hbprior.latent.posterior import GaussianPosterior
from hbprior.latent.prior import OldTasks, Origin, Prior, Schema
from hbprior.learning.text.belief import BlockVariances
from hbprior.learning.text.gate import Gate
from hbprior.papers.raina.belief import PairSource, ScaledCovariance
from hbprior.papers.raina.cooccurrence import Cooccurrence
from hbprior.store.archive import Record
from hbprior.summaries.tagged import Tagged
from hbprior.text.embeddings import Embedding, Embeddings
from hbprior.text.geometry import Filter, Geometry
from hbprior.text.pooled_words import PooledWords
from hbprior.text.reader import Encoders, Text
from hbprior.text.spectra import Graph
from hbprior.text.vectors import Vectors
from hbprior.text.vocabulary import Lexicon, Vocabulary
from hbprior.text.words import TfIdf, Words

VERSION = 3


class RecordType(NamedTuple):
    cls: type
    listed: str = ""

    @property
    def attributes(self) -> dict[str, str]:
        """The attribute behind each field."""
        return {name.split("=")[0]: name.split("=")[-1] for name in self.listed.split()}


_LOG_LINK = "lowest highest headroom largest_variance on_nodes"
_NUMBER = (
    "variance worth=degrees_of_freedom tail far_degrees far_variances "
    "outlier_deviations outlier_share outlier_spread lowest highest"
)
_PROCESS = "deviations timescales orders columns rate_timescales"
_BLOCK = "column process known"
KINDS = {
    "prior": RecordType(
        Prior,
        "layout family belief schema origin largest_joint is_variational is_stated random_effects",
    ),
    "schema": RecordType(
        Schema, "shared classes grades task_column label_column text_column columns"
    ),
    "origin": RecordType(Origin, "method n_tasks n_rows facts tasks estimates"),
    "estimates": RecordType(
        Estimates,
        "means errors degrees_of_freedom spreads grid log_likelihood task_variance at_spreads",
    ),
    "at-spreads": RecordType(AtSpreads, "means errors spreads"),
    "old-tasks": RecordType(OldTasks, "names membership weights"),
    # Readers and terms
    "layout": RecordType(Layout, "reader terms pool_size"),
    "table": RecordType(
        Table,
        "inputs by_name numbers others fills_gaps=fills_missing "
        "positions_stand_in dates offset last_years zones label_parts keys time",
    ),
    "time-column": RecordType(TimeColumn, "name kind order largest"),
    "text": RecordType(Text, "lexicon encoders with_phrases most_anchors"),
    "lexicon": RecordType(Lexicon, "stop_words longest_word rules"),
    "encoders": RecordType(
        Encoders, "word_vectors sentence_encoder probe follows_settings whole_documents boilerplate"
    ),
    "vocabulary": RecordType(Vocabulary, "stems words"),
    "intercept": RecordType(Intercept),
    "columns": RecordType(
        Columns, "numbers categories gaps=missing centre scale ranges binary wide"
    ),
    "dates": RecordType(Dates, "column kept centre scale reach"),
    "levels": RecordType(Levels, "column levels effects scale by_fold rare"),
    "trees": RecordType(Trees, "over forests centre scale linear"),
    "bends": RecordType(LinearSpline, "over linear column knots centre"),
    "extrapolation": RecordType(Extrapolation, "over linear ends slopes usual"),
    "task-means": RecordType(TaskMeans, "inputs between within slopes counts sums"),
    "noise-scale": RecordType(NoiseScale, "over linear slopes ends"),
    "shared-error": RecordType(SharedError, "correlation"),
    "growth": RecordType(Growth, "column origin unit reach"),
    "months": RecordType(Season, "column months whole_months smoothness"),
    "season": RecordType(Harmonics, "column highest"),
    "forest": RecordType(Forest, "tree column threshold left right values sizes output"),
    "meanings": RecordType(PrincipalComponents, "column reader centre axes"),
    "column-words": RecordType(ColumnWords, "column reader phrases idf by_fold scale"),
    "offset": RecordType(Offset, "column"),
    "ranges": RecordType(Ranges, "usual seen"),
    "words": RecordType(Words, "vocabulary"),
    "tf-idf": RecordType(
        TfIdf, "vocabulary weights is_stop unknown_weight stop_weight common_share is_common"
    ),
    "vectors": RecordType(Vectors, "view centre"),
    "embeddings": RecordType(Embeddings, "width most_anchors"),
    "embedding": RecordType(Embedding, "view centre"),
    "geometry": RecordType(
        Geometry, "over filters graph anchor_words anchor_vectors axes modes gains"
    ),
    "filter": RecordType(Filter, "name on_graph=graph power levelled"),
    "graph": RecordType(Graph, "neighbours itself teleport"),
    "pooled-words": RecordType(PooledWords, "phrases idf on_phrases on_vectors intercept"),
    # Random effects
    "random-effects": RecordType(RandomEffects, "blocks local mean_shift hyperprior"),
    "process": RecordType(Process, _PROCESS),
    "dynamics": RecordType(Dynamics, f"{_PROCESS} kinds kind_of_part noise covariance opening"),
    "followed-tasks": RecordType(
        FollowedTasks, "latest has_season step_time step_size log_variances"
    ),
    "nodes": RecordType(Nodes, "chain time precision means"),
    "groups": RecordType(Groups, f"{_BLOCK} levels n_shown"),
    "interactions": RecordType(Interactions, f"{_BLOCK} levels n_shown"),
    "shared-level": RecordType(SharedLevel, f"{_BLOCK} resolution is_dated span"),
    "drift": RecordType(Drift, f"{_BLOCK} resolution is_dated span drifting tasks widening"),
    "recurring": RecordType(Recurring, f"{_BLOCK} position within"),
    # Families
    "yes-no": RecordType(YesNo, "reflects"),
    "classes": RecordType(Classes, "n_classes"),
    "number": RecordType(Number, _NUMBER),
    "proportional": RecordType(Proportional, f"{_NUMBER} shift largest_variance"),
    "count": RecordType(Count, f"shape extra_zeros shape_of_the_rest {_LOG_LINK}"),
    "amount": RecordType(
        Amount, f"variation power typical exposure_power usual_offset {_LOG_LINK}"
    ),
    "successes": RecordType(Successes, "overdispersion most typical_trials on_nodes reflects"),
    "estimate": RecordType(Measurement, "noise typical_error least_error learns_noise"),
    "duration": RecordType(Duration, "knots log_hazards resolution largest_variance follow_up"),
    # Beliefs
    "fixed": RecordType(Fixed, "mixture=gaussians averaged"),
    "ridge": RecordType(Ridge, "variance intercept_variance"),
    "hypotheses": RecordType(
        BlockVariances,
        "blocks psi slopes context_range gate log_calibration pooled_weight few_unlabelled "
        "counts_copies_once",
    ),
    "gate": RecordType(
        Gate,
        "weights learned_on features hypotheses few_unlabelled evidence_scale base_rate_scale"
        " reference_mode bimodal hedge",
    ),
    "scaled-covariance": RecordType(
        ScaledCovariance, "psi root sizes scales source intercept_variance isotropic_share"
    ),
    "pair-source": RecordType(
        PairSource,
        "counts vocabulary_size word_vectors half_trusted_pool=half_weight_pool documents_for_logs",
    ),
    "cooccurrence": RecordType(Cooccurrence, "vocabulary counts n_documents"),
    "mixture": RecordType(Mixture, "components shares=mixture_weights guarded is_over_spreads"),
    "gaussian": RecordType(Gaussian, "mean covariance coupling"),
    "diagonal": RecordType(Diagonal, "variances=diagonal"),
    "dense": RecordType(Dense, "root"),
    "low-rank": RecordType(LowRank, "factor diagonal"),
    # Fits
    "fitted": RecordType(
        Fitted, "prior family posteriors labelled schema pool hints has_label documents before"
    ),
    "hints": RecordType(Hints, "descriptions described prevalence trust shifts guesses lean"),
    "guesses": RecordType(Guesses, "codes first weights sample left_out gain labelled"),
    "lean": RecordType(Lean, "kept weights trust unseen confusion"),
    "tagged": RecordType(
        Tagged, "prior posteriors hints labelled schema pool has_label documents joint"
    ),
    "many": RecordType(
        ManyFitted,
        "prior family schema column names folds labelled owner stacks task_means random_effects "
        "mixtures",
    ),
    "task-stack": RecordType(TaskStack, "tasks posteriors"),
    "stack": RecordType(
        GaussianPosterior,
        "mode mean explained log_evidence converged columns basis by_class noise trust=inlier",
    ),
    "labelled": RecordType(Labelled, "rows y weight index sites times"),
    "index": RecordType(Index, "times levels"),
    "pool": RecordType(Given, "rows=X y weight has_label"),
}
_NAMES = {kind.cls: name for name, kind in KINDS.items()}
_DOCUMENTS = "documents"


def record_of(value: Any) -> Any:
    """`value` as records, arrays and plain JSON."""
    if isinstance(value, dict):
        return {key: record_of(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(record_of, value))
    if isinstance(value, pd.Series):  # as bytes, since the manifest has to stay small
        return Record(
            _DOCUMENTS, {"json": np.frombuffer(json.dumps(list(value)).encode(), np.uint8)}
        )
    name = next((_NAMES[cls] for cls in type(value).__mro__ if cls in _NAMES), None)
    if name is None:
        return value
    attributes = KINDS[name].attributes
    fields = {field: getattr(value, attribute) for field, attribute in attributes.items()}
    return Record(name, record_of(fields))


def build(record: Record) -> Any:
    if record.kind == _DOCUMENTS:
        return pd.Series(json.loads(record.fields["json"].tobytes()), dtype=object)
    kind = KINDS[record.kind]
    return kind.cls(**{kind.attributes[field]: value for field, value in record.fields.items()})
