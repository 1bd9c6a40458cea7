import os
import subprocess
import sys

import pytest

import hbprior


@pytest.mark.skipif(sys.platform != "linux", reason="the variable moves the cache only there")
@pytest.mark.parametrize("can_write", [True, False])
def test_a_command_keeps_its_compiled_code_where_it_can(tmp_path, can_write):
    hbprior.simulate_meetings(researchers=2, military=2).to_csv(tmp_path / "old.csv", index=False)
    cache = tmp_path / "cache"
    if not can_write:
        cache.touch()
    usual = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    line = f"learn {tmp_path / 'old.csv'} --method ensemble -o {tmp_path / 'prior.hbp'}"
    done = subprocess.run(
        [sys.executable, "-m", "hbprior", *line.split()],
        env=usual | {"XDG_CACHE_HOME": str(cache)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "cache" not in done.stderr.replace(str(tmp_path), "")
    assert any(tmp_path.glob("cache/hbprior/jax/*")) == can_write
