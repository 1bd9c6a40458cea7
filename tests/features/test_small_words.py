"""Labels that hang on "not", "off", "bill" or a number."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import hbprior
from hbprior import PriorClassifier, generic_prior
from hbprior.data.tasks import draw_labels
from hbprior.text.vocabulary import ENGLISH, Lexicon
from tests import simulated


def test_numbers_single_letters_and_a_contracted_not_are_words():
    text = "It's plan B: I can’t pay 42"
    assert ENGLISH.words_in(text) == ["it", "plan", "b", "i", "can", "not", "pay", "42"]
    assert Lexicon(()).words_in(text) == ["it", "plan", "can", "pay"]
    assert not ENGLISH.is_stop(["not", "no", "on", "off", "bill", "interest", "two"]).any()


@pytest.mark.parametrize(
    "words", [("on", "off"), ("not", ""), ("bill", "interest"), ("404", "500"), ("b", "c")]
)
def test_a_label_that_hangs_on_a_small_word_is_learned(words):
    topics = simulated.documents(*simulated.TOPICS, per_topic=30)["text"]
    y = np.arange(len(topics)) % 2
    X = topics.str.split().str[:4].str.join(" ") + " " + np.take(words, y)
    model = PriorClassifier(generic_prior().adapt(X[:200])).fit(X[:20], y[:20])
    assert model.score(X[200:], y[200:]) > 0.9
    reasons = model.explain(X[200::2], top=1)["feature"]
    assert reasons[~reasons.str.startswith("(")].mode()[0] in words


def test_on_and_off_are_told_apart_as_well_as_by_word_counts(data):
    rows = pd.read_parquet(data / "text" / "assistant.parquet")
    rows = rows[rows["intent"].str.startswith("wemo")].sample(frac=1, random_state=0)
    X, y = rows["text"].to_numpy(object), pd.factorize(rows["intent"])[0]
    ours = PriorClassifier(generic_prior().adapt(X[:80]))
    peer = make_pipeline(CountVectorizer(), LogisticRegression())
    draws = [draw_labels(y[:80], 20, rng, 0.5) for rng in np.random.default_rng(0).spawn(10)]
    accuracy = {
        name: np.mean([model.fit(X[drawn], y[drawn]).score(X[80:], y[80:]) for drawn in draws])
        for name, model in {"ours": ours, "peer": peer}.items()
    }
    assert accuracy["ours"] > accuracy["peer"] - 0.03


@pytest.mark.parametrize(("lexicon", "is_another_row"), [(ENGLISH, True), (Lexicon(()), False)])
def test_a_saved_prior_keeps_its_rules_for_words(lexicon, is_another_row, tmp_path):
    prior = generic_prior()
    reader = replace(prior.layout.reader, lexicon=lexicon)
    replace(prior, layout=replace(prior.layout, reader=reader)).save(tmp_path / "prior")
    X = ["error 404", "error 500", "all is well"]
    model = PriorClassifier(hbprior.load(tmp_path / "prior")).fit(X, ["bad", None, "good"])
    first, second, _ = model.predict_proba(X)[:, 0]
    assert (first != pytest.approx(second)) == is_another_row
    assert (hbprior.suggest(model, X[:2], n=1, goal="find", target="bad") == [1]) == is_another_row
