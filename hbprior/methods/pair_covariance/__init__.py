"""Raina, Ng and Koller (2006): a covariance over words, learned from other problems.

Algorithm 1 is in `estimates`, Table 2 in `features`, equation (4) in `joint_problem`, the search
of section 5 in `scale`, and Algorithm 2 in `method`.
"""

from hbprior.methods.pair_covariance.cooccurrence import Cooccurrence
from hbprior.methods.pair_covariance.method import PairCovariance
from hbprior.methods.pair_covariance.prior import PairPrior

__all__ = ["Cooccurrence", "PairCovariance", "PairPrior"]
