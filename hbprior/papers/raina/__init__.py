"""Raina, Ng and Koller (2006): a covariance over words, learned from other problems.

In the paper's order:

    algorithm_1    the covariance of two words' weights, estimated on one auxiliary problem
    features       Table 2, from `cooccurrence` and `wordnet`
    equation_4     ψ, fitted so that Σ is positive semidefinite; `cone` has the projection
    algorithm_2    those three together, on a `study` of the old tasks. Start here
    scale          the search for q of section 5

Around them, `method` is the public `PairCovariance`, `vocabularies` runs Algorithm 2 and then the
search, `columns` carries both over to any table, and `belief` is the prior that comes out.
"""
