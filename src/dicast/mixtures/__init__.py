"""Gaussian mixtures and topic models, sampled and not optimised, as scikit-learn estimators.

Only the names below are public. docs/mixtures.md says how the rest fits together.
"""

from dicast.mixtures.gaussian.estimator import GaussianMixture
from dicast.mixtures.topics.estimator import LatentDirichletAllocation

__all__ = ["GaussianMixture", "LatentDirichletAllocation"]
