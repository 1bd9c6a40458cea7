"""A zip of one JSON manifest and plain arrays. What its records mean is in `records`."""

import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hbprior.messages import InputError
from hbprior.store.replacing import replacing

FORMAT = "hbprior"
MOST_BYTES = 2**31
_MOST_MANIFEST_BYTES = 2**27
_MANIFEST = "manifest.json"

# Everything that a damaged file can make the readers, or the objects built from it, raise.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Record(NamedTuple):
    kind: str
    fields: dict[str, Any]


# Makes an object of a record whose fields have been made already.
Builder = Callable[[Record], Any]


def write(content: Any, version: int, path: str | os.PathLike[str]) -> None:
    arrays: list[np.ndarray] = []
    manifest = {"format": FORMAT, "version": version, "content": _describe(content, arrays)}
    text = json.dumps(manifest, allow_nan=False).encode()
    array_bytes = sum(array.nbytes for array in arrays)
    if len(text) > _MOST_MANIFEST_BYTES or array_bytes > 0.99 * MOST_BYTES:
        raise InputError("The model is too large to save (2 GiB). Fit it on fewer rows or columns.")
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_entry(_MANIFEST), text)
        for number, array in enumerate(arrays):
            with archive.open(_entry(f"{number}.npy"), "w") as stream:
                np.lib.format.write_array(stream, array, version=(1, 0), allow_pickle=False)


def read(path: str | os.PathLike[str], builders: Mapping[int, Builder]) -> Any:
    """Rebuild the saved object, by the builder for the file's version."""
    try:
        stream = Path(path).expanduser().open("rb")
    except OSError as error:
        raise InputError(f"Could not open {path}: {error.strerror}. Check the path.") from error
    with stream:
        try:
            return _read(zipfile.ZipFile(stream), builders, path)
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
    if isinstance(value, Record):
        return {"kind": value.kind, "fields": _describe(value.fields, arrays)["map"]}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": f"{len(arrays) - 1}.npy"}
    if sparse.issparse(value):
        return {"sparse": _describe((value.data, value.indices, value.indptr, value.shape), arrays)}
    if isinstance(value, dict):
        return {"map": {key: _describe(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_describe(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _read(
    archive: zipfile.ZipFile, builders: Mapping[int, Builder], path: str | os.PathLike[str]
) -> Any:
    entries = archive.infolist()
    if {entry.compress_type for entry in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("unknown compression")
    too_large = sum(entry.file_size for entry in entries) > MOST_BYTES
    if too_large or archive.getinfo(_MANIFEST).file_size > _MOST_MANIFEST_BYTES:
        raise ValueError("it claims to hold more than any hbprior file may")
    with archive.open(_MANIFEST) as stream:
        manifest = json.loads(stream.read(_MOST_MANIFEST_BYTES))
    if manifest["format"] != FORMAT:
        raise ValueError("another program's manifest")
    if manifest["version"] > (newest := max(builders)):
        raise InputError(
            f"{path} has format version {manifest['version']}, newer than the {newest} that this "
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
                return {key: build(item) for key, item in items.items()}
            case {"kind": kind, "fields": fields}:
                return builders[manifest["version"]](Record(kind, build({"map": fields})))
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
