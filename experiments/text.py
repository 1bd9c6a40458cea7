"""`Blocks` on text against its peers, and what each of its parts gives."""

from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.metrics import log_loss

from experiments import text_protocol as protocol
from experiments.common import (
    MINILM,
    logistic_regression,
    minilm,
    publish,
    sentence_vectors,
    topics,
)
from experiments.paths import RESULTS
from hbprior import Blocks, PairCovariance, PriorClassifier, learn_prior
from hbprior.data.tasks import Tasks
from hbprior.learning.text.tuning import untuned

CORPORA = "dmoz", "banking77"
SEED = 0
BOTH = "blocks + MiniLM"
# Each model and peer whose ratio is of interest.
RATIOS = [
    ("blocks", "TF-IDF"),
    ("blocks", "MiniLM"),
    ("blocks", "label spreading"),
    (BOTH, "MiniLM"),
    (BOTH, "label spreading"),
    ("blocks, no unlabelled", "static vectors"),
    ("blocks, 20 unlabelled", "static vectors"),
    (f"{BOTH}, no unlabelled", "MiniLM"),
    (f"{BOTH}, 20 unlabelled", "MiniLM"),
]


def score_fold(corpus: str, old: Tasks, targets: list[protocol.Target]) -> pd.DataFrame:
    methods = {"blocks": Blocks()}
    if corpus != "reviews":
        minilm()
        methods |= {BOTH: Blocks(encoder=MINILM), "pair covariance": PairCovariance()}
    priors = {
        name: each.learn(old, np.random.default_rng(0), None) for name, each in methods.items()
    }
    if corpus == "reviews":
        scores = protocol.with_pooling(old, targets)
    else:
        start = untuned((blocks := priors["blocks"]).layout, shared=False)
        belief = blocks.belief.single(*start, blocks.belief.context_range)
        priors["blocks, no old tasks"] = replace(blocks, belief=belief)
        scores = [line for target in targets for line in protocol.with_peers(target)]
    for target in targets:
        for name, prior in priors.items():
            scores += protocol.with_prior(name, prior, target)
            if name in ("blocks", BOTH) and target.variant == "balanced" and corpus != "reviews":
                scores += protocol.with_small_pool(f"{name}, no unlabelled", prior, target, 0)
                scores += protocol.with_small_pool(f"{name}, 20 unlabelled", prior, target, 20)
    return pd.DataFrame(scores).assign(corpus=corpus)


def peers() -> None:
    for corpus in CORPORA:
        sentence_vectors(topics(corpus)["text"])
    jobs = [
        delayed(score_fold)(corpus, *fold)
        for corpus in (*CORPORA, "reviews")
        for fold in protocol.folds(corpus, SEED)
    ]
    scores = protocol.at_best_settings(pd.concat(Parallel(2)(jobs)))
    for variant, metric, unit in (
        ("balanced", "error", 100),
        ("balanced", "log_loss", 1),
        ("rare", "log_loss", 1),
    ):
        own = scores[(scores["variant"] == variant) & (scores["metric"] == metric)]
        means = unit * own.pivot_table("value", "model", ["corpus", "labels"])
        means.columns = [f"{corpus} {size}" for corpus, size in means.columns]
        publish(f"text-{variant}-{metric.replace('_', '-')}", means.reset_index())
    publish("text-ratios", pd.DataFrame([ratios(scores, *pair) for pair in RATIOS]))
    paired_intervals(scores).to_csv(RESULTS / "text-paired.csv", index=False, float_format="%.3g")


def ratios(scores: pd.DataFrame, model: str, peer: str) -> dict:
    """Geometric means over the topic corpora and the label counts."""
    cells = scores[scores["corpus"].isin(CORPORA)].pivot_table(
        "value", ["variant", "metric", "labels", "corpus"], "model"
    )
    ratio = cells[model] / cells[peer]
    parts = {
        "error, 2 and 10": ("balanced", "error", [2, 10]),
        "log loss, 2 and 10": ("balanced", "log_loss", [2, 10]),
        "error, 50": ("balanced", "error", [50]),
        "rare log loss, 10 and 50": ("rare", "log_loss", [10, 50]),
    }
    return {"model": model, "peer": peer} | {
        name: stats.gmean(ratio.loc[cell]) for name, cell in parts.items()
    }


def paired_intervals(scores: pd.DataFrame) -> pd.DataFrame:
    """Each model minus its peer, with the half width of a 95% interval over tasks."""
    cell = ["corpus", "variant", "metric", "labels"]
    wide, tables = scores.pivot_table("value", [*cell, "task"], "model"), []
    for model, peer in [*RATIOS[:5], ("blocks", "pooled")]:
        gaps = (wide[model] - wide[peer]).dropna().groupby(cell)
        margin = gaps.sem() * stats.t.ppf(0.975, gaps.count() - 1)
        tables.append(
            pd.DataFrame(
                {"model": model, "peer": peer, "difference": gaps.mean(), "margin": margin}
            )
        )
    return pd.concat(tables).reset_index()


def many_classes() -> None:
    """Three sets of ten banking77 intents, with two labels for each intent."""
    rows, lines = topics("banking77"), []
    sentence_vectors(rows["text"])
    intents = np.random.default_rng(SEED).permutation(sorted(rows["label"].unique()))[:30]
    old = rows[~rows["label"].isin(intents)]
    priors = {
        name: learn_prior(old["text"], old["label"], method=Blocks(encoder=encoder))
        for name, encoder in (("blocks", None), (BOTH, MINILM))
    }
    for chosen in intents.reshape(3, 10):
        pool, test = (rows[rows["label"].isin(chosen)][start::2] for start in (0, 1))
        models = {
            (name, 0): (PriorClassifier(each.adapt(pool["text"])), list)
            for name, each in priors.items()
        }
        models |= {
            ("MiniLM", each): (logistic_regression(each), sentence_vectors)
            for each in protocol.STRENGTHS
        }
        for draw in range(protocol.DRAWS):
            few = pool.sample(frac=1, random_state=draw).groupby("label").head(2)
            for key, (model, view) in models.items():
                p = model.fit(view(few["text"]), few["label"]).predict_proba(view(test["text"]))
                wrong = model.classes_[p.argmax(axis=1)] != test["label"]
                lines.append((*key, 100 * wrong.mean(), log_loss(test["label"], p)))
    table = pd.DataFrame(lines, columns=["model", "setting", "error", "log_loss"])
    publish(
        "text-many-classes",
        table.groupby(["model", "setting"]).mean().groupby("model").min().reset_index(),
    )
