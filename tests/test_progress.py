import sys
from types import SimpleNamespace

import pytest

import hbprior
from hbprior import messages


@pytest.fixture
def shown(monkeypatch):
    """What a notebook is asked to draw."""
    found = []
    handle = SimpleNamespace(
        display=lambda html: found.append(("new", html)),
        update=lambda html: found.append(("again", html)),
    )
    display = SimpleNamespace(HTML=str, DisplayHandle=lambda: handle)
    for name in ("ipykernel", "IPython", "IPython.display"):
        monkeypatch.setitem(sys.modules, name, display)
    return found


def test_a_notebook_shows_nothing_of_short_work(shown):
    assert [*messages.track("abc", "Spelling", 3)] == [*"abc"]
    assert not shown


def test_a_notebook_shows_one_bar_for_long_work_and_then_clears_it(shown, monkeypatch):
    monkeypatch.setattr(messages, "_SECONDS_A_FRAME", 0)
    assert [*messages.track("ab", "Spelling", 2)] == [*"ab"]
    assert shown == [
        ("new", '<progress value="0" max="2"></progress> Spelling'),
        ("again", '<progress value="1" max="2"></progress> Spelling'),
        ("again", ""),
    ]


def test_fitting_many_tasks_is_tracked(shown, monkeypatch):
    monkeypatch.setattr(messages, "_SECONDS_A_FRAME", 0)
    rows = hbprior.simulate_meetings(researchers=2, military=2)
    X, y = rows.select_dtypes("number").assign(task=rows["task"]), rows["label"]
    names = [*X][:-1]
    prior = hbprior.GaussianPrior(0, 1, feature_names=names)
    uneven = X.assign(task=[0] * (len(X) - 10) + [*range(1, 11)])
    hbprior.MultiTaskClassifier(prior).fit(uneven, y)
    assert "Fitting the tasks" in shown[0][1]
