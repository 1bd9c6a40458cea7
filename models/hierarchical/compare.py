"""The ensemble's point estimates against the posterior, on simulated people."""

import hbprior
from hbprior import hierarchical

rows = hbprior.simulate_meetings()
X = rows.drop(columns=["task", "label"])
posterior = hierarchical.sample(X, rows["label"], task=rows["task"], model="ensemble")
print(posterior.compare().to_string(index=False))
print(posterior.verdict)
