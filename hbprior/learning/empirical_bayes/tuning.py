"""The learner's tuned values, each with its reason.

Weights are in the design's units: standardised columns, and scores in which a label's spread is
about 1. So one set of values serves every table.
"""

import numpy as np

# Keeping a candidate

LEAST_NATS = 5.0  # a Bayes factor of about 150: Kass and Raftery's (1995) "very strong"
LEAST_NATS_AN_OBSERVATION = 0.001  # on a long table, 0.1% likelier is not worth a larger model
# Uneven noise also asks for this, as from a noise 1.4 times larger in half the rows. Its gain is
# not in the objective, and reweighting the rows for less cost new tasks up to 2% of their loss.
UNEVEN_NOISE_NATS_A_ROW = 0.03
# A cluster asks for this too, since a mixture also tightens each task's bound on its evidence.
CLUSTER_NATS_A_TASK = 0.02


def least_gain(n_observations: int) -> float:
    """What any candidate must gain to be kept, in nats, if it explains so many rows or tasks."""
    return max(LEAST_NATS, LEAST_NATS_AN_OBSERVATION * n_observations)


# Proposing a candidate

STANDARD_ERRORS = 3.0  # of a score test. It promises z²/2 nats, which is then near `LEAST_NATS`
SHARE_CLIPPED = 0.02  # of the gradients in a test, or a few outliers would decide it
CELLS_TESTED = 5_000_000  # of the design, for a large category: its test copies them a few times
MOST_COLUMNS = 2  # that bend or drift: each adds several weights or states to every task
MOST_TASK_MEANS = 3  # each is one weight, but only as many tasks as there are inform it
MOST_CORRELATION = 0.9  # of two columns' task means, past which the second adds only noise
MOST_SHARED_ERROR = 0.98  # as a correlation. At 1, two estimates would tell each other's error
MOST_LEVERAGE = 0.95  # a row's error is divided by 1 − leverage, which must stay clear of 0

# Hyperpriors: guesses at variances, each of which counts as one task or one weight

SLOPE_VARIANCE = 0.1  # among tasks, clusters or a large category's levels: a modest effect
INTERCEPT_VARIANCE = 1.0  # among tasks, whose levels differ far more than their slopes
MEAN_SLOPE_VARIANCE = 1.0  # of μ's slopes: a column may well explain all of the label
MEAN_INTERCEPT_VARIANCE = 10.0  # of μ's intercept, which is never learned and so has to be vague
POOLING_IN_TASKS = 4.0  # how strongly each slope's variance is drawn to the slopes' common one

# Few tasks. Scales of half-normal hyperpriors, in the labels' deviations or in log odds or logs

LEVEL_SPREAD_SCALE = 1.5  # three tasks' own deviation is often well under their population's
SLOPE_SPREAD_SCALE = 0.5  # of the slopes' common spread: a column seldom explains more than that
MOST_WEIGHTS_AT_NODES = 100  # each old task keeps a Σ for each node: past this, a large file

# Climbing

BUDGET = 4e11  # multiplications at `effort=1`: under a minute on two cores
TASKS_SEARCHED = 2000  # enough to choose the form. Its parameters are then fitted to all
TOLERANCE_A_ROW = 5e-5  # nats a step: a twentieth of what a candidate must gain
TOLERANCE, TOLERANCE_A_TASK = 0.02, 4e-4  # its floor, since variances creep where tasks are short
FIRST_SCORE_VARIANCE = 2.0  # bounds the slopes' first guess, or a wide table would start saturated
FACTOR_NATS_A_ROW = 5e-4  # what more factors of Σ must promise: about ten steps' tolerance
UNDERPROMISE = 3.0  # factors often gain a few times what they promise to second order
ROUGHLY = 3.0  # times the tolerance, while the form is still open
CLOSELY = 0.01  # times it for a plain mixed model, whose variances are compared with lme4's
MOST_STEPS = 50  # a backstop for a climb that swings for ever
STEPS_OF_GRACE = 5  # a candidate stops if this many more at its pace would leave it behind
MOMENTUM, CREEPING = 0.7, 0.2  # for a log variance with steps this small, or it stops short
LEAST_SHARE_WITHIN = 0.25  # of Σ that new clusters start with, since k-means overstates their gaps
SMALLEST_CLUSTER = 3  # tasks. Fewer are odd tasks, which the guard is for

# Pooled terms

MANY_ROWS = 30_000  # past this, time matters more than the last bit of loss
FOLDS, FEW_FOLDS = 5, 3  # the latter with many rows, and in a trial
RIDGE_VARIANCES = 0.01 * 4.0 ** np.arange(7)  # where a typical row has curvature 1
FEWEST_ROWS_A_LEVEL = 2  # a level seen once says nothing that another fold could test
KNOTS = 8  # of a task's own spline: a rise and a fall, which a few labels can still move
NOISE_SLOPE_PRECISION = 4.0  # a column is expected to move the log variance by about 0.5
NOISE_TAIL = 0.001  # the share of squares and scales clipped: an outlier is not a noisy category
ROWS_COMPARED = 20_000  # to choose between μ and halfway to the trees, at a fraction of a pass

# Boosting. A path's length is its rounds times its rate

FEWEST_BOOSTED_ROWS = 50  # with fewer, a fold has too few for two leaves
MOST_BOOSTED_ROWS = 300_000  # a sample that trees this small cannot exhaust
ROWS_WORTH_THREADS = 100_000  # with fewer, threads mostly wait for one another
BINS = 128  # of an input. Edges are ours, so that an unseen category goes the commoner way
RATE, FAST_RATE = 0.1, 0.3  # LightGBM's default, and the one for many rows
FEW_LEAVES, TRIAL_LEAVES = 4, 8  # of the shallow shape, and of the trial that stands for all shapes
TRIAL_SHARE = 0.25  # of `least_gain`, for the trial to find: it is cruder than the real fit
LONGEST_PATH = 30.0  # bounds the time, and the size of a saved prior
PATIENCE = 1.0  # past the best held-out loss, which is noisy from round to round
RECENT_PATH, PATH_OF_GRACE = 0.5, 5.0  # a shape stops if its recent pace would not catch up in time
TREE_SETTINGS = {
    "min_data_in_leaf": 10,  # half LightGBM's default, since these tables are small
    "lambda_l2": 5,  # a leaf's value is shrunk as if by this many more rows
    "max_delta_step": 3,  # a leaf of one class, or of zero counts, would step without bound
    "feature_fraction_bynode": 0.6,  # these two make trees differ, so that their sum is smoother
    "bagging_fraction": 0.7,
}

# Processes in time

SHARE_FORECAST = 0.2  # of the rows, the latest: a horizon like those that users ask for
ROWS_FORECAST = 20_000  # of whole tasks, which are enough to choose a form and to check it
FEWEST_SAMPLED = 50  # tasks, however long they are
PROPORTION_NATS_A_ROW = 0.02  # for less, effects in the label's own units are the more useful
PROPORTION_BEYOND_DOUBT = 0.1  # nats a row. For less, the latest periods may overrule it
COVERAGE_LEFT_ALONE = 0.85  # of 90% intervals: a few hundred forecasts are off by that much
TOLERANCE_IN_TIME = 5.0  # times the usual: tasks' dynamics creep on along directions that are flat
MOST_WIDENING = 2.0  # intervals that were off by more have some other fault, and get a warning
LUCK_IN_COVERAGE, LUCK_IN_LOSS = 0.2, 0.5  # standard errors that one shock to all tasks may give
STEPS_FOR_DYNAMICS = 6  # of their covariance; thirty forecast no better
DYNAMICS_GUESS_IN_TASKS = 10.0  # about as many as it has dimensions, so that it stays invertible
MEAN_LOG_VARIANCE_DEVIATION = 2.0  # about the first guess, so that no part dies out for all tasks
CELLS_FOR_PERIODS = 2e6  # rows × periods: up to here, their joint precision costs about a pass
SMALLEST_DEVIATION = 1e-3  # of a group's effects, times the first guess: as good as no bound

# The guard

LEAST_LEVEL_VARIANCE = 2.0  # however alike the old tasks' levels: a rate of 25% may become 90%
FAR_SHARE = 0.02  # of its mass, for a task in other units: even so little wins once labels show it
FAR_DEVIATION = 1e3  # of that part's intercept, which is as good as free
ROWS_LEVELLED = 200  # spaced by score, they give the mean prediction to well within its own error

# The check on held-out rows

CHECKED_ROWS = 8000  # it learns twice more, and should cost less than the search
CHECKED_ROWS_A_TASK = 1000  # so that one huge task is not the whole test
CHECKED_INTERVALS = 500  # each is a root to find, and this many give a coverage to about 1%
FEWEST_CHECKED_ROWS = 40  # with fewer, even a broken prior would pass
CHECK_STANDARD_ERRORS = 2.0  # below `STANDARD_ERRORS`: a missed failure is worse than a warning
# Past these a user would be misled. An interval that holds 80% or 97% is over a fifth off.
MOST_EXCESS_LOSS, MOST_BIAS, LEAST_COVERAGE, MOST_COVERAGE = 0.05, 0.07, 0.8, 0.97
NOTICEABLE_BIAS = 0.04  # short of a warning, and worth learning again under a simpler family
SPARE_LABELS = 20  # added to a class's total, so that a label or two of a rare one is no bias
