"""Find the few docstrings of one package among those of five others, from one example."""

import hbprior
from hbprior.data.docstrings import docstrings

rows = docstrings("scipy.signal", "email", "asyncio", "nltk.parse", "rich", "logging")
rows = rows[(rows["label"] != "scipy.signal") | (rows.groupby("label").cumcount() < 40)]
pool, is_wanted = rows["text"].to_numpy(), (rows["label"] == "scipy.signal").to_numpy()

read = [is_wanted.argmax(), is_wanted.argmin()]
model = hbprior.PriorClassifier(hbprior.generic_prior().adapt(pool))
for _ in range(6):
    read += list(hbprior.suggest(model.fit(pool[read], is_wanted[read]), pool, n=5, goal="find"))
hits = is_wanted[read[2:]].mean()
print(f"Accuracy of 30 picks, where chance is {is_wanted.mean():.2f}: {hits:.2f}")
