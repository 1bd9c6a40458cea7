from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import log_expit
from sklearn.preprocessing import normalize

import hbprior
from hbprior import Blocks, InputError, PriorClassifier
from hbprior.inference.runtime import compiled
from hbprior.learning.text import episodes, tuning
from hbprior.text.reader import Encoders
from tests import simulated


def with_reader(prior, **settings):
    reader = replace(prior.layout.reader, **settings)
    return replace(prior, layout=replace(prior.layout, reader=reader))


def test_two_labels_and_a_pool_sort_unseen_documents(text_prior, topic_task):
    X, y = topic_task
    unseen = simulated.documents("space", "cooking", seed=2)
    model = PriorClassifier(text_prior).fit(X, y.where(y.index < 2))
    assert model.score(unseen["text"], unseen["label"]) > 0.95
    assert model.predict(["a spacecraft on Mars", "roast the potatoes"]).tolist() == [
        "space",
        "cooking",
    ]


def test_the_pool_covariance_block_is_pca_of_the_joint_view(text_prior, topic_task):
    adapted = text_prior.adapt(topic_task[0]).layout
    rows = adapted.through(adapted.reader.read(topic_task[0]))
    points = adapted["geometry"].points(rows)
    joint = np.c_[points.words.toarray(), points.vectors]
    centred = normalize(joint - joint.mean(axis=0))
    left, strengths, _ = np.linalg.svd(centred, full_matrices=False)
    expected = (left * strengths**4)[:, :32] @ left[:, :32].T
    block = rows.columns["geometry"][:, adapted["geometry"].blocks["pool covariance"]]
    assert block @ block.T == pytest.approx(expected / np.diag(expected).mean(), abs=1e-4)


@pytest.mark.parametrize("name", ["text_prior", "review_prior"])
def test_the_tuned_loss_is_the_classifiers_and_its_gradient_is_right(name, request):
    prior, rows = request.getfixturevalue(name), simulated.reviews("space", "cooking", seed=4)
    prior, y = prior.adapt(rows["text"][:60]), (rows["label"] == "up").to_numpy(dtype=int)
    encoded, train, test = prior.layout.encode(rows["text"]), np.arange(10), np.arange(60, 120)
    episode = episodes._episode(prior.layout, encoded, y, train, test, episodes.WHOLE)
    belief = prior.belief
    log_psi = np.c_[np.log(belief.psi[0]), belief.slopes[0]]
    settings = tuning.Settings(log_psi, belief.log_calibration, np.array(belief.pooled_weight))

    def loss(settings):
        moved = belief.single(*settings, context_range=np.array([[-9], [9]]))
        logits = (
            PriorClassifier(replace(prior, belief=moved))
            .fit(rows["text"][:10], rows["label"][:10])
            .decision_function(rows["text"][60:])
        )
        margins = (2 * y[test] - 1) * logits
        return -(0.998 * log_expit(margins) + 0.002 * log_expit(-margins)).mean()

    value, gradient = compiled(jax.value_and_grad(tuning.episode_loss))(settings, episode)
    assert value == pytest.approx(loss(settings), rel=1e-4)
    for field, slope in gradient._asdict().items():
        step = 1e-5 * np.random.default_rng(0).normal(size=slope.shape)
        up, down = (
            loss(settings._replace(**{field: getattr(settings, field) + sign * step}))
            for sign in (1, -1)
        )
        assert (slope * step).sum() == pytest.approx((up - down) / 2, rel=2e-3, abs=1e-10)


def test_adapting_replaces_the_earlier_pool(text_prior, topic_task):
    X = topic_task[0]
    again = text_prior.adapt(simulated.old_documents()["text"]).adapt(X)
    assert (again.layout.encode(X) != text_prior.adapt(X).layout.encode(X)).nnz == 0


def test_a_large_pool_keeps_every_word_but_few_anchors(text_prior, topic_task):
    X, y = topic_task
    adapted = with_reader(text_prior, most_anchors=50).adapt([*X, "zeppelin"])
    assert len(adapted.layout["geometry"].axes) == 50 and "zeppelin" in adapted.feature_names
    assert PriorClassifier(adapted).fit(X[:2], y[:2]).score(X, y) > 0.9


@pytest.mark.parametrize(
    "pool", [[], [""], ["moon"], ["moon"] * 9, ["1", "2", "3"], ["moon", "oven", "moon!", "oven!"]]
)
def test_degenerate_pools_still_work(text_prior, pool):
    model = PriorClassifier(text_prior.adapt(pool)).fit(
        ["moon rocket", "oven flour"], ["space", "food"]
    )
    assert model.predict(["rocket", "flour"]).tolist() == ["space", "food"]
    assert np.isfinite(model.predict_proba(["", "???"])).all() and model.summary().tables


def test_shared_labels_classify_with_no_labels_whatever_the_pool(review_prior):
    new = simulated.reviews("space", seed=3)
    p = review_prior.predict_proba(new["text"])
    assert (review_prior.classes_[p.argmax(axis=1)] == new["label"]).mean() > 0.95
    assert review_prior.adapt(new["text"]).predict_proba(new["text"]) == pytest.approx(p)


def test_many_classes(text_prior):
    rows = simulated.documents("space", "cooking", "law", "cars", per_topic=30, seed=7)
    model = PriorClassifier(text_prior).fit(rows["text"], rows["label"].where(rows.index < 4))
    assert model.score(rows["text"], rows["label"]) > 0.9
    assert model.predict_interval(rows["text"]).shape == (120, 4, 2)


def test_other_word_vectors_are_refused(text_prior):
    other = with_reader(text_prior, encoders=Encoders("other"))
    with pytest.raises(InputError, match="other word vectors"):
        other.adapt(["moon"])


def test_a_folder_without_an_encoder_and_a_table_are_refused(tmp_path):
    old = simulated.old_documents()
    with pytest.raises(InputError, match=r"tokenizer\.json"):
        hbprior.learn_prior(old["text"], old["label"], method=Blocks(encoder=tmp_path))
    with pytest.raises(InputError, match="is for text"):
        simulated.learn(simulated.meetings(), method="blocks")


def test_a_sentence_encoder_is_used_recorded_and_checked(
    encoder, topic_task, tmp_path, monkeypatch
):
    (X, y), old = topic_task, simulated.old_documents()
    hbprior.learn_prior(old["text"], old["label"], method=Blocks(encoder=encoder)).save(
        tmp_path / "prior"
    )
    prior = hbprior.load(tmp_path / "prior")
    model = PriorClassifier(prior.adapt(X)).fit(X[:2], y[:2])
    terms = model.explain(X)
    assert model.score(X, y) > 0.95 and "(sentence encoder)" in set(terms["feature"])
    assert terms.groupby("row")["contribution"].sum().to_numpy() == pytest.approx(
        model.decision_function(X)
    )
    encoders = prior.layout.reader.encoders
    with pytest.raises(InputError, match="not the one"):
        with_reader(prior, encoders=replace(encoders, probe=encoders.probe[::-1])).adapt(["moon"])
    monkeypatch.setenv("HBPRIOR_ENCODER", str(tmp_path))
    with pytest.raises(InputError, match="needs its sentence encoder"):
        model.predict(X)


def test_the_generic_prior_sorts_a_corpus_that_it_never_saw(data):
    pages, errors = (
        pd.read_parquet(data / "text" / "dmoz.parquet").sample(frac=1, random_state=0),
        [],
    )
    for pair in np.reshape(list(pages["label"].unique()[:12]), (6, 2)):
        own = pages[pages["label"].isin(pair)]
        pool, test = own[:400], own[400:]
        labels = pool["label"].where(pool.groupby("label").cumcount() < 2)
        errors.append(
            1
            - PriorClassifier(hbprior.generic_prior())
            .fit(pool["text"], labels)
            .score(test["text"], test["label"])
        )
    assert np.mean(errors) < 0.1
