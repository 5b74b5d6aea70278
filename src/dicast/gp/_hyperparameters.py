"""Positive hyperparameters that the user may fix or give a prior, in the units of the data.

A setting is None for the default prior, a number for a fixed value, or a distribution of SciPy.
The sampler sees only normal priors: under the default prior it holds the log of the scaled value,
and under the user's the standard normal score of the value's quantile.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import ndtr

from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError
from dicast.gp._model import Normal

Setting: TypeAlias = Any
_SMALLEST, _LARGEST = 1e-300, 1e300


def check_setting(name: str, setting: Setting) -> None:
    if setting is None:
        return
    if isinstance(setting, Real):
        valid = not isinstance(setting, bool) and 0 < float(setting) < math.inf
    else:
        valid = _is_distribution(setting) and np.ndim(mass := setting.sf(0)) == 0 and mass > 0
    if not valid:
        shown = setting_text(setting) if _is_distribution(setting) else repr(setting)
        raise InputError(
            f"{name} must be a positive number, or a prior from scipy.stats that allows positive "
            f"values, such as gamma(2, scale=3), not {shown}."
        )


def _is_distribution(setting: Setting) -> bool:
    """Whether it is one of SciPy's own with its parameters given, which a file can name."""
    if not hasattr(setting, "dist"):
        return False
    from scipy import stats

    family = setting.dist
    return isinstance(family, stats.rv_continuous) and hasattr(stats, family.name)


def setting_text(setting: Setting) -> str:
    """The setting as `_parsing` reads it."""
    if not hasattr(setting, "dist"):
        if isinstance(setting, Sequence | np.ndarray) and not isinstance(setting, str):
            return f"[{', '.join(map(setting_text, setting))}]"
        return repr(setting.item() if isinstance(setting, np.generic) else setting)
    named = (f"{name}={setting_text(value)}" for name, value in setting.kwds.items())
    return f"{setting.dist.name}({', '.join([*map(setting_text, setting.args), *named])})"


def _quantiles(prior: Any, scores: Floats) -> Floats:
    """The values that have these normal scores, under the prior cut off at zero."""
    above, low, values = _positive_mass(prior), scores < 0, np.empty(len(scores))
    with np.errstate(all="ignore"):  # each tail is accurate only from its own end
        if low.any():
            values[low] = prior.ppf(1 - above + above * ndtr(scores[low]))
        if not low.all():
            values[~low] = prior.isf(above * ndtr(-scores[~low]))
    return values.clip(_SMALLEST, _LARGEST)


@lru_cache(256)
def _positive_mass(prior: Any) -> float:
    return float(prior.sf(0))


@lru_cache(256)
def _log_quantile(prior: Any, score: float) -> float:
    return math.log(_quantiles(prior, np.array([score]))[0])


class Hyperparameter(NamedTuple):
    name: str
    setting: Setting
    units: Sequence[float] = (1.0,)
    """One scaled unit in the data's units. A length that columns share has one for each."""
    default_unit: float = 1.0
    """What one scaled unit is reported as, under the default prior."""


class Hyperparameters:
    """Turns the sampler's parameters, one for each that is not fixed, into values."""

    def __init__(self, members: Sequence[Hyperparameter], default: Normal) -> None:
        self._members = members
        free = [at for at, each in enumerate(members) if not isinstance(each.setting, Real)]
        self._free = [members[at] for at in free]
        self.names = [each.name for each in self._free]
        is_default = np.array([each.setting is None for each in self._free], bool)
        self._all_default = len(free) == len(members) and is_default.all()
        lower = default.lower[free] * is_default[:, None]
        covariance = lower @ lower.T + np.diag(1.0 - is_default)
        self.prior = Normal(
            default.mean[free] * is_default, np.linalg.cholesky(covariance).astype(np.float64)
        )

    def logs(self, params: Floats) -> Floats:
        """The log of every member in scaled units, fixed ones included."""
        if self._all_default:
            return params
        logs, sampled = [], iter(params.tolist())
        for _, setting, units, _ in self._members:
            if setting is None:
                logs.append(np.array([next(sampled)]))
            elif isinstance(setting, Real):
                logs.append(math.log(setting) - np.log(units))
            else:
                logs.append(_log_quantile(setting, next(sampled)) - np.log(units))
        return np.concatenate(logs)

    def reported(self, draws: Floats) -> Floats:
        """From draws x parameters, the values of `names` as the user reads them."""
        values = np.empty_like(draws)
        for at, each in enumerate(self._free):
            if each.setting is None:
                values[:, at] = each.default_unit * np.exp(draws[:, at])
            else:
                values[:, at] = _quantiles(each.setting, draws[:, at])
        return values
