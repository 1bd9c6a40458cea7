import re

import pytest
from matplotlib.figure import Figure

import hbprior
from tests import simulated

HOSTILE = "<b>x</b> $\\frac{$ \x1b[2J"


@pytest.fixture(scope="module")
def result():
    X, y, task = simulated.meetings(researchers=6, military=0)
    X = X.rename(columns={"hours": HOSTILE})
    return hbprior.evaluate(X, y, task=HOSTILE + task, sizes=[2, 8], folds=2, episodes=12)


def test_the_page_is_self_contained_with_the_verdict_first_and_names_as_text(result, tmp_path):
    result.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.index(result.verdict.split(".")[0]) < page.index("<img")
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>x" not in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 5


def test_names_stay_text_in_a_terminal_and_a_notebook(result):
    assert "\x1b" not in str(result.prior) and "<b>x</b>" in str(result.prior)
    assert "<b>x" not in result.prior._repr_html_()


def test_curves_are_drawn_on_the_callers_axes(result):
    ax = Figure().subplots()
    assert result.plot("error", ax=ax) is ax.figure
    assert (
        ax.lines[0].get_ydata().tolist()
        == result.curves.query("model == 'prior'")["error"].tolist()
    )


def test_the_legend_is_clear_of_the_curves(result):
    figure = result.plot("log_loss")
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert ax.bbox.y1 <= ax.get_legend().get_window_extent().y0 < figure.bbox.y1


@pytest.mark.slow
def test_a_text_page_shows_related_words(tmp_path):
    old = simulated.old_documents()
    hbprior.evaluate(old["text"], old["label"], sizes=[2], folds=2, episodes=8).report(
        tmp_path / "page"
    )
    assert "Related words" in (tmp_path / "page").read_text("utf-8")
