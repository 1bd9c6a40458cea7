"""Opening a saved file as the object that it was."""

import os
from dataclasses import replace
from typing import Any

from hbprior.estimators.gaussian_prior import GaussianPrior
from hbprior.estimators.prior import Prior
from hbprior.inference.many import ManyFitted
from hbprior.latent import prior as parts
from hbprior.latent.belief import Fixed
from hbprior.store import archive, saving


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved prior or model. No code in the file is run.

    Args:
        path: A file from `save`, or from the commands `learn` and `fit`, of any release.

    Returns:
        The `Prior` or the fitted estimator that was saved.

    Raises:
        InputError: If the file is damaged, is not one of these, or comes from a later release.

    Examples:
        >>> import hbprior
        >>> hbprior.GaussianPrior([1.0], 2.0, feature_names=["age"]).save("prior.hbp")
        >>> hbprior.load("prior.hbp").feature_names
        ['age']
    """
    if isinstance(content := saving.load(path), parts.Prior):
        return _published(content)

    # Only these need scikit-learn.
    from hbprior.estimators.classifier import PriorClassifier
    from hbprior.estimators.multi_task import MultiTaskClassifier, MultiTaskRegressor
    from hbprior.estimators.regressor import PriorRegressor

    has_classes = content.family.has_classes
    estimator: Any = PriorClassifier if has_classes else PriorRegressor
    if isinstance(content, ManyFitted):
        estimator = MultiTaskClassifier if has_classes else MultiTaskRegressor
    try:
        return estimator.restored(replace(content, prior=_published(content.prior)))
    except archive.DAMAGE as error:
        raise archive.damaged(path, error) from error


def _published(prior: parts.Prior) -> Prior:
    is_gaussian = prior.is_stated and prior.family.has_classes and isinstance(prior.belief, Fixed)
    return (GaussianPrior if is_gaussian else Prior).of(prior)
