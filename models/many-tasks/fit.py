"""One model of 21 simulated people, from about twenty labels each."""

import hbprior

rows = hbprior.simulate_meetings().sample(frac=1, random_state=0)
X, y = rows.drop(columns="label"), rows["label"]

model = hbprior.MultiTaskClassifier(task="task").fit(X[:420], y[:420])
print(model.task_effects().query("feature == 'hours'").head())
print(f"Accuracy on later rows: {model.score(X[420:], y[420:]):.2f}")
