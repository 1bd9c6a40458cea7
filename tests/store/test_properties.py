"""What is saved comes back whole, and a damaged file is refused or unchanged in effect."""

import json
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import hbprior
from hbprior import InputError
from hbprior.store import archive
from hbprior.store.archive import Record
from tests.properties import seeded

NAMES = st.sampled_from(["array", "kind", "map", "sparse", "fields"]) | st.text(max_size=6)
FINITE = {"allow_nan": False, "allow_infinity": False}
ARRAYS = arrays.arrays(
    st.sampled_from([bool, np.uint8, np.int64, np.float32, np.float64]),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    elements=FINITE,
)
CONTENT = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(**FINITE) | NAMES | ARRAYS,
    lambda inner: (
        st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(NAMES, inner, max_size=3)
        | st.builds(Record, NAMES, st.dictionaries(NAMES, inner, max_size=3))
    ),
    max_leaves=8,
)
ROWS = pd.DataFrame({"x": [0.5, -1, 2], "task": ["a", "b", "a"]})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@pytest.fixture(scope="module")
def model():
    prior = hbprior.GaussianPrior([1], 2, feature_names=["x"])
    return hbprior.MultiTaskClassifier(prior).fit(ROWS, [0, 1, 1])


@seeded(60)
@given(content=CONTENT)
def test_any_content_comes_back_with_its_types(content, path):
    archive.write(content, 1, path)
    found = archive.read(path, {1: lambda record: record})
    np.testing.assert_equal(found, content)
    assert repr(found) == repr(content)


@pytest.mark.filterwarnings("ignore::hbprior.HbpriorWarning")
@seeded(12)
@given(
    column=NAMES.filter(lambda name: name != "task"),
    tasks=st.lists(
        NAMES.filter(bool) | st.integers() | st.floats(**FINITE), min_size=3, max_size=3
    ),
    classes=st.sets(NAMES.filter(bool), min_size=2, max_size=2).map(sorted),
)
def test_a_model_keeps_any_names_and_saves_the_same_bytes_again(column, tasks, classes, path):
    X = pd.DataFrame({column: ROWS["x"], "task": pd.Series(tasks, dtype=object)})
    prior = hbprior.GaussianPrior([1], 2, feature_names=[column])
    model = hbprior.MultiTaskClassifier(prior).fit(X, [*classes, classes[0]])
    model.save(path)
    first, loaded = path.read_bytes(), hbprior.load(path)
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
    assert loaded.tasks_.tolist() == model.tasks_.tolist()
    assert loaded.classes_.tolist() == model.classes_.tolist()
    loaded.save(path)
    assert path.read_bytes() == first


@seeded(60)
@given(where=st.floats(0, 1, exclude_max=True), bits=st.integers(0, 255))
def test_a_changed_byte_or_a_cut_never_changes_a_prediction(where, bits, model, path):
    model.save(path)
    data = bytearray(path.read_bytes())
    data[at := int(where * len(data))] ^= bits
    path.write_bytes(data if bits else data[:at])
    with suppress(InputError):
        assert (hbprior.load(path).predict_proba(ROWS) == model.predict_proba(ROWS)).all()


def places(node):
    """Every container in a manifest, with each of its keys."""
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


@seeded(100)
@given(data=st.data(), value=st.sampled_from([None, True, -1, 1e300, "", "x", [], [0], {}]))
def test_an_edited_manifest_opens_or_is_refused_with_a_message(data, value, model, path):
    model.save(path)
    with zipfile.ZipFile(path) as saved:
        members = {name: saved.read(name) for name in saved.namelist()}
    manifest = json.loads(members["manifest.json"])
    found = [*places(manifest)]
    node, key = found[data.draw(st.integers(0, len(found) - 1))]
    node[key] = value
    with zipfile.ZipFile(path, "w") as edited:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            edited.writestr(name, content)
    with suppress(InputError):
        assert isinstance(hbprior.load(path), hbprior.MultiTaskClassifier)
