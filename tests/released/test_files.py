"""Files that a release saved open whole, and say what they said then."""

import json
from pathlib import Path

import numpy as np
import pytest

import hbprior
from hbprior.store import archive, records
from tests.fixtures import make, panels, real_size, real_size_2

FOLDER = Path(__file__).parents[1] / "fixtures"
CORRECTED = "panel-groups", "panel-time"


def stored(pattern):
    corrected = {FOLDER / f"version-2/{name}.hbp" for name in CORRECTED}
    paths = sorted({*FOLDER.glob(pattern)} - corrected)
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(FOLDER)))


def as_it_is_and_saved_again(path, tmp_path):
    model = hbprior.load(path)
    assert json.dumps(summary := model.summary().to_dict(), allow_nan=False)
    model.save(tmp_path / "again")
    if (tmp_path / "again").read_bytes() == path.read_bytes():
        return [model]
    again = hbprior.load(tmp_path / "again")
    assert again.summary().to_dict() == summary
    return [model, again]


def tolerance_for(path, request):
    """It also asks for what the file needs, and so may skip the test."""
    for word, fixture in {"encoder": "encoder", "pair": "with_wordnet"}.items():
        if word in path.stem:
            request.getfixturevalue(fixture)
    # An encoder runs in single precision, and its last digits depend on the processor.
    return 1e-4 if "encoder" in path.stem else 1e-6


def test_every_record_and_field_of_the_format_is_in_a_file():
    """If not, add a case to `make.MODELS`, and run python -m tests.fixtures.make."""
    unpinned = {(name, field) for name, kind in records.KINDS.items() for field in kind.attributes}
    unpinned |= {(name, None) for name in records.KINDS}

    def strike_off(record):
        unpinned.difference_update((record.kind, field) for field in (None, *record.fields))

    paths = [*FOLDER.glob(f"version-{records.VERSION}/*.hbp")]
    for path in paths:
        archive.read(path, {records.VERSION: strike_off})
    assert not unpinned and {*make.MODELS} <= {path.stem for path in paths}


@stored("version-*/*.hbp")
def test_a_file_of_each_kind(path, tmp_path, request):
    tolerance = tolerance_for(path, request)
    expected = np.array(json.loads(path.with_suffix(".json").read_text()))
    for model in as_it_is_and_saved_again(path, tmp_path):
        assert make.probe(path.stem, model) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", CORRECTED)
def test_version_2_models_with_groups_or_time_keep_their_means_and_lose_excess_width(
    name, tmp_path
):
    """Their intervals added variances that partly cancel, and the guard had no say."""
    path = FOLDER / f"version-2/{name}.hbp"
    released = np.array(json.loads(path.with_suffix(".json").read_text()))
    X, y, _ = panels.stores()[name.removeprefix("panel-")]
    for model in as_it_is_and_saved_again(path, tmp_path):
        now = make.probe(name, model)
        assert now[:, 0] == pytest.approx(released[:, 0], abs=2e-3)
        assert (np.diff(now[:6, 1:]) < np.diff(released[:6, 1:])).all()
        # The simulated noise has a deviation of 1/3, so no right interval is narrower than this.
        assert np.diff(now[:, 1:]).min() > 2 * 1.645 / 3
        assert (
            len(model.as_fitted().owner) == len(y)
            and len(model.partial_fit(X[:1], y[:1] + 0.1).tasks_) == 20
        )
        if name == "panel-time":
            assert (
                len(model.partial_fit(X[1:2], y[1:2], replace=True).as_fitted().owner) == len(y) + 1
            )


@stored("version-*/real-size/*.hbp")
def test_files_of_real_sizes(path, tmp_path, request):
    tolerance = tolerance_for(path, request)
    expected = json.loads(path.with_suffix(".json").read_text())
    maker = real_size_2 if path.stem in real_size_2.MODELS else real_size
    for model in as_it_is_and_saved_again(path, tmp_path):
        for name, values in maker.probe(path.stem, model).items():
            assert values == pytest.approx(np.array(expected[name]), abs=tolerance), name
