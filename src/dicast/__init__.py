"""Labels, confidence and rater quality from noisy ratings, by Bayesian inference.

result = dicast.fit("ratings.csv")
result.labels, result.raters, result.class_shares
"""

from typing import TYPE_CHECKING

from dicast._version import VERSION as __version__  # noqa: N811
from dicast.errors import DicastWarning, InputError
from dicast.lazy import on_first_use as _on_first_use

if TYPE_CHECKING:
    from dicast import gp, mcmc, mixtures, models, plots
    from dicast.api.comparison import compare
    from dicast.api.fitting import fit
    from dicast.api.result import Result, load
    from dicast.api.simulation import simulate

__all__ = [
    "DicastWarning",
    "InputError",
    "Result",
    "__version__",
    "compare",
    "fit",
    "gp",
    "load",
    "mcmc",
    "mixtures",
    "models",
    "plots",
    "simulate",
]

# These need NumPy, Polars and Numba, so they are imported when first used.
_HOMES = {
    **{name: name for name in ("gp", "mcmc", "mixtures", "models", "plots")},
    "Result": "api.result",
    "compare": "api.comparison",
    "fit": "api.fitting",
    "load": "api.result",
    "simulate": "api.simulation",
}

if not TYPE_CHECKING:
    __getattr__ = _on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
