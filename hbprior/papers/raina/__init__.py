"""Raina, Ng and Koller (2006): a covariance over words, learned from other problems.

Start at `algorithm_2`. Algorithm 1 is in `algorithm_1`, Table 2 in `features`, equation (4) in
`equation_4`, and the search of section 5 in `scale`. `columns` carries it over to any table.
"""
