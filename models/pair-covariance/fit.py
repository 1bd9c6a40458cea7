"""A covariance over pixels, from pairs of digits and a pair feature of our own."""

import numpy as np
from sklearn.datasets import load_digits

import hbprior

images, digit = load_digits(return_X_y=True)
X, new = images > 7, np.isin(digit, (3, 8))
places = np.indices((8, 8)).reshape(2, -1).T
nearness = np.exp(-((places[:, None] - places) ** 2).sum(axis=-1) / 4)

method = hbprior.PairCovariance(pair_features={"nearness": nearness})
prior = hbprior.learn_prior(X[~new], digit[~new], method=method)
model = hbprior.PriorClassifier(prior).fit(X[new][:10], digit[new][:10])
print(prior)
print(f"Accuracy from 10 labels: {model.score(X[new][10:], digit[new][10:]):.2f}")
