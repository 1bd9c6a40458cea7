"""`assess` when the classes' shares have moved. The rows are simulated."""

import numpy as np
import pytest

from hbprior import PriorClassifier, generic_prior
from tests import simulated

pytestmark = pytest.mark.filterwarnings("ignore:The labelled rows are unlike")


def table(n_rows, share, separation, rng):
    y = (rng.random(n_rows) < share).astype(int)
    return rng.normal(size=(n_rows, 3)) + np.outer(y, [separation, 0, 0]), y


def assessed(share, separation, n_runs, **options):
    """For each run: the true share, then the estimate and its interval."""
    runs = []
    for rng in np.random.default_rng(0).spawn(n_runs):
        model = PriorClassifier().fit(*table(80, 0.5, separation, rng))
        X, y = table(200, share, separation, rng)
        runs.append([y.mean(), *model.assess(X, **options).loc["share_1"]])
    return np.transpose(runs)


def test_a_good_model_follows_a_share_that_falls():
    truth, estimate, low, high = assessed(0.1, 2.5, 20)
    assert np.mean((low < truth) & (truth < high)) >= 0.85
    assert np.abs(estimate - truth).mean() < 0.06 and np.mean(high - low) < 0.3


def test_a_weak_model_cannot_rule_a_move_out():
    truth, _, low, high = assessed(0.1, 0.3, 20)
    assert np.mean((low < truth) & (truth < high)) >= 0.85


def test_within_one_population_the_intervals_are_no_wider_than_they_need_be():
    truth, estimate, low, high = assessed(0.5, 0.3, 40, same_population=True)
    error = np.sqrt(np.mean((estimate - truth) ** 2))
    assert np.mean(high - low) == pytest.approx(2 * 1.645 * error, rel=0.25)


def test_a_prior_for_text_tells_its_pool_from_a_later_batch():
    pool, later = (simulated.documents("space", "cooking", per_topic=100, seed=s) for s in (0, 1))
    tosses = np.random.default_rng(0).integers(2, size=40)
    with pytest.warns(UserWarning, match="no better than the base rate"):
        weak = PriorClassifier(generic_prior().adapt(pool["text"])).fit(pool["text"][:40], tosses)
    _, low, high = weak.assess(pool["text"][40:]).loc["share_1"]
    assert high - low < 0.3
    _, low, high = weak.assess(later["text"]).loc["share_1"]
    assert high - low > 0.6
