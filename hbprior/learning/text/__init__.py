"""Σ = Σₖ ψₖ Bₖ over words, word vectors and the new task's unlabelled text.

Each block has columns of its own in the layout, so that Σ is diagonal. `belief` gives ψ for a
number of labels, and `episodes` and `tuning` learn it. `gate` weighs several such Σ.
"""
