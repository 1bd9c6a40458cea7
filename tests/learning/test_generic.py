from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import hbprior
from hbprior import HbpriorWarning, InputError, PriorClassifier, generic_prior
from tests import simulated

PIXELS, DIGITS = load_digits(return_X_y=True)
MANY_TOPICS = simulated.documents(*simulated.TOPICS, per_topic=30)


@pytest.fixture(scope="module")
def adapted():
    return generic_prior().adapt(MANY_TOPICS["text"])


def follows(model):
    return model.summary().facts["label_follows"]


def losses_beside_base_rate(prior, X, y, n_labels):
    model = PriorClassifier(prior, classes=np.unique(y)).fit(X[:n_labels], y[:n_labels])
    counts = np.bincount(y[:n_labels], minlength=y.max() + 1) + 1
    base = -np.log(counts / counts.sum())[y[-200:]].mean()
    return log_loss(y[-200:], model.predict_proba(X[-200:])), base


def test_two_labels_are_enough_where_the_pool_has_two_clusters(topic_task):
    X, y = topic_task
    model = PriorClassifier(generic_prior().adapt(X)).fit(X[:2], y[:2])
    assert follows(model) == "the pool's clusters"
    assert log_loss(y, model.predict_proba(X)) < 0.2
    assert model.summary().tables["hypotheses"]["share"].sum() == pytest.approx(1)


def test_a_label_that_cuts_across_the_topics_is_found_in_the_words(adapted):
    X = MANY_TOPICS["text"]
    y = X.str.contains("today|really")
    model = PriorClassifier(adapted).fit(X[:80], y[:80])
    assert follows(model) != "the pool's clusters" and model.score(X[80:], y[80:]) > 0.85


@pytest.mark.filterwarnings("ignore:So far this model")
@pytest.mark.parametrize(("n_classes", "n_labels"), [(2, 10), (2, 60), (4, 30)])
def test_coin_tosses_cost_little_more_than_the_base_rate(adapted, n_classes, n_labels):
    tosses = np.random.default_rng(0).integers(n_classes, size=(10, len(MANY_TOPICS)))
    losses = [losses_beside_base_rate(adapted, MANY_TOPICS["text"], y, n_labels) for y in tosses]
    assert np.divide(*np.mean(losses, axis=0)) < 1.1


def test_it_warns_when_it_has_found_nothing(adapted):
    y = np.random.default_rng(0).integers(2, size=100)
    with pytest.warns(HbpriorWarning, match="no better than the base rate"):
        PriorClassifier(adapted).fit(MANY_TOPICS["text"][:100], y)


def test_a_real_label_that_is_no_topic_does_no_harm(data):
    tweets = pd.read_parquet(data / "text" / "tweets.parquet").sample(frac=1, random_state=0)
    irony = tweets[tweets["task"] == "irony"][:900]
    X, y = irony["text"], irony["label"]
    prior, codes = generic_prior().adapt(X[:600]), pd.factorize(y)[0]
    losses = [losses_beside_base_rate(prior, X[k:], codes[k:], 10) for k in range(0, 120, 10)]
    assert np.divide(*np.mean(losses, axis=0)) < 1.05


def test_embeddings_of_images_need_fewer_labels_than_logistic_regression(tmp_path):
    X, y = load_digits(return_X_y=True)
    model = PriorClassifier(generic_prior().adapt(X[:900])).fit(X[:30], y[:30])
    peer = LogisticRegression(max_iter=1000).fit(X[:30], y[:30])
    assert model.score(X[900:], y[900:]) > peer.score(X[900:], y[900:]) + 0.03
    assert model.predict_proba(1000 * X[:5]) == pytest.approx(model.predict_proba(X[:5]))
    added = model.explain(X[:5]).groupby("row")["contribution"].sum()
    assert added.to_numpy() == pytest.approx(model.decision_function(X[:5]).max(axis=1))
    model.save(tmp_path / "model")
    again = hbprior.load(tmp_path / "model")
    assert again.predict_proba(X[:5]) == pytest.approx(model.predict_proba(X[:5]))
    assert len(set(hbprior.suggest(generic_prior(), X[:100], n=5))) == 5


def test_embeddings_adapt_in_the_fit_and_again_in_an_update():
    X, y = load_digits(n_class=2, return_X_y=True)
    labels = np.where(np.arange(len(y)) % 45 == 0, y, np.nan)
    whole = PriorClassifier(generic_prior()).fit(X, labels)
    parts = PriorClassifier(generic_prior()).fit(X[:200], labels[:200])
    parts.partial_fit(X[200:], labels[200:])
    assert parts.predict_proba(X) == pytest.approx(whole.predict_proba(X), abs=1e-6)


@pytest.mark.parametrize(
    ("X", "said"),
    [(np.ones((2, 3)), "embeddings of 4"), (["a"], "embeddings of 4"), ([[np.nan] * 4], "missing")],
)
def test_rows_unlike_the_embeddings_are_refused(X, said):
    model = PriorClassifier(generic_prior()).fit(np.eye(4), [0, 1, 0, 1])
    with pytest.raises(InputError, match=said):
        model.predict(X)


def test_with_an_encoder(encoder, topic_task):
    X, y = topic_task
    model = PriorClassifier(generic_prior(encoder=encoder).adapt(X)).fit(X[:2], y[:2])
    assert model.summary().facts["encoder"] == encoder and model.score(X, y) > 0.95


def fitted_under(gate, prior, y=DIGITS[:7] % 2):
    prior = replace(prior, belief=replace(prior.belief, gate=gate))
    return PriorClassifier(prior).fit(PIXELS[:7], y)


@pytest.fixture(scope="module")
def on_pixels():
    return generic_prior().adapt(PIXELS[:100])


@pytest.mark.parametrize(
    "setting",
    ["few_unlabelled", "evidence_scale", "base_rate_scale", "reference_mode", "bimodal", "hedge"],
)
def test_the_file_holds_each_constant_of_the_gate(setting, on_pixels, tmp_path):
    gate, X = on_pixels.belief.gate, PIXELS[100:120]
    model = fitted_under(replace(gate, **{setting: getattr(gate, setting) // 2}), on_pixels)
    model.save(tmp_path / "model")
    p = hbprior.load(tmp_path / "model").predict_proba(X)
    assert p == pytest.approx(model.predict_proba(X))
    assert p != pytest.approx(fitted_under(gate, on_pixels).predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_hedge_mixes_the_base_rate_in_by_the_gates_doubt(n_classes, on_pixels):
    gate, X = on_pixels.belief.gate, PIXELS[100:120]
    y, unevenness = {2: ([0] * 6 + [1], 5 / 7), 3: ([0] * 5 + [1, 2], 4 / 7)}[n_classes]
    hedged, bare = (fitted_under(replace(gate, hedge=hedge), on_pixels, y) for hedge in (30, 0))
    doubt = 30 * unevenness * bare.as_fitted().mixture_weights[-1]
    base_rate = (np.bincount(y) + 1) / (7 + n_classes)
    expected = (7 * bare.predict_proba(X) + doubt * base_rate) / (7 + doubt)
    assert doubt > 0.1 and hedged.predict_proba(X) == pytest.approx(expected)


def test_four_labels_on_real_reviews_cost_little_more_than_the_base_rate(data):
    reviews = pd.read_parquet(data / "text" / "reviews.parquet").sample(frac=1, random_state=0)
    video = reviews[reviews["task"] == "video"][:600]
    X, codes = video["text"].str[:400], pd.factorize(video["label"])[0]
    prior = generic_prior().adapt(X[:400])
    losses = [losses_beside_base_rate(prior, X[k:], codes[k:], 4) for k in range(0, 48, 4)]
    assert np.divide(*np.mean(losses, axis=0)) < 1.06


def test_the_gate_finds_its_features_by_name(on_pixels):
    gate, X = on_pixels.belief.gate, PIXELS[100:120]
    backward = {"learned_on": gate.learned_on[:, ::-1], "features": gate.features[::-1]}
    turned = replace(gate, weights=gate.weights[::-1], **backward)
    first, second = (fitted_under(each, on_pixels).predict_proba(X) for each in (gate, turned))
    assert first == pytest.approx(second)
    with pytest.raises(ValueError, match="features that are known"):
        replace(gate, features=("moon", *gate.features[1:]))
