"""Which files a folder stands for."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path


def separate_tables(folder: Path) -> list[Path]:
    """The files of a folder without subfolders, unless they are the parts of one table."""
    inside = _visible(folder.iterdir()) if folder.is_dir() else []
    if not all(path.is_file() for path in inside):
        return []
    is_from_spark = any(re.match(r"_SUCCESS$|part-[0-9]{5}", path.name) for path in inside)
    return [] if is_from_spark and parquet_parts(folder) else inside


def parquet_parts(folder: Path) -> list[Path]:
    """The parts of a table as Spark or Arrow write it, or nothing if the folder is not one."""
    parts = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    ]
    return parts if all(path.suffix == ".parquet" for path in parts) else []


def documents(folder: Path) -> list[Path]:
    """Files at the top, at class/file, or at task/class/file."""
    paths = chain(*(folder.glob(pattern) for pattern in ("*", "[!.]*/*", "[!.]*/[!.]*/*")))
    return [path for path in _visible(paths) if path.is_file()]


def files_read(source: Path) -> list[Path]:
    return (parquet_parts(source) or documents(source)) if source.is_dir() else [source]


def _visible(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if not path.name.startswith((".", "~$")))
