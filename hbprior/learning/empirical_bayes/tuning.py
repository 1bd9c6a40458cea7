"""The learner's tuned values, each with its reason.

Weights are in the design's units: standardised columns, and scores in which a label's spread is
about 1. So one set of values serves every table.
"""

# Proposing a candidate

# A score test sees many columns, and a false proposal costs a whole fit.
STANDARD_ERRORS = 4.0
MOST_COLUMNS = 2  # of one proposal: each adds states or weights to every task

# Processes in time

ROWS_FOR_DRIFT = 6000  # enough for its few parameters, and every trial of them solves these rows
SMALLEST_DEVIATION, LARGEST_DEVIATION = 1e-3, 30.0  # times the first guess: as good as no bound
TIMESCALE_DEVIATION = 1.5  # of its log about the first guess, since a short series cannot tell it
LONGEST_TIMESCALE = 12_000  # in steps of the resolution: past it the chains lose their digits

# The guard

FAR_SHARE = 0.02  # of its mass, for a task in other units: even so little wins once labels show it
FAR_DEVIATION = 1e3  # of that part's intercept, which is as good as free
ROWS_LEVELLED = 200  # spaced by score, they give the mean prediction to well within its own error

# The check on held-out rows

CHECKED_ROWS = 8000  # it learns twice more, and should cost less than the search
CHECKED_ROWS_A_TASK = 1000  # so that one huge task is not the whole test
CHECKED_INTERVALS = 500  # each is a root to find, and this many give a coverage to about 1%
FEWEST_CHECKED_ROWS = 40  # with fewer, even a broken prior would pass
CHECK_STANDARD_ERRORS = 2.0  # below `STANDARD_ERRORS`: a missed failure is worse than a warning
MOST_EXCESS_LOSS, MOST_BIAS, LEAST_COVERAGE = 0.05, 0.07, 0.8  # past these a user would be misled
NOTICEABLE_BIAS = 0.04  # short of a warning, and worth learning again under a simpler family
SPARE_LABELS = 20  # added to a class's total, so that a label or two of a rare one is no bias
