"""Latent Gaussian models that integrate over their hyperparameters, and need no tuning.

dicast.gp.GPClassifier().fit(X, y).predict_proba(X_new)

Only the names below are public. docs/gp.md says how the rest fits together.
"""

from typing import TYPE_CHECKING

from dicast.gp.kernels import Linear, Matern, SquaredExponential
from dicast.lazy import on_first_use as _on_first_use

if TYPE_CHECKING:
    from dicast.gp.estimators.classifier import GPClassifier
    from dicast.gp.estimators.intensity import GPIntensity
    from dicast.gp.estimators.loading import load
    from dicast.gp.estimators.ordinal import GPOrdinalRegressor
    from dicast.gp.estimators.volatility import GPVolatility

__all__ = [
    "GPClassifier",
    "GPIntensity",
    "GPOrdinalRegressor",
    "GPVolatility",
    "Linear",
    "Matern",
    "SquaredExponential",
    "load",
]

# These need scikit-learn, which the core does not, so they are imported when first used.
_HOMES = {
    "GPClassifier": "estimators.classifier",
    "GPIntensity": "estimators.intensity",
    "GPOrdinalRegressor": "estimators.ordinal",
    "GPVolatility": "estimators.volatility",
    "load": "estimators.loading",
}

if not TYPE_CHECKING:
    __getattr__ = _on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
