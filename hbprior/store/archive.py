"""The file format: a zip of one JSON manifest and plain arrays. See docs/file-format.md.

A stored object is a dataclass with a `kind`. Its kind and field names are the format, so a
renamed one needs a migration, and a new one needs a default.
"""

import dataclasses
import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from hbprior.files.output import replacing
from hbprior.messages import InputError

FORMAT = "hbprior"
VERSION = 1
MOST_BYTES = 2**31
_MOST_MANIFEST_BYTES = 2**27
_MANIFEST = "manifest.json"

# Everything that a damaged file can make the readers, or the objects built from it, raise.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(content: Any, path: str | os.PathLike[str]) -> None:
    arrays: list[np.ndarray] = []
    manifest = {"format": FORMAT, "version": VERSION, "content": _describe(content, arrays)}
    text = json.dumps(manifest, allow_nan=False).encode()
    if len(text) > _MOST_MANIFEST_BYTES or sum(each.nbytes for each in arrays) > 0.99 * MOST_BYTES:
        raise InputError("The model is too large to save (2 GiB). Fit it on fewer rows or columns.")
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_entry(_MANIFEST), text)
        for number, array in enumerate(arrays):
            with archive.open(_entry(f"{number}.npy"), "w") as stream:
                np.lib.format.write_array(stream, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str], kinds: Mapping[str, type]) -> Any:
    """Rebuild the saved object, using no classes but `kinds`."""
    try:
        stream = Path(path).expanduser().open("rb")
    except OSError as error:
        raise InputError(f"Could not open {path}: {error.strerror}. Check the path.") from error
    with stream:
        try:
            return _read(zipfile.ZipFile(stream), kinds, path)
        except InputError:
            raise
        except DAMAGE as error:
            raise damaged(path, error) from error


def damaged(path: str | os.PathLike[str], cause: object) -> InputError:
    return InputError(
        f"{path} is damaged, cut off, or not an hbprior file ({cause}). Copy it again from its "
        "source, or make it anew with `hbprior learn` or `hbprior fit`."
    )


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # with no timestamp, so the same model gives the same bytes
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _describe(value: Any, arrays: list[np.ndarray]) -> Any:
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"kind": vars(type(value))["kind"], "fields": _describe(fields, arrays)["map"]}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": f"{len(arrays) - 1}.npy"}
    if sparse.issparse(value):
        return {"sparse": _describe((value.data, value.indices, value.indptr, value.shape), arrays)}
    if isinstance(value, dict):
        return {"map": {key: _describe(each, arrays) for key, each in value.items()}}
    if isinstance(value, tuple | list):
        return [_describe(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _read(archive: zipfile.ZipFile, kinds: Mapping[str, type], path: str | os.PathLike[str]) -> Any:
    entries = archive.infolist()
    if any(
        each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in entries
    ):
        raise ValueError("unknown compression")
    too_large = sum(each.file_size for each in entries) > MOST_BYTES
    if too_large or archive.getinfo(_MANIFEST).file_size > _MOST_MANIFEST_BYTES:
        raise ValueError("it claims to hold more than any hbprior file may")
    with archive.open(_MANIFEST) as stream:
        manifest = json.loads(stream.read(_MOST_MANIFEST_BYTES))
    if manifest["format"] != FORMAT:
        raise ValueError("another program's manifest")
    if manifest["version"] > VERSION:
        raise InputError(
            f"{path} has format version {manifest['version']}, newer than the {VERSION} that this "
            "hbprior reads. Upgrade hbprior."
        )
    unread = set(archive.namelist())

    def build(node: Any) -> Any:
        match node:
            case list():
                return tuple(map(build, node))
            case {"array": name}:
                unread.remove(name)  # once each, or a short manifest could ask for endless copies
                return _read_array(archive, name)
            case {"sparse": parts}:
                *arrays, shape = build(parts)
                matrix = sparse.csr_array(tuple(arrays), shape=shape)
                matrix.check_format(full_check=True)
                return matrix
            case {"map": items}:
                return {key: build(each) for key, each in items.items()}
            case {"kind": kind, "fields": fields}:
                return _instance(kinds[kind], build({"map": fields}))
            case dict():
                raise ValueError("an unknown entry")
        return node

    return build(manifest["content"])


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        held = archive.getinfo(name).file_size - stream.tell()
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != held:
            raise ValueError(f"{name} is not the array that it claims to be")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return array


def _instance(cls: type, values: dict[str, Any]) -> Any:
    # Not through __init__, which for a public class takes what users have, not what is stored.
    instance: Any = object.__new__(cls)
    for field in dataclasses.fields(cls):
        required = field.default is dataclasses.MISSING
        value = values.pop(field.name) if required else values.pop(field.name, field.default)
        object.__setattr__(instance, field.name, value)
    if values:
        raise ValueError(f"unknown fields {sorted(values)}")
    return instance
