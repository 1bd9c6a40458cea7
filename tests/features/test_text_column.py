import numpy as np
import pytest
from sklearn.metrics import log_loss

import hbprior
from hbprior import EmpiricalBayes, HbpriorWarning, InputError, PriorClassifier
from tests.cli.running import run, table
from tests.simulated import learn, tickets

LINEAR = EmpiricalBayes(trees=False)


@pytest.fixture(scope="module")
def prior():
    return learn(tickets(), text_features=["body"], method=LINEAR, labels="shared")


def test_shared_words_carry_over_and_a_tasks_own_topic_is_learned(prior):
    with pytest.warns(HbpriorWarning, match="text_features="):
        without = learn(tickets(), method=LINEAR)
    X, y, task = tickets(seed=1)
    X, y = X[task % 2 == 0], y[task % 2 == 0]
    model = PriorClassifier(prior).fit(X[:20], y[:20])
    blind, shared, own = (
        log_loss(y[20:], it.predict_proba(X[20:])) for it in (without, prior, model)
    )
    assert own < 0.9 * shared < 0.8 * blind
    parts = model.explain(X)
    assert set(parts["feature"]) >= {"plan", "body"}
    assert parts.groupby("row")["contribution"].sum().to_numpy() == pytest.approx(
        model.decision_function(X)
    )


def test_a_gap_is_an_empty_document(prior):
    X = tickets(1)[0][:2]
    assert (
        prior.predict_proba(X.assign(body=None)) == prior.predict_proba(X.assign(body=""))
    ).all()


def test_it_serves_for_a_number_and_with_no_other_column():
    X, _, task = tickets()
    y = 5 * X["body"].str.endswith("not") + np.random.default_rng(0).normal(size=len(X))
    found = learn((X[["body"]], y, task), text_features="body", method=LINEAR).predict(X[["body"]])
    assert np.std(found - y) < 1.3


def test_the_commands_give_what_the_library_does(prior, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, task = tickets()
    X.assign(task=task, label=y.astype(int)).to_csv("old.csv", index=False)
    run("learn old.csv --text-feature body --labels shared --no-trees -o prior.hbp")
    found = table(run("predict prior.hbp old.csv"))["p_1"].to_numpy()
    assert found == pytest.approx(prior.predict_proba(X)[:, 1], abs=1e-6)
    run("fit old.csv --task task --text-feature body -o model.hbp")
    assert hbprior.load("model.hbp").text_features == ("body",)
    assert "--text-feature" in run("learn old.csv --text-feature title -o x", status=2).stderr


def test_a_column_that_is_not_there_is_named():
    with pytest.raises(InputError, match="text_features names 'title'"):
        learn(tickets(), text_features=["title"])
