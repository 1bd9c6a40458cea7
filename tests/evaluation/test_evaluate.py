import json

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import log_loss, roc_auc_score

import hbprior
from hbprior import InputError
from hbprior.data.gathering import gather_tasks
from hbprior.evaluation.episodes import draw_folds
from hbprior.evaluation.metrics import metrics
from tests import simulated


def evaluate(data, **options):
    X, y, task = data
    return hbprior.evaluate(
        X, y, task=task, **{"sizes": [2, 16], "folds": 2, "episodes": 60} | options
    )


@pytest.fixture(scope="module")
def result():
    return evaluate(simulated.meetings())


def test_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    logits, y = rng.normal(size=50).round(1) + 0.01, rng.integers(2, size=50)
    expected = (
        log_loss(y, special.expit(logits)),
        ((logits > 0) != y).mean(),
        roc_auc_score(y, logits),
    )
    assert metrics(logits[None], y[None]) == pytest.approx(expected)


def test_paired_tests_match_scipy(result):
    losses = result.scores.query("n_labels == 16").pivot(
        index="task", columns="model", values="log_loss"
    )
    [found] = result.comparisons.query(
        "n_labels == 16 and baseline == 'pooled' and metric == 'log_loss'"
    )["p_value"]
    assert found == pytest.approx(
        stats.ttest_rel(losses["prior"], losses["pooled"], alternative="less").pvalue
    )


def test_held_out_tasks_and_test_rows_stay_apart():
    old = simulated.old_documents()
    for tasks, text in (
        (gather_tasks(*simulated.meetings()), False),
        (gather_tasks(old["text"], old["label"]), True),
    ):
        for known, trials in draw_folds(tasks, 8, 2, 40, np.random.default_rng(0)):
            for trial in trials:
                assert trial.task not in known
                for train, test in zip(trial.train, trial.test, strict=True):
                    assert not set(test) & set(trial.pool if text else train)


def test_the_verdict_when_it_helps(result):
    assert (
        result.verdict.startswith("The prior helps.") and "2 labels with it match" in result.verdict
    )
    pooled = {"pooled", "shrunk", "pooled + intercept", "trees + intercept"}
    assert set(result.curves["model"]) == {"prior", "alone", *pooled}
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["verdict"] == result.verdict


def test_the_verdict_when_pooling_does_as_well():
    same = simulated.logistic_tasks(np.tile([2.0, -1, 0], (12, 1)), 60)
    assert "but pooling does" in evaluate(same).verdict


def test_the_verdict_when_there_is_nothing_to_learn():
    noise = simulated.logistic_tasks(np.zeros((12, 3)), 60)
    assert evaluate(noise, labels="shared").verdict.startswith("The prior does not help.")


def test_too_few_tasks_or_rows_are_explained():
    with pytest.raises(InputError, match="at least three tasks"):
        evaluate(simulated.meetings(researchers=2, military=0))
    with pytest.raises(InputError, match="Ask for fewer labels"):
        evaluate(simulated.meetings(invitations=10))


@pytest.mark.filterwarnings("ignore:The tasks use the same two labels")
def test_tasks_too_small_to_score_are_counted(result):
    X, y, task = simulated.meetings(researchers=5, military=0, invitations=30)
    found = evaluate((X[:-20], y[:-20], task[:-20]), method="ensemble", labels="shared")
    assert "4 of the 5 tasks" in found.verdict and "rests on" not in result.verdict
    assert found.summary().facts["tasks_too_small_to_score"] == 1
