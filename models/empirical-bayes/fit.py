"""Clusters of simulated people, and which of them a new one resembles."""

import hbprior

rows = hbprior.simulate_meetings(researchers=30, military=30)
X, y, new = rows.drop(columns=["task", "label"]), rows["label"], rows["task"] == "military-01"

method = hbprior.EmpiricalBayes(keep_tasks=True)
prior = hbprior.learn_prior(X[~new], y[~new], task=rows["task"][~new], method=method)
model = hbprior.PriorClassifier(prior).fit(X[new][:16], y[new][:16])
print(prior.summary().tables["cluster_effects"])
print(model.similar_tasks().head())
print(f"Accuracy from 16 labels: {model.score(X[new][16:], y[new][16:]):.2f}")
