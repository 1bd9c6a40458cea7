"""The MAP fit under the ensemble's prior, on simulated people."""

import hbprior

rows = hbprior.simulate_meetings()
X, y, new = rows.drop(columns=["task", "label"]), rows["label"], rows["task"] == "researcher-01"

prior = hbprior.learn_prior(X[~new], y[~new], task=rows["task"][~new], method="ensemble")
model = hbprior.PriorClassifier(prior).fit(X[new][:8], y[new][:8])
print(prior)
print(f"Accuracy from 8 labels: {model.score(X[new][8:], y[new][8:]):.2f}")
