"""The diagnostics page for ψ and q, over the central pixels of pairs of digits."""

from sklearn.datasets import load_digits

from hbprior import hierarchical

digits = load_digits()
X = digits.images[:, 2:6, 2:6].reshape(-1, 16) > 7
posterior = hierarchical.sample(X, digits.target, model="covariance", rows_per_task=60)
posterior.report("report.html")
print(posterior.verdict)
