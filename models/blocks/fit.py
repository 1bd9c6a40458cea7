"""Four labels and an unlabelled pool, on the docstrings of installed packages."""

import hbprior
from hbprior.data.docstrings import docstrings

old = docstrings("email", "asyncio", "numpy.ma", "nltk.parse", "rich", "scipy.signal")
new = docstrings("scipy.stats", "matplotlib.axes")
pool, test = new[::2], new[1::2]
few = pool.groupby("label").head(2)

prior = hbprior.learn_prior(old["text"], old["label"], method="blocks").adapt(pool["text"])
model = hbprior.PriorClassifier(prior).fit(few["text"], few["label"])
print(prior)
print(f"Accuracy from 4 labels: {model.score(test['text'], test['label']):.2f}")
