"""`help()` serves every public name: its arguments, what it returns, and an example that runs."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import hbprior
from hbprior import hierarchical, papers

HOMES = hbprior, hierarchical, papers
PUBLIC = {name: getattr(home, name) for home in HOMES for name in home.__all__}
REFERENCE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
LISTED = set(re.findall(r"`(\w+)", REFERENCE))


def members(public):
    """The methods and properties that hbprior defines and the reference lists."""
    for name, member in inspect.getmembers(public) if inspect.isclass(public) else ():
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if name in LISTED and inspect.isfunction(function) and "hbprior" in function.__module__:
            yield member


def unexplained(function):
    """The arguments, and the result, that its docstring does not describe."""
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    missing = [it for it in signature.parameters if not re.search(rf"\b{it}\b", text)]
    gives = inspect.isfunction(function) and signature.return_annotation not in (None, "None")
    return {*missing, *["Returns"] * (gives and "Returns:" not in text)} - {"self"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in hierarchical.__all__))
        for name in PUBLIC
    ],
)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for each in (PUBLIC[name], *members(PUBLIC[name])):
        runner.run(doctest.DocTestParser().get_doctest(each.__doc__ or "", {}, name, None, 0))
    assert not runner.failures


@pytest.mark.parametrize("name", PUBLIC)
def test_help_gives_arguments_results_and_an_example(name):
    public, own = PUBLIC[name], [*members(PUBLIC[name])]
    assert doctest.DocTestParser().get_examples(public.__doc__ or "")
    assert [each for each in own if not inspect.getdoc(each)] == []
    functions = filter(inspect.isfunction, (public, *own))
    assert {each.__name__: gaps for each in functions if (gaps := unexplained(each))} == {}
