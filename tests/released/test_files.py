"""Files that a release saved open whole, and say what they said then."""

import json
from pathlib import Path

import numpy as np
import pytest

import hbprior
from tests.fixtures import make, real_size, real_size_2

FOLDER = Path(__file__).parents[1] / "fixtures"


def stored(pattern):
    paths = sorted(FOLDER.glob(pattern))
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(FOLDER)))


def as_it_is_and_saved_again(path, tmp_path):
    model = hbprior.load(path)
    assert json.dumps(model.summary().to_dict(), allow_nan=False)
    model.save(tmp_path / "again")
    again = hbprior.load(tmp_path / "again")
    assert again.summary().to_dict() == model.summary().to_dict()
    return model, again


@stored("version-*/*.hbp")
def test_a_file_of_each_kind(path, tmp_path, request):
    if "pair" in path.stem:
        request.getfixturevalue("with_wordnet")
    expected = np.array(json.loads(path.with_suffix(".json").read_text()))
    for model in as_it_is_and_saved_again(path, tmp_path):
        assert make.probe(path.stem, model) == pytest.approx(expected, abs=1e-6)


@stored("version-*/real-size/*.hbp")
def test_files_of_real_sizes(path, tmp_path, request):
    for word, fixture in {"encoder": "encoder", "pairs": "with_wordnet"}.items():
        if word in path.stem:
            request.getfixturevalue(fixture)
    # An encoder runs in single precision, and its last digits depend on the processor.
    tolerance = 1e-4 if "encoder" in path.stem else 1e-6
    expected = json.loads(path.with_suffix(".json").read_text())
    maker = real_size_2 if path.stem in real_size_2.MODELS else real_size
    for model in as_it_is_and_saved_again(path, tmp_path):
        for name, found in maker.probe(path.stem, model).items():
            assert found == pytest.approx(np.array(expected[name]), abs=tolerance), name
