import errno
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from hbprior import InputError
from hbprior.store.locking import locked
from hbprior.store.replacing import replacing


def test_writers_take_turns(tmp_path):
    (path := tmp_path / "count").write_text("0")

    def add_one(_):
        with locked(path), replacing(path) as scratch:
            scratch.write_text(str(int(path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(40)))
    assert path.read_text() == "40" and list(tmp_path.iterdir()) == [path]


def test_a_long_wait_is_refused_under_any_name_of_the_file(tmp_path):
    (link := tmp_path / "link").symlink_to(path := tmp_path / "model")
    refusal = pytest.raises(InputError, match="Another run has been writing")
    with locked(path), refusal, locked(link, seconds=0.1):
        pass


def test_another_account_can_wait_for_the_lock(tmp_path):
    with locked(tmp_path / "labels.csv"):
        assert (tmp_path / ".labels.csv.lock").stat().st_mode & 0o666 == 0o666


def test_a_file_system_without_locks_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks")))
    with pytest.raises(InputError, match="has no file locks"), locked(tmp_path / "labels.csv"):
        pass
