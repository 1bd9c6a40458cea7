"""The MAP fit under the ensemble's prior, with each simulated person in turn as the new task."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale

import hbprior

rows = hbprior.simulate_meetings()
X, y, task = rows.drop(columns=["task", "label"]), rows["label"], rows["task"]

scaled, accuracies = scale(pd.get_dummies(X)), []
for person in task.unique():
    new = task == person
    prior = hbprior.learn_prior(X[~new], y[~new], task=task[~new], method="ensemble")
    model = hbprior.PriorClassifier(prior).fit(X[new][:8], y[new][:8])
    plain = hbprior.PriorClassifier(classes=model.classes_).fit(scaled[new][:8], y[new][:8])
    later = y[new][8:]
    accuracies.append([model.score(X[new][8:], later), plain.score(scaled[new][8:], later)])
error, alone = 1 - np.mean(accuracies, axis=0)
print(prior)
print(f"Error from 8 labels: {error:.3f} with the prior, {alone:.3f} with no prior")
