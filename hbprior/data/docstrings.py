"""Real text that is already on the machine: docstrings, labelled by their package."""

import ast
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import pandas as pd

_PER_PACKAGE = 160
_FEWEST_WORDS = 12
_MOST_CHARACTERS = 400


def docstrings(*packages: str) -> pd.DataFrame:
    """Columns label and text, shuffled. The source files are parsed, never imported."""
    rows = [(name, text) for name in packages for text in islice(_read(name), _PER_PACKAGE)]
    table = pd.DataFrame(rows, columns=["label", "text"]).drop_duplicates("text")
    return table.sample(frac=1, random_state=0, ignore_index=True)


def _read(package: str) -> Iterator[str]:
    top, *inner = package.split(".")
    spec = find_spec(top)
    assert spec and spec.origin, f"{top} is a dependency"
    for path in sorted(Path(spec.origin).parent.joinpath(*inner).rglob("*.py")):
        if "tests" in path.parts[-4:]:
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                words = (ast.get_docstring(node) or "").split("Parameters\n")[0].split()
                if len(words) >= _FEWEST_WORDS:
                    yield " ".join(words)[:_MOST_CHARACTERS]
