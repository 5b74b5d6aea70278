"""Latent Gaussian models that integrate over their hyperparameters, and need no tuning.

dicast.gp.GPClassifier().fit(X, y).predict_proba(X_new)

Only the names below are public. docs/gp.md says how the rest fits together.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from dicast.gp.kernels import Linear, Matern, SquaredExponential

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
    "GPClassifier": "classifier",
    "GPIntensity": "intensity",
    "GPOrdinalRegressor": "ordinal",
    "GPVolatility": "volatility",
    "load": "loading",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"dicast.gp.estimators.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'dicast.gp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
