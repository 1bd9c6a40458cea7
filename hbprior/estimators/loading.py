"""Opening a saved file as the object that it was."""

import os
from dataclasses import replace
from typing import Any

from hbprior.estimators.gaussian_prior import STATED, GaussianPrior
from hbprior.estimators.prior import Prior
from hbprior.model import prior as parts
from hbprior.store import saving


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved `Prior` or `PriorClassifier`. No code in the file is run."""
    if isinstance(content := saving.load(path), parts.Prior):
        return _published(content)

    from hbprior.estimators.classifier import PriorClassifier  # only this needs scikit-learn

    return PriorClassifier.restored(replace(content, prior=_published(content.prior)))


def _published(prior: parts.Prior) -> Prior:
    return (GaussianPrior if prior.origin.method == STATED else Prior).of(prior)
