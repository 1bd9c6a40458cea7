import os
import subprocess
import sys

import pytest

import hbprior

pytestmark = pytest.mark.slow


def learn_in(folder):
    """What the command says."""
    usual = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    line = f"learn {folder / 'old.csv'} --method ensemble -o {folder / 'prior.hbp'}"
    done = subprocess.run(
        [sys.executable, "-m", "hbprior", *line.split()],
        env=usual | {"XDG_CACHE_HOME": str(folder / "cache")},
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stderr.replace(str(folder), "")


@pytest.mark.skipif(sys.platform != "linux", reason="the variable moves the cache only there")
@pytest.mark.parametrize("can_write", [True, False])
def test_a_command_keeps_its_compiled_code_where_it_can(tmp_path, can_write):
    hbprior.simulate_meetings(researchers=2, military=2).to_csv(tmp_path / "old.csv", index=False)
    cache = tmp_path / "cache"
    if not can_write:
        cache.touch()
    assert "cache" not in learn_in(tmp_path)
    assert any(tmp_path.glob("cache/hbprior/jax/*")) == can_write
    if not can_write:
        return

    entries = {path: path.read_bytes()[:100] for path in tmp_path.glob("cache/hbprior/jax/*-cache")}
    for path, cut_off in entries.items():
        path.write_bytes(cut_off)
    assert entries and "cache" not in learn_in(tmp_path)
    assert not any(path.exists() and path.read_bytes() == entries[path] for path in entries)
