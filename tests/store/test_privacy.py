"""A prior that is saved or handed on reveals nobody. The rows are simulated."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import EmpiricalBayes, MultiTaskRegressor, PriorRegressor
from tests.simulated import learn

LINEAR = EmpiricalBayes(trees=False, most_clusters=1)
PLAIN_NOISE = EmpiricalBayes(trees=False, most_clusters=1, noise="plain")
pytestmark = pytest.mark.filterwarnings("ignore::hbprior.messages.HbpriorWarning")


def people(n_common=30):
    """Some have five rows, and those whose names are secret have from one to four."""
    rng, sizes = np.random.default_rng(0), [5] * n_common + [1, 2, 3, 4] * 40
    names = np.array([f"{'open' if size == 5 else 'secret'}-{k}" for k, size in enumerate(sizes)])
    person = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    X = pd.DataFrame({"who": names[person], "x": rng.normal(size=len(person))})
    y = 3 * rng.normal(size=len(sizes))[person] + X["x"] + rng.normal(size=len(X)) / 3
    return X, y, np.arange(len(X)) % 25


def everything_in(prior, tmp_path):
    prior.save(tmp_path / "prior")
    with zipfile.ZipFile(tmp_path / "prior") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    return saved + pickle.dumps(prior) + repr(prior.summary().to_dict()).encode()


def effects_in(model, X):
    return model.predict(X) - model.predict(X.assign(who="nobody"))


@pytest.mark.parametrize("groups", [["who"], []], ids=["group", "wide category"])
@pytest.mark.parametrize("n_common", [0, 120])
def test_levels_with_under_five_rows_count_as_new(groups, n_common, tmp_path):
    X, y, task = people(n_common)
    many = MultiTaskRegressor(groups=groups, method=LINEAR).fit(X.assign(task=task), y)
    many.save(tmp_path / "model")
    many, is_open = hbprior.load(tmp_path / "model"), X["who"].str.startswith("open")
    for prior in (learn((X, y, task), groups=groups, method=LINEAR), many.prior_):
        assert b"secret" not in everything_in(prior, tmp_path)
        effects = effects_in(hbprior.load(tmp_path / "prior"), X)
        assert effects[~is_open] == pytest.approx(0, abs=1e-9)
        assert not n_common or np.corrcoef(effects[is_open], y[is_open])[0, 1] > 0.8
    # The model is like the data, and keeps all.
    assert np.corrcoef(effects_in(many, X.assign(task=task))[~is_open], y[~is_open])[0, 1] > 0.5


def test_a_wide_category_keeps_no_effects_by_fold():
    prior = learn(people(120), method=LINEAR)
    assert not prior.layout["levels of who"].by_fold.size


def test_a_fit_learns_new_levels_and_its_prior_does_not(tmp_path):
    X, y, task = people()
    prior = learn((X[task > 0], y[task > 0], task[task > 0]), groups=["who"], method=LINEAR)
    X, y = X[task == 0], y[task == 0]
    model = PriorRegressor(prior).fit(X[:10], y[:10]).partial_fit(X[10:], y[10:])
    assert model.predict(X) == pytest.approx(PriorRegressor(prior).fit(X, y).predict(X), abs=1e-6)
    assert model.score(X, y) > 0.9
    assert b"secret" not in everything_in(model.prior_, tmp_path)


def test_tasks_with_their_own_labels_keep_no_rare_id(tmp_path):
    X, y, task = people()
    prior = learn((X, y > 0, task), groups=["who"], labels="own", method=LINEAR)
    assert b"secret" not in everything_in(prior, tmp_path)


def test_rows_of_no_weight_stand_behind_nothing(tmp_path):
    X, y, task = people()
    weight = 1 - (X["who"].eq("open-0") & X["who"].duplicated())
    prior = learn((X, y, task), groups=["who"], sample_weight=weight, method=LINEAR)
    assert b"open-0" not in everything_in(prior, tmp_path)


def test_the_addresses_on_file(data, tmp_path):
    rows = pd.read_csv(data / "misread/one-row-a-person.csv")
    prior = learn((rows[["who"]], rows["label"], rows["task"]), groups=["who"], outcome="number")
    assert b"@" not in repr(prior.summary().to_dict()).encode()
    assert b"example.org" not in everything_in(prior, tmp_path)
    assert np.ptp(prior.predict(rows[["who"]])) == 0


def along_time(times, task):
    """With a wave that all tasks share, a shock at each time, and a walk of each task's own."""
    rng, period = np.random.default_rng(0), np.unique(times, return_inverse=True)[1]
    walks = rng.normal(0, 0.2, (task.max() + 1, period.max() + 1)).cumsum(axis=1)[task, period]
    wave = 4 * np.sin(times / 8)
    y = wave + rng.normal(size=len(times))[period] + walks + rng.normal(0, 0.2, len(times))
    return pd.DataFrame({"t": times}), y, wave


def test_a_period_with_one_row_is_not_told_from_its_neighbours():
    task, times = np.indices((12, 40)).reshape(2, -1)
    is_kept = (times != 20) | (task == 0)
    task, times = task[is_kept], times[is_kept]
    X, y, _ = along_time(times, task)
    levels = []
    for pay in (0, 1.5):
        prior = learn((X, y + pay * (times == 20), task), time="t", method=PLAIN_NOISE)
        levels.append(prior.predict(pd.DataFrame({"t": [19, 20, 21]})))
        assert 20 not in prior.random_effects.blocks[0].known.time
    before, at, after = levels[1] - levels[0]
    assert abs(at - (before + after) / 2) < 0.05


@pytest.mark.parametrize("n_times", [50, 400])  # few enough to be kept jointly, and more
def test_rows_at_times_of_their_own_still_give_the_shared_level(n_times):
    times, task = np.linspace(0, 100, n_times).repeat(2), np.arange(2 * n_times) % 9
    X, y, wave = along_time(times, task)
    prior = learn((X, y, task), time="t", method=LINEAR)
    assert len(prior.random_effects.blocks[0].known.time) == n_times // 3
    assert np.std(prior.predict(X) - wave) < 0.3 * wave.std()
    low, high = prior.predict_interval(X).T
    assert np.mean((low < y) & (y < high)) > 0.8
