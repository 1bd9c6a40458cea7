"""Clusters of simulated people, and which of them a new one resembles."""

import pandas as pd
from sklearn.preprocessing import scale

import hbprior

rows = hbprior.simulate_meetings(researchers=30, military=30)
X, y, new = rows.drop(columns=["task", "label"]), rows["label"], rows["task"] == "military-01"

method = hbprior.EmpiricalBayes(keep_tasks=True)
prior = hbprior.learn_prior(X[~new], y[~new], task=rows["task"][~new], method=method)
model = hbprior.PriorClassifier(prior).fit(X[new][:16], y[new][:16])
print(prior.summary().tables["cluster_effects"])
print(model.similar_tasks().head())

scaled = scale(pd.get_dummies(X[new]))
plain = hbprior.PriorClassifier().fit(scaled[:16], y[new][:16])
error = 1 - model.score(X[new][16:], y[new][16:])
alone = 1 - plain.score(scaled[16:], y[new][16:])
print(f"Error from 16 labels: {error:.3f} with the prior, {alone:.3f} with no prior")
