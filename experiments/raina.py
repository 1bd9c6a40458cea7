"""Raina, Ng and Koller (2006): Figure 1, Tables 1 and 3, and an example that is not text.

The paper's vocabulary, 250 words from each group, is chosen with the target's labels. Nothing else
of the target reaches ψ or q, and none of its text is in the co-occurrence counts.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.datasets import load_digits

from experiments.common import corpus, paired, publish
from experiments.paths import RESULTS
from hbprior import PairCovariance
from hbprior.data.gathering import gather_tasks
from hbprior.data.tasks import Tasks, draw_labels
from hbprior.estimators.prior import Prior
from hbprior.families.yes_no import YES_NO
from hbprior.features.table_layout import plain_layout
from hbprior.inference.objective import Problem
from hbprior.inference.separate_tasks import fit_many
from hbprior.latent.prior import Origin, Schema
from hbprior.papers.raina.algorithm_1 import Sampling
from hbprior.papers.raina.belief import ScaledCovariance
from hbprior.papers.raina.cooccurrence import most_frequent
from hbprior.papers.raina.scale import SIZES, HeldOutTask, search_scales
from hbprior.papers.raina.study import Study
from hbprior.report.style import BLUE, GREEN, GREY, RED, panels
from hbprior.text.vocabulary import CONTENT_WORDS, Bag, Vocabulary

EXAMPLE = "comp.os.ms-windows.misc vs rec.motorcycles"
BY_GROUP, FREQUENT = "250 from each group", "400 most frequent"
LOOKS = {"SDP": (BLUE, "o"), "diagonal SDP": (GREEN, "^"), "isotropic": (RED, "*")}
DRAWS = 40


def newsgroup_tasks() -> Tasks:
    """Random pairs, except for the one that the paper uses as its example."""
    posts = corpus("newsgroups")
    example = posts["label"].isin(EXAMPLE.split(" vs "))
    rows = pd.concat([posts[example].assign(task=EXAMPLE), paired(posts[~example])])
    return gather_tasks(rows["text"], rows["label"], rows["task"])


def vocabulary_of(X: pd.Series, y: np.ndarray, kind: str) -> tuple[str, ...]:
    every = Vocabulary.of(bag := Bag.of(X, CONTENT_WORDS.words_in), CONTENT_WORDS)
    presence = every.presence(bag)
    if kind == FREQUENT:
        return every.select(most_frequent(presence, 400)).words
    return every.select(
        np.union1d(*(most_frequent(presence[y == label], 250) for label in (0, 1)))
    ).words


def errors(
    prior: Prior, X: pd.Series | np.ndarray, y: np.ndarray, sizes: tuple[int, ...] = SIZES
) -> pd.DataFrame:
    """Balanced training sets, the same for every prior, each tested on all other rows."""
    rows, rng, lines = prior.layout.encode(X), np.random.default_rng(0), []
    for size in sizes:
        draws = [draw_labels(y, size, rng, 0.5) for _ in range(DRAWS)]
        weights, _ = fit_many(
            prior.mixture(np.full(2, size / 2)).components[0],
            Problem(rows, 0.0 * y, y, np.ones(len(y))),
            draws,
        )
        wrong = np.heaviside((1 - 2 * y) * (rows @ weights.T).T, 0.5)
        lines.append(
            (
                size,
                100 * np.mean([np.delete(*each).mean() for each in zip(wrong, draws, strict=True)]),
            )
        )
    return pd.DataFrame(lines, columns=["labels", "error"])


def made_isotropic(prior: Prior, scales: np.ndarray) -> Prior:
    root = np.eye(len(prior.layout.feature_names))
    return replace(prior, belief=replace(prior.belief, root=root, scales=scales))


def three_priors(
    method: PairCovariance, old: Tasks, rng: np.random.Generator
) -> tuple[dict[str, Prior], Study]:
    learner = method.learner(old)
    study, only_variances = learner.study, learner.sampling._replace(n_pairs=0)
    full, diagonal = (
        Prior.of(each.for_one_vocabulary(rng, None)[0])
        for each in (learner, replace(learner, sampling=only_variances))
    )
    size, held_out = len(full.feature_names), []
    for task in range(len(old)):
        presence, y = study.documents(task)
        own = study.class_words(task, size) if study.words else np.arange(size)
        held_out.append(HeldOutTask(presence[:, own], y, np.eye(len(own))))
    isotropic = made_isotropic(full, search_scales(held_out, rng))
    return dict(zip(LOOKS, (full, diagonal, isotropic), strict=True)), study


def hold_out(tasks: Tasks, target: int, kind: str) -> pd.DataFrame:
    (X, y), rng = tasks.task(target), np.random.default_rng(target)
    method = PairCovariance(vocabulary=vocabulary_of(X, y, kind))
    priors, study = three_priors(method, tasks.subset(np.delete(range(len(tasks)), target)), rng)
    if (tasks.names[target], kind) == (EXAMPLE, BY_GROUP):
        table_1(method, study, rng)
        figure_1k(priors["SDP"], X, y)
    found = [
        errors(prior, X, y).assign(prior=name, q=prior.belief.scales)
        for name, prior in priors.items()
    ]
    return pd.concat(found).assign(task=tasks.names[target], vocabulary=kind)


def newsgroups() -> None:
    tasks = newsgroup_tasks()
    jobs = [
        delayed(hold_out)(tasks, target, kind)
        for kind in (BY_GROUP, FREQUENT)
        for target in range(len(tasks))
    ]
    scores = pd.concat(Parallel(2)(jobs))
    scores.to_csv(RESULTS / "raina-by-task.csv", index=False, float_format="%.4g")
    means = scores.pivot_table("error", ["vocabulary", "labels"], "prior")
    publish("raina-newsgroups", with_reduction(means))
    papers = scores[scores["vocabulary"] == BY_GROUP]
    publish(
        "raina-table-3",
        with_reduction(papers.pivot_table("error", "task", "prior")).sort_values("reduction_%"),
    )
    figure_1(papers)


def with_reduction(means: pd.DataFrame) -> pd.DataFrame:
    return means.assign(
        **{"reduction_%": 100 * (1 - means["SDP"] / means["isotropic"])}
    ).reset_index()


def figure_1(scores: pd.DataFrame) -> None:
    figure, axes = panels(2, 5, 15, 6)
    for letter, ax, (task, own) in zip("abcdefghij", axes, scores.groupby("task"), strict=True):
        for name, line in own.groupby("prior"):
            ax.plot(
                line["labels"],
                line["error"],
                color=LOOKS[name][0],
                marker=LOOKS[name][1],
                label=name,
            )
        ax.set_title(f"({letter}) " + task.replace(" vs ", "\nvs "), fontsize=10)
        ax.set(xscale="log", ylim=(0, 45), xticks=SIZES, xticklabels=SIZES)
        ax.minorticks_off()
    axes[0].legend(frameon=False)
    figure.supxlabel("Labelled documents")
    figure.supylabel("Test error (%)")
    publish("raina-figure-1a-j", figure)


def table_1(method: PairCovariance, study: Study, rng: np.random.Generator) -> None:
    words = np.array(method.vocabulary)
    auxiliary = {task: study.class_words(task, 400) for task in range(len(study.tasks))}
    i, j, values = study.estimate(np.arange(len(words)), auxiliary, Sampling(), rng)
    pairs = pd.DataFrame({"word": words[i], "other": words[j], "covariance": values})[i != j]
    publish(
        "raina-table-1",
        pd.concat([pairs.nlargest(8, "covariance"), pairs.nsmallest(8, "covariance")]),
    )


def figure_1k(prior: Prior, X: pd.Series, y: np.ndarray) -> None:
    """Σ among each class's 50 words of highest weighted pointwise mutual information."""
    presence, chosen = prior.layout.encode(X)[:, prior.layout.is_slope], []
    for label in (0, 1):
        joint = (presence[y == label].sum(axis=0) / len(y)).clip(1e-12)
        wpmi = joint * np.log2(joint / presence.mean(axis=0) / (y == label).mean())
        chosen.extend(np.argsort(-wpmi)[:50])
    covariance = prior.covariance().to_numpy()[np.ix_(chosen, chosen)]
    figure, [ax] = panels(1, 1, 6.4, 5.4)
    low, high = np.quantile(covariance, [0.02, 0.98])
    figure.colorbar(
        ax.imshow(covariance, cmap="gray", vmin=low, vmax=high), label="Prior covariance"
    )
    ax.set_xticks([25, 75], ["MS-Windows words", "Motorcycles words"])
    ax.set_yticks([25, 75], ["MS-Windows words", "Motorcycles words"], rotation=90, va="center")
    publish("raina-figure-1k", figure)


def dmoz() -> None:
    """Figure 1(l). Each prior's q is fixed at its mean over the newsgroup targets."""
    earlier = pd.read_csv(RESULTS / "raina-by-task.csv").query(
        "labels == 10 and vocabulary == @BY_GROUP"
    )
    q, old, rng = earlier.groupby("prior")["q"].mean(), newsgroup_tasks(), np.random.default_rng(0)

    def score(domain: str, pages: pd.DataFrame) -> list[pd.DataFrame]:
        X, y = pages["text"], pd.factorize(pages["label"])[0]
        full = PairCovariance(vocabulary=vocabulary_of(X, y, FREQUENT), scale=q["SDP"]).learn(
            old, np.random.default_rng(0), None
        )
        isotropic = made_isotropic(full, np.full(len(SIZES), q["isotropic"]))
        priors = {"SDP": full, "isotropic": isotropic}
        return [
            errors(prior, X, y, (10,)).assign(prior=name, domain=domain)
            for name, prior in priors.items()
        ]

    jobs = [
        delayed(score)(
            domain,
            pages[pages["label"].isin(rng.choice(pages["label"].unique(), 2, replace=False))],
        )
        for domain, pages in corpus("dmoz").groupby("domain")
        for _ in range(10)
    ]
    scores = pd.concat([part for parts in Parallel(2)(jobs) for part in parts])
    table = with_reduction(scores.pivot_table("error", "domain", "prior"))
    publish("raina-dmoz", table)
    figure, [ax] = panels(1, 1, 5.4, 3.7)
    places = np.arange(len(table))
    ax.bar(places - 0.2, table["isotropic"], 0.4, color=GREY, label="isotropic")
    ax.bar_label(
        ax.bar(places + 0.2, table["SDP"], 0.4, color=BLUE, label="SDP"),
        (-table["reduction_%"]).map("{:+.0f}%".format),
    )
    ax.set(xticks=places, xticklabels=table["domain"], ylabel="Test error with 10 labels (%)")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    publish("raina-figure-1l", figure)


def digit_tasks() -> Iterator[tuple[Tasks, np.ndarray, np.ndarray]]:
    """Five pairs of binarised digits, each with all pairs of the other eight as its old tasks."""
    images, labels = load_digits(return_X_y=True)
    X = images > 7
    for pair in np.random.default_rng(0).permutation(10).reshape(5, 2):
        others = [
            np.flatnonzero(np.isin(labels, each))
            for each in combinations(np.setdiff1d(range(10), pair), 2)
        ]
        rows, new = np.concatenate(others), np.isin(labels, pair)
        task = np.repeat(range(len(others)), [len(each) for each in others])
        old = gather_tasks(X[rows], labels[rows], task, labels="own")
        yield old, X[new], (labels[new] == pair[1]).astype(int)


def by_nearness() -> PairCovariance:
    places = np.indices((8, 8)).reshape(2, -1).T
    distances = np.linalg.norm(places[:, None] - places, axis=-1)
    features = {f"nearness {width}": np.exp(-((distances / width) ** 2)) for width in (1, 2, 4)}
    return PairCovariance(pair_features=features)


def digits() -> None:
    scores, shares = [], []
    for target, (old, X, y) in enumerate(digit_tasks()):
        priors, _ = three_priors(by_nearness(), old, np.random.default_rng(target))
        scores += [errors(prior, X, y).assign(prior=name) for name, prior in priors.items()]
        shares.append(priors["SDP"].belief.isotropic_share)
    publish("raina-digits-fallback", pd.DataFrame({"share of the identity": shares}))
    means = pd.concat(scores).pivot_table("error", "labels", "prior")
    publish("raina-digits", with_reduction(means))


def idf() -> None:
    """A diagonal Σ of IDF², from three kinds of unlabelled text. Old tasks give only its q."""
    tasks, scores = newsgroup_tasks(), []
    study = Study.of_text(tasks, corpus("background")["text"].tolist())
    sources = {
        "general English": lambda task: study.source,
        "the other groups": lambda task: study.presence[tasks.index != task],
        "the target": lambda task: study.documents(task)[0],
    }

    def as_target(task: int, text: sparse.csr_array) -> HeldOutTask:
        presence, y = study.documents(task)
        words = np.union1d(*(most_frequent(presence[y == it], 250) for it in (0, 1)))
        rarity = np.log((1 + text.shape[0]) / (1 + text[:, words].sum(axis=0)))
        return HeldOutTask(presence[:, words], y, np.diag(rarity))

    for (name, source), half in product(sources.items(), (0, 1)):
        every = [as_target(task, source(task)) for task in range(len(tasks))]
        scales = search_scales(every[1 - half :: 2], np.random.default_rng(0))
        for presence, y, root in every[half::2]:
            belief = ScaledCovariance({}, root, np.array(SIZES), scales)
            prior = Prior(plain_layout(len(root)), YES_NO, belief, Schema(False), Origin("idf"))
            scores.append(errors(prior, presence, y).assign(text=name))
    publish("raina-idf", pd.concat(scores).pivot_table("error", "labels", "text").reset_index())
