"""Opens a stored estimator."""

import os
from pathlib import Path
from typing import Any

from dicast._utils.errors import InputError
from dicast.gp._base import read_fit
from dicast.gp._classifier import GPClassifier
from dicast.gp._intensity import GPIntensity
from dicast.gp._ordinal import GPOrdinalRegressor
from dicast.gp._regressor import GPRegressor
from dicast.gp._volatility import GPVolatility

_ESTIMATORS = {
    kind.__name__: kind
    for kind in (GPRegressor, GPClassifier, GPOrdinalRegressor, GPIntensity, GPVolatility)
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a stored estimator.

    Args:
        path: The file that an estimator's `save` wrote, or the folder that `dicast gp` wrote.

    Example:
        >>> from dicast import gp
        >>> model = gp.GPClassifier(chains=1, draws=100, progress=False)
        >>> model.fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]).save("fit.nc")
        >>> gp.load("fit.nc").predict([[5.5]]).tolist()
        ['b']
    """
    path = Path(path).expanduser()
    path = path / "fit.nc" if path.is_dir() else path
    stored = read_fit(path)
    try:
        return _ESTIMATORS[stored.about["estimator"]]._restore(stored)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{str(path)!r} is damaged: its parts do not fit together. Restore it, or fit again."
        ) from error
