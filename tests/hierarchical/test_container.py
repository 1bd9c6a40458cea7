import numpy as np
import pytest

from hbprior.hierarchical.container import az, leave_one_out


@pytest.mark.parametrize("draws", [3, 100])
def test_stuck_chains_are_left_unsmoothed(draws):
    likelihood = np.broadcast_to(np.array([[[0.5, 0.1]], [[0.25, 0.1]]]), (2, draws, 2))
    groups = {"posterior": {"mu": likelihood}, "log_likelihood": {"y": np.log(likelihood)}}
    idata = az.from_dict(**groups) if az.__version__.startswith("0.") else az.from_dict(groups)
    elpd, k = leave_one_out(idata)
    assert np.exp(elpd) == pytest.approx([1 / 3, 0.1]) and np.isinf(k).all()  # harmonic means
