"""One model of 60 simulated people, from about ten labels each."""

import pandas as pd
from sklearn.preprocessing import scale

import hbprior

rows = hbprior.simulate_meetings(researchers=30, military=30).sample(frac=1, random_state=0)
X, y = rows.drop(columns="label"), rows["label"]

model = hbprior.MultiTaskClassifier(task="task").fit(X[:600], y[:600])
print(model.task_effects().query("feature == 'hours'").head())

scaled = scale(pd.get_dummies(X.drop(columns="task")))
is_seen, n_wrong = y.index.isin(y.index[:600]), 0
for person in X["task"].unique():
    seen, later = is_seen & (X["task"] == person), ~is_seen & (X["task"] == person)
    plain = hbprior.PriorClassifier(classes=model.classes_).fit(scaled[seen], y[seen])
    n_wrong += (plain.predict(scaled[later]) != y[later]).sum()
error, alone = 1 - model.score(X[600:], y[600:]), n_wrong / len(y[600:])
print(f"Error on later rows: {error:.3f} with the prior, {alone:.3f} with no prior")
