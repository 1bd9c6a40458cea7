"""The manual's figures are those of the results files, and `make results` makes them all."""

import ast
import re
import shutil

import pytest

from experiments import __main__ as runner
from experiments import manual
from experiments.manual import cells
from experiments.paths import RESULTS, ROOT
from experiments.sections import PARTS, SECTIONS

PAGE = (ROOT / "docs" / "results.md").read_text("utf-8")
FIGURES = PAGE.partition("## Data")[0]


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_each_table_is_that_of_its_results_file(page):
    text = page.read_text("utf-8")
    assert manual.MARKED_TABLE.search(text)
    assert manual.with_current_tables(text).splitlines() == text.splitlines()


def test_a_changed_result_changes_the_page(tmp_path, monkeypatch):
    shutil.copytree(RESULTS, tmp_path, dirs_exist_ok=True)
    losses = cells.read("many-tasks")
    losses.assign(hbprior=1.01 * losses["hbprior"]).to_csv(tmp_path / "many-tasks.csv")
    monkeypatch.setattr(cells, "RESULTS", tmp_path)
    assert manual.with_current_tables(PAGE) != PAGE


def test_no_table_of_figures_is_written_by_hand():
    assert "|---" in FIGURES and "|" not in manual.MARKED_TABLE.sub("", FIGURES)


def test_each_section_has_the_functions_that_make_it():
    headings = re.findall(r"^## (.*)", FIGURES, re.MULTILINE)
    assert [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings] == [
        *SECTIONS
    ]
    for module, function in (part.split(".") for part in PARTS):
        source = ast.parse((ROOT / "experiments" / f"{module}.py").read_text("utf-8"))
        assert function in {getattr(node, "name", None) for node in source.body}


def test_a_run_that_was_stopped_goes_on_and_the_next_starts_anew(tmp_path, monkeypatch):
    """Each simulated part notes that it ran, and the second fails until it is mended."""
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "__init__.py").touch()
    (tmp_path / "experiments" / "parts.py").write_text(
        "def first(): print('first', file=open('ran', 'a'))\n"
        "def second(): open('mended'); print('second', file=open('ran', 'a'))\n"
    )
    cache = tmp_path / "cache"
    places = {"ROOT": tmp_path, "CACHE": cache, "FINISHED": cache / "finished"}
    for name, value in (places | {"PARTS": ["parts.first", "parts.second"]}).items():
        monkeypatch.setattr(runner, name, value)
    monkeypatch.setattr(runner.versions, "record", lambda: None)
    monkeypatch.setattr(runner.manual, "rewrite", lambda: None)
    monkeypatch.setattr("sys.argv", ["experiments"])

    with pytest.raises(SystemExit, match=r"parts\.second failed"):
        runner.main()
    (tmp_path / "mended").touch()
    runner.main()
    runner.main()
    assert (tmp_path / "ran").read_text().split() == ["first", "second", "first", "second"]
