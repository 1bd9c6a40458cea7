"""A new simulated person under the posterior predictive prior: Laplace, checked by NUTS."""

import arviz as az
import pandas as pd
from sklearn.preprocessing import scale

import hbprior
from hbprior import hierarchical

rows = hbprior.simulate_meetings(researchers=9, military=0, invitations=50)
X, y, new = rows.drop(columns=["task", "label"]), rows["label"], rows["task"] == "researcher-01"

posterior = hierarchical.sample(X[~new], y[~new], task=rows["task"][~new], draws=1000, n_jobs=1)
model = hbprior.PriorClassifier(posterior.to_prior()).fit(X[new][:8], y[new][:8])
exact = az.summary(hierarchical.sample_weights(model))
print(exact[["mean", "sd"]].assign(laplace=[*model.coef_[0], *model.intercept_]))

scaled = scale(pd.get_dummies(X[new]))
plain = hbprior.PriorClassifier().fit(scaled[:8], y[new][:8])
error = 1 - model.score(X[new][8:], y[new][8:])
alone = 1 - plain.score(scaled[8:], y[new][8:])
print(f"Error from 8 labels: {error:.3f} with the prior, {alone:.3f} with no prior")
