import numpy as np
import pytest
from scipy import optimize, stats

from hbprior.families.quantiles import mixture_quantile


@pytest.mark.parametrize("level", [1e-6, 0.05, 0.5, 0.975])
@pytest.mark.parametrize("law", [stats.norm, stats.t(3)])
def test_a_mixtures_quantiles_match_brents_method(law, level):
    rng = np.random.default_rng(0)
    centres, scales = rng.normal(0, 3, (3, 40)), np.exp(rng.normal(0, 1, (3, 40)))
    scales[2, :10] = 1e3  # as the guard for other units is
    centres[:, -1], scales[:, -1] = 1, 2
    shares = rng.dirichlet([1, 1, 0.1], 40).T
    ends = centres + scales * law.ppf(level)

    def cdf(point, centre, scale):
        return law.cdf((point - centre) / scale)

    def mass_below(point, own):
        return (shares[:, own] * law.cdf((point - centres[:, own]) / scales[:, own])).sum(axis=0)

    expected = [
        optimize.brentq(lambda x, k=k: mass_below(x, k) - level, -1e7, 1e7) for k in range(40)
    ]
    bracket = ends.min(axis=0), ends.max(axis=0)
    found = mixture_quantile(cdf, (centres, scales), shares, level, bracket)
    assert found == pytest.approx(expected, rel=1e-7, abs=1e-7)


def test_a_quantile_outside_its_bracket_is_the_nearer_end():
    centres, bracket = np.array([[-9.0, 0.2, 3.0]]), (np.full(3, -1.0), np.ones(3))
    quantiles = mixture_quantile(stats.norm.cdf, [centres], np.ones(1), 0.5, bracket)
    assert quantiles == pytest.approx([-1, 0.2, 1])
