"""Simulated tasks for the tests."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import hbprior
from hbprior.families.yes_no import YES_NO
from hbprior.features.table_layout import plain_layout
from hbprior.latent.belief import Fixed
from hbprior.latent.prior import Origin, Prior, Schema

TOPICS = {
    "space": "moon rocket orbit planet astronaut launch satellite comet galaxy telescope",
    "cooking": "oven flour butter recipe garlic onion bake sauce pepper dough",
    "hockey": "goal puck skate referee penalty league goalie playoff arena coach",
    "medicine": "doctor patient fever vaccine nurse clinic surgery symptom dose therapy",
    "music": "guitar melody piano chord singer drum concert album violin rhythm",
    "finance": "bank loan credit mortgage invest dividend budget debt tax salary",
    "garden": "soil seed rose compost weed tulip hedge shovel lawn blossom",
    "law": "court judge jury lawyer verdict appeal witness trial statute plaintiff",
    "cars": "engine brake tyre clutch diesel sedan gearbox mileage bumper exhaust",
    "weather": "rain storm cloud thunder snow frost wind drizzle forecast humid",
}
FILLER = "people today really think thing year good question number place week idea group small"


def documents(*topics, per_topic=60, seed=0):
    """Each document has three words of its topic, one of any topic, and four of filler."""
    rng, anything = np.random.default_rng(seed), " ".join(TOPICS.values()).split()
    rows = []
    for topic in topics * per_topic:
        own, filler = rng.choice(TOPICS[topic].split(), 3), rng.choice(FILLER.split(), 4)
        rows.append(
            (topic, "The " + " ".join(rng.permutation([*own, *filler, rng.choice(anything)])))
        )
    return pd.DataFrame(rows, columns=["label", "text"])


def old_documents():
    return documents(*list(TOPICS)[2:])


def reviews(*topics, seed=0):
    """Shared labels: whatever the topic, a review is good or it is not."""
    rows, rng = documents(*topics, seed=seed), np.random.default_rng(seed)
    liked = rng.random(len(rows)) < 0.5
    praise, blame = (
        rng.choice(each, len(rows)) for each in (["superb", "so nice"], ["awful", "not nice"])
    )
    text = rows["text"] + " " + np.where(liked, praise, blame)
    return pd.DataFrame(
        {"task": rows["label"], "label": np.where(liked, "up", "down"), "text": text}
    )


def meetings(**options):
    rows = hbprior.simulate_meetings(**options)
    return rows.drop(columns=["task", "label"]), rows["label"], rows["task"]


def logistic_tasks(weights, n_rows, seed=0):
    """A task for each row of `weights`, whose last column is the intercept."""
    rng, task = np.random.default_rng(seed), np.repeat(np.arange(len(weights)), n_rows)
    X = rng.normal(size=(len(task), weights.shape[1] - 1))
    logits = (X * weights[task, :-1]).sum(axis=1) + weights[task, -1]
    return X, (rng.random(len(task)) < expit(logits)).astype(int), task


def shops(outcome, n_tasks=20, n_rows=40, curved=False, seed=0):
    """Each shop has its own level, and its own effect of the price about -0.6."""
    rng, task = np.random.default_rng(seed), np.repeat(np.arange(n_tasks), n_rows)
    price, size = rng.normal(size=(2, len(task)))
    X = pd.DataFrame({"price": price, "size": size, "day": rng.choice(["week", "end"], len(task))})
    score = rng.normal(1, 0.5, n_tasks)[task] + rng.normal(-0.6, 0.2, n_tasks)[task] * price
    score += 0.5 * (X["day"] == "end").to_numpy() + curved * np.where(np.abs(size) < 0.7, 1.5, -1.5)
    liking = np.c_[0 * score + 1, 2 * score - 1, 1 + size] + rng.gumbel(size=(len(task), 3))
    labels = {
        "number": 100 + 10 * (score + rng.normal(0, 0.3, len(task))),
        "count": rng.poisson(np.exp(score) * rng.gamma(4, 1 / 4, len(task))),
        "yes/no": np.where(liking[:, 1] > liking[:, 0], "yes", "no"),
        "classes": np.array(["water", "tea", "cake"])[liking.argmax(axis=1)],
    }
    return X, pd.Series(labels[outcome], name="label"), task


def tickets(n_tasks=10, seed=0):
    """A ticket escalates by its plan, by two words, and in each team by its own topic."""
    rows = documents("cars", "law", per_topic=30 * n_tasks, seed=seed)
    rng, task = np.random.default_rng(seed), np.repeat(np.arange(n_tasks), 60)
    is_paid, is_angry = rng.random((2, len(task))) < 0.5
    body = rows["text"] + np.where(is_angry, " not working now", " working now not")
    topic = np.where(rows["label"] == "cars", 1, -1) * np.where(task % 2, 1.5, -1.5)
    y = rng.random(len(task)) < expit(2 * is_paid + 4 * is_angry + topic - 3)
    return pd.DataFrame({"plan": np.where(is_paid, "paid", "free"), "body": body}), y, task


@cache
def shop_prior(outcome, curved=False):
    named = "classes" if outcome == "yes/no" else outcome
    method = hbprior.EmpiricalBayes(most_clusters=1)
    return learn(shops(outcome, curved=curved), outcome=named, method=method)


def estimator(prior):
    is_number = prior.classes_ is None
    return (hbprior.PriorRegressor if is_number else hbprior.PriorClassifier)(prior)


def learn(data, **options):
    X, y, task = data
    return hbprior.learn_prior(X, y, task=task, **options)


def prior_of(mixture, family=YES_NO):
    """For rows that are encoded already."""
    layout = plain_layout(len(mixture.mean) // family.n_scores - 1)
    return Prior(layout, family, Fixed(mixture, averaged=True), Schema(True), Origin("test"))
