"""Run the manual's worked examples, and keep the figures that they draw."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from experiments.common import corpus
from experiments.paths import ROOT

EXAMPLES = ROOT / "docs" / "examples"
# A fence marked `sh` is not run: it installs software, or needs the reader's own files.
FENCE = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_read_csv = pd.read_csv


def run_page(page: Path) -> dict:
    """Its code, in the working folder. The result holds the names that its Python defined."""
    names: dict = {}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with patch("pandas.read_csv", _read_offline), patch.dict(os.environ, PATH=path):
        for language, code in FENCE.findall(page.read_text("utf-8")):
            if language == "python":
                exec(code, names)
            else:
                subprocess.run(["bash", "-ec", code], check=True)
    return names


def _read_offline(source: object, *arguments: object, **options: object) -> pd.DataFrame:
    """A review that a page downloads comes from the data folder instead."""
    if "synergy-dataset" not in str(source):
        return _read_csv(source, *arguments, **options)
    reviews = corpus("screening")
    rows = reviews[reviews["task"] == Path(str(source)).stem].reset_index()
    is_included = 1 * (rows["label"] == "include")
    return pd.DataFrame({"title": rows["text"], "abstract": "", "label_included": is_included})


def figures() -> None:
    for page in sorted(EXAMPLES.glob("*.md")):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            run_page(page)
            shutil.copy(f"{page.stem}.png", EXAMPLES)


if __name__ == "__main__":
    figures()
