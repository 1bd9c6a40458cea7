"""The rules of the source's layout."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import hbprior
from hbprior.families.catalogue import FAMILIES
from tests.fixtures import make

ROOT = Path(__file__).parents[1]
# Folders on one line may import from each other: a table can have a column of text.
TIERS = [
    ["families"],
    ["latent"],
    ["features", "text"],
    ["data"],
    ["inference"],
    ["summaries"],
    ["learning"],
    ["papers"],
    ["store"],
    ["report"],
    ["estimators"],
    ["files"],
    ["evaluation"],
    ["hierarchical"],
    ["labelling"],
    ["cli"],
]
LAYERS = [layer for tier in TIERS for layer in tier]
SOURCES = sorted((ROOT / "hbprior").rglob("*.py"))


def parsed(path):
    return ast.parse(path.read_text("utf-8"))


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_imports_only_from_those_before_it(layer):
    source = "".join(path.read_text("utf-8") for path in (ROOT / "hbprior" / layer).rglob("*.py"))
    [tier] = (tier for tier in TIERS if layer in tier)
    later = LAYERS[LAYERS.index(tier[-1]) + 1 :]
    assert source and not set(re.findall(r"from hbprior\.(\w+)", source)) & set(later)


def test_only_the_command_line_and_the_exports_import_the_labelling_application():
    imports_it = re.compile(r"hbprior\.labelling\b|from hbprior import .*\blabelling\b")
    importers = {
        path.relative_to(ROOT / "hbprior").parts[0]
        for path in SOURCES
        if imports_it.search(path.read_text("utf-8"))
    }
    assert importers == {"__init__.py", "cli", "labelling"}


def test_the_modules_import_in_no_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCES
    }

    def imported(path):
        for node in ast.walk(parsed(path)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in modules else node.module for name in names)

    graph = {name: set(imported(path)) for name, path in modules.items()}
    assert "hbprior.evaluation.page" in graph["hbprior.evaluation.evaluate"]
    assert set(graph) <= set(TopologicalSorter(graph).static_order())


@pytest.mark.parametrize("layer", LAYERS)
def test_private_members_stay_in_their_folder(layer):
    source = [path for path in SOURCES if path.is_relative_to(ROOT / "hbprior" / layer)]
    nodes = [node for path in source for node in ast.walk(parsed(path))]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    own |= {getattr(node, "attr", getattr(node, "id", None)) for node in stored}
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.name for node in nodes if isinstance(node, ast.alias)}
    private = {name for name in used - own if re.fullmatch(r"_[A-Za-z]\w*", name)}
    assert private <= {"_replace", "_asdict", "_fields", "_make"}  # public, on a NamedTuple


def test_nothing_but_a_family_asks_which_outcome_it_has():
    names = {type(each).__name__ for each in FAMILIES} | {"Classes"}
    outcomes = {each.outcome for each in FAMILIES}

    def asks(node):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "isinstance":
            return any(getattr(it, "id", None) in names for it in ast.walk(node.args[1]))
        inside = ast.walk(node.slice if isinstance(node, ast.Subscript) else node)
        return isinstance(node, ast.Compare | ast.Subscript | ast.Match) and any(
            (getattr(it, "attr", None) == "outcome" and "family" in ast.unparse(it))
            or (
                isinstance(node, ast.Compare)
                and getattr(it, "value", None) in outcomes - {"classes"}
            )
            for it in inside
        )

    assert asks(ast.parse("fit.family.outcome == other").body[0].value)
    outside = (path for path in SOURCES if path.parent.name != "families")
    found = [
        f"{it.name}:{node.lineno}" for it in outside for node in ast.walk(parsed(it)) if asks(node)
    ]
    assert found == []


def modules_loaded_by(command, folder):
    line = [sys.executable, "-X", "importtime", "-m", "hbprior", *command.split()]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=True)
    return set(re.findall(r"\| +(\w+)", done.stderr))


@pytest.mark.parametrize("name", ["table-classifier", "text-blocks-classifier"])
@pytest.mark.parametrize("command", ["predict model rows.csv --explain", "inspect model"])
def test_reading_a_model_loads_neither_jax_nor_scikit_learn(name, command, tmp_path):
    rows = make.POOL[["text"]] if "text" in name else make.TABLE
    rows.to_csv(tmp_path / "rows.csv", index=False)
    hbprior.load(ROOT / f"tests/fixtures/version-1/{name}.hbp").save(tmp_path / "model")
    loaded = modules_loaded_by(command, tmp_path)
    assert "numpy" in loaded and not loaded & {"jax", "sklearn", "nltk"}


def test_fitting_one_table_from_the_command_line_does_not_load_jax(table_prior, person, tmp_path):
    table_prior.save(tmp_path / "prior")
    person[0].assign(label=person[1])[:10].to_csv(tmp_path / "rows.csv", index=False)
    loaded = modules_loaded_by("fit rows.csv --prior prior -o model", tmp_path)
    assert "numpy" in loaded and "jax" not in loaded
