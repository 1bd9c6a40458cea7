"""The diagnostics page for ψ and q, over simulated sensors whose neighbours have like weights."""

import numpy as np

from hbprior import hierarchical

rng, task = np.random.default_rng(0), np.arange(18).repeat(80)
nearness = 0.95 ** np.abs(np.subtract.outer(range(10), range(10)))
weights = rng.multivariate_normal(np.zeros(10), 0.5 * nearness, 18)
X = rng.normal(size=(len(task), 10))
y = rng.logistic(size=len(task)) < (X * weights[task]).sum(axis=1)

posterior = hierarchical.sample(X, y, task=task, labels="own", pair_features={"near": nearness})
posterior.report("report.html")
print(posterior.verdict)
