"""Four labels and an unlabelled pool, on the docstrings of installed packages."""

from sklearn.feature_extraction.text import TfidfVectorizer

import hbprior
from hbprior.data.docstrings import docstrings

old = docstrings("email", "asyncio", "numpy.ma", "nltk.parse", "rich", "scipy.signal")
new = docstrings("scipy.stats", "matplotlib.axes")
pool, test = new[::2], new[1::2]
few = pool.groupby("label").head(2)

prior = hbprior.learn_prior(old["text"], old["label"], method="blocks").adapt(pool["text"])
model = hbprior.PriorClassifier(prior).fit(few["text"], few["label"])
print(prior)

tf_idf = TfidfVectorizer().fit(pool["text"]).transform
plain = hbprior.PriorClassifier().fit(tf_idf(few["text"]), few["label"])
error = 1 - model.score(test["text"], test["label"])
alone = 1 - plain.score(tf_idf(test["text"]), test["label"])
print(f"Error from 4 labels: {error:.3f} with the prior, {alone:.3f} with no prior")
