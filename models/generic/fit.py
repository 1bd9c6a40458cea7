"""Sort images of digits from 30 labels, with their pixels as the embeddings."""

from sklearn.datasets import load_digits

import hbprior

X, y = load_digits(return_X_y=True)
model = hbprior.PriorClassifier(hbprior.generic_prior().adapt(X[:900])).fit(X[:30], y[:30])
print(model.summary().tables["hypotheses"])

plain = hbprior.PriorClassifier().fit(X[:30], y[:30])
error, alone = (1 - fitted.score(X[900:], y[900:]) for fitted in (model, plain))
print(f"Error from 30 labels: {error:.3f} with the prior, {alone:.3f} with no prior")
