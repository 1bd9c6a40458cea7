"""Simulated sensors in a line, whose neighbours have like weights, and a pair feature to say so."""

import numpy as np

import hbprior

rng = np.random.default_rng(0)
distance = np.abs(np.subtract.outer(range(20), range(20)))
weights = rng.multivariate_normal(np.zeros(20), 0.3 * 0.95**distance, 50)
X = rng.normal(size=(50, 200, 20))  # tasks, rows, sensors
y = rng.logistic(size=(50, 200)) < np.einsum("trs,ts->tr", X, weights)

method = hbprior.PairCovariance(pair_features={"nearness": np.exp(-distance / 20)})
old = {"X": np.vstack(X[:30]), "y": y[:30].ravel(), "task": np.arange(30).repeat(200)}
prior = hbprior.learn_prior(**old, labels="own", method=method)
covariance = prior.covariance().to_numpy()
print(prior.summary().tables["psi"])
print(f"Neighbours correlate {covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]):.2f}")


def error(prior: hbprior.Prior | None) -> float:
    model, new_tasks = hbprior.PriorClassifier(prior), zip(X[30:], y[30:], strict=True)
    return 1 - np.mean([model.fit(A[:10], b[:10]).score(A[10:], b[10:]) for A, b in new_tasks])


print(f"Error from 10 labels: {error(prior):.3f} with the prior, {error(None):.3f} with no prior")
