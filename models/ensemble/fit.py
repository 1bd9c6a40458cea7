"""The MAP fit under the ensemble's prior, with each simulated person in turn as the new task."""

import numpy as np

import hbprior

rows = hbprior.simulate_meetings()
X, y, task = rows.drop(columns=["task", "label"]), rows["label"], rows["task"]

accuracies = []
for person in task.unique():
    new = task == person
    prior = hbprior.learn_prior(X[~new], y[~new], task=task[~new], method="ensemble")
    model = hbprior.PriorClassifier(prior).fit(X[new][:8], y[new][:8])
    accuracies.append(model.score(X[new][8:], y[new][8:]))
print(prior)
print(f"Mean accuracy from 8 labels: {np.mean(accuracies):.2f}")
