"""The layout's rules, and that every example in the manual and in models/ runs."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import hbprior

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A fence marked `sh` is not run: it installs software, or needs the reader's own files.
EXAMPLE = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert all(getattr(hbprior, name).__doc__ and name in reference for name in hbprior.__all__)


def test_links_lead_somewhere():
    for page in [*PAGES, *ROOT.glob("models/*/README.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.filterwarnings("default::hbprior.messages.HbpriorWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        else:
            done = subprocess.run(
                ["bash", "-ec", code], capture_output=True, text=True, check=False
            )
            assert done.returncode == 0, done.stderr


@pytest.mark.filterwarnings("default::hbprior.messages.HbpriorWarning")
@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("models/*/fit.py")), ids=lambda path: path.parent.name
)
def test_each_models_fit_script_beats_chance(script, capsys):
    runpy.run_path(str(script))
    assert float(re.findall(r"Accuracy.*: ([\d.]+)", capsys.readouterr().out)[-1]) > 0.6
