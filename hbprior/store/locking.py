"""One writer at a time for a file that is read, changed and written again."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hbprior.messages import InputError

_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP


@contextmanager
def locked(path: str | os.PathLike[str], seconds: float = 60) -> Iterator[None]:
    """Hold `path` against all others who lock it, or refuse after waiting `seconds` for it.

    The lock is on a hidden file beside it, since `replacing` swaps the file itself.
    """
    from filelock import FileLock, Timeout

    target = Path(path).expanduser().resolve()
    # It is empty, and any account that may write the folder must be able to wait on it.
    lock = FileLock(target.with_name(f".{target.name}.lock"), seconds, mode=0o666)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"Another run has been writing {path} for more than {seconds:g} seconds, so this one "
            "changed nothing. Try again when that one ends."
        ) from error
    except OSError as error:
        if error.errno in _NO_LOCKS:
            raise InputError(
                f"The file system that holds {path} has no file locks, which keep two runs from "
                "losing each other's changes. Choose a file on a local disk."
            ) from error
        raise InputError(
            f"Could not write {path}: {error.strerror or error}. Choose a file in an existing, "
            "writable folder with free space."
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):  # filelock notices when the file that it waited for is gone
            Path(lock.lock_file).unlink()
        lock.release()
