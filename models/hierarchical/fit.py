"""A new simulated person under the posterior predictive prior: Laplace, checked by NUTS."""

import arviz as az

import hbprior
from hbprior import hierarchical

rows = hbprior.simulate_meetings(researchers=9, military=0, invitations=50)
X, y, new = rows.drop(columns=["task", "label"]), rows["label"], rows["task"] == "researcher-01"

posterior = hierarchical.sample(X[~new], y[~new], task=rows["task"][~new], n_jobs=1)
model = hbprior.PriorClassifier(posterior.to_prior()).fit(X[new][:8], y[new][:8])
exact = az.summary(hierarchical.sample_weights(model))
print(exact[["mean", "sd"]].assign(laplace=[*model.coef_[0], *model.intercept_]))
print(f"Accuracy from 8 labels: {model.score(X[new][8:], y[new][8:]):.2f}")
