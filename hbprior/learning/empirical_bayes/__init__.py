"""A mixture of Gaussians by marginal likelihood, with a guard against negative transfer.

Task t's weights are wₜ ~ Σₖ πₖ N(μₖ, Σ). The learner maximises one objective, in nats:

    Σₜ log p(task t's labels | π, μ, Σ)  −  the Occam factors of π, μ and Σ

The sum is the evidence, in which the weights and any random effects are integrated out. The Occam
factors integrate out π, μ and Σ too, to second order, so that forms of different sizes compare.
A pooled term, such as trees, enters each task with the scores of a fit that did not see that task.

One rule keeps a candidate, be it a term, a drift or a cluster: it must raise the objective by more
than `tuning.least_gain`. Score tests and trials only decide which candidates are worth a fit.
Two choices are made on held-out tasks instead: see `noise_scale` and `curved.is_clearly_better`.

Read `method` for the steps, `candidates` for the terms, `search` for the climb, `evidence` for the
objective's first part, and `means` and `covariance` for its second. `tuning` has the tuned values.
"""
