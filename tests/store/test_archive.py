import io
import re
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import hbprior
from hbprior import InputError
from hbprior.store.records import KINDS
from tests import simulated

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("version-[2-9]/*.hbp"))


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_fixtures_hold_every_kind():
    manifests = b"".join(members(path)["manifest.json"] for path in FIXTURES).decode()
    assert set(re.findall(r'"kind": "([\w-]+)"', manifests)) >= {*KINDS, "documents"}


@pytest.mark.parametrize("name", KINDS)
def test_a_record_holds_all_of_its_values_fields(name):
    assert set(KINDS[name].attributes.values()) == {each.name for each in fields(KINDS[name].cls)}


def test_a_learned_prior_holds_no_task_name_or_document(table_prior, review_prior, tmp_path):
    table_prior.save(tmp_path / "table"), review_prior.save(tmp_path / "text")
    assert b"researcher" not in members(tmp_path / "table")["manifest.json"]
    manifest = members(tmp_path / "text")["manifest.json"].decode()
    assert not any(
        text.lower() in manifest for text in simulated.reviews("music", "cars", "garden")["text"]
    )


def npy(array=None, shape=None):
    stream = io.BytesIO()
    if shape:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": "<f8", "fortran_order": False, "shape": shape}
        )
    else:
        np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("manifest.json", lambda old: old.replace(b'"version": 3', b'"version": 99'), "Upgrade"),
        ("manifest.json", lambda old: old.replace(b'"dense"', b'"os.system"'), "damaged"),
        ("manifest.json", lambda old: b"[" * 100_000, "damaged"),
        ("0.npy", lambda old: npy(shape=(10**12,)), "not the array that it claims"),
        ("0.npy", lambda old: npy(np.array([print], dtype=object)), "not the array that it claims"),
        ("0.npy", lambda old: npy(np.ones(2)), "do not match"),
        ("2.npy", lambda old: npy(np.full(11, np.nan)), "NaN"),
    ],
)
def test_a_tampered_file_is_refused(table_prior, tmp_path, member, change, message):
    table_prior.save(path := tmp_path / "prior")
    parts = members(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, change(content) if name == member else content)
    with pytest.raises(InputError, match=message):
        hbprior.load(path)


def test_a_cut_or_corrupted_file_is_refused_or_unharmed(table_prior, person, tmp_path):
    table_prior.save(path := tmp_path / "prior")
    whole, expected = path.read_bytes(), table_prior.predict_proba(person[0])
    for place in range(0, len(whole), 37):
        path.write_bytes(whole[:place])
        with pytest.raises(InputError, match="cut off"):
            hbprior.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert np.array_equal(hbprior.load(path).predict_proba(person[0]), expected)
        except InputError as error:
            assert "damaged" in str(error)
