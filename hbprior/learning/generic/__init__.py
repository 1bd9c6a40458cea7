"""The ready-made prior, which does not know beforehand what kind of label it will meet.

Its recipe and card are in models/generic.
"""
