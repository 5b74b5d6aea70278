"""How a measurement depends on its latent value: through Gaussian or Student-t noise.

Student-t noise is Gaussian noise whose precision is multiplied by a gamma weight for each row.
"""

import math

import numpy as np
from numpy.random import Generator
from scipy.special import betaln, logsumexp, ndtr, stdtrit

from dicast._utils.arrays import Floats
from dicast.gp._hyperparameters import Hyperparameter, Hyperparameters, Setting
from dicast.gp._likelihoods import log_normal
from dicast.gp._model import Likelihood, Normal

_SCALE, _DF = Normal.of(math.log(0.3), 1.5), Normal.of(math.log(5.0), 1.0)
# In standard deviations of the targets. Data without noise would drive the scale to zero.
_DEFAULT_FLOOR, _FLOOR = 1e-3, 1e-6
_DEFAULT_MIN_DF = 1.0  # with fewer, a wild value could make every interval absurdly wide
_MIN_WEIGHT = 1e-250


class GaussianNoise(Likelihood):
    """The `targets` are scaled, and `unit` is one of their units in those of the data."""

    def __init__(self, targets: Floats, scale: Setting = None, unit: float = 1.0) -> None:
        self.targets, self._unit = targets[:, None], unit
        self._floor = _DEFAULT_FLOOR if scale is None else 0.0
        self._scale = Hyperparameters([Hyperparameter("noise_scale", scale, [unit], unit)], _SCALE)
        self.prior = self._scale.prior
        self.scale_params = len(self._scale.names)
        """How many of the leading parameters set the scale: one, or none if it is fixed."""

    def scale(self, params: Floats) -> float:
        log_scale = self._scale.logs(params[: self.scale_params])[0]
        return max(self._floor + math.exp(min(log_scale, 300.0)), _FLOOR)

    def named(self, draws: Floats) -> dict[str, Floats]:
        scales = self._scale.reported(draws[:, : self.scale_params]) + self._floor * self._unit
        return dict(zip(self._scale.names, scales.T, strict=True))

    def pointwise(self, values: Floats, params: Floats) -> Floats:
        return log_normal((self.targets - values)[:, 0], self.scale(params))

    def value_and_gradient(self, values: Floats, params: Floats) -> tuple[float, Floats]:
        gradient = self.curvature(values, params)[:, None] * (self.targets - values)
        return float(self.pointwise(values, params).sum()), gradient

    def curvature(self, values: Floats, params: Floats) -> Floats:
        """Each row's expected precision, given its value."""
        return np.full(len(values), self.scale(params) ** -2)

    def draw_weights(self, values: Floats, params: Floats, rng: Generator) -> Floats:
        """What each row's precision is multiplied by, given its value."""
        return np.ones(len(values))

    def quantiles(self, scores: Floats, params: Floats) -> Floats:
        """The noise that has these standard normal scores."""
        return self.scale(params) * scores

    def log_predictive(self, errors: Floats, sd: Floats, params: Floats) -> Floats:
        """The log density of `errors` that are the noise plus a normal term of deviation `sd`."""
        return log_normal(errors, np.hypot(sd, self.scale(params)))


class StudentNoise(GaussianNoise):
    def __init__(
        self, targets: Floats, scale: Setting = None, unit: float = 1.0, df: Setting = None
    ) -> None:
        super().__init__(targets, scale, unit)
        self._df = Hyperparameters([Hyperparameter("df", df)], _DF)
        self._min_df = _DEFAULT_MIN_DF if df is None else 0.0
        self.prior = Normal.product(self.prior, self._df.prior)

    def df(self, params: Floats) -> float:
        return self._min_df + math.exp(self._df.logs(params[self.scale_params :])[0])

    def named(self, draws: Floats) -> dict[str, Floats]:
        dfs = self._df.reported(draws[:, self.scale_params :]) + self._min_df
        return super().named(draws) | dict(zip(self._df.names, dfs.T, strict=True))

    def pointwise(self, values: Floats, params: Floats) -> Floats:
        df, squares = self.df(params), self._squares(values, params)
        constant = betaln(df / 2, 0.5) + math.log(math.sqrt(df) * self.scale(params))
        return np.asarray(-(df + 1) / 2 * np.log1p(squares / df) - constant)

    def curvature(self, values: Floats, params: Floats) -> Floats:
        df = self.df(params)
        return (df + 1) / (df + self._squares(values, params)) / self.scale(params) ** 2

    def draw_weights(self, values: Floats, params: Floats, rng: Generator) -> Floats:
        df = self.df(params)
        weights = rng.gamma((df + 1) / 2, 2 / (df + self._squares(values, params)))
        return np.maximum(weights, _MIN_WEIGHT)

    def quantiles(self, scores: Floats, params: Floats) -> Floats:
        return np.asarray(self.scale(params) * stdtrit(self.df(params), ndtr(scores)))

    def log_predictive(self, errors: Floats, sd: Floats, params: Floats) -> Floats:
        """By the trapezoid rule over the log weight, down to one that explains every error."""
        scale, df = self.scale(params), self.df(params)
        width = math.sqrt(2 / df)  # of the prior of the log weight, when that is narrow
        lowest = -math.log1p(np.square(errors / scale).max() / df) - 6 * width - 20 / df
        logs = np.arange(math.log1p(6 * width + 30 / df), max(lowest, -600), -min(width, 0.7))
        log_prior = df / 2 * (logs - np.expm1(logs))
        total = np.hypot(sd, scale * np.exp(-logs[:, None] / 2))
        terms = log_normal(errors, total) + log_prior[:, None]
        return np.asarray(logsumexp(terms, axis=0) - logsumexp(log_prior))

    def _squares(self, values: Floats, params: Floats) -> Floats:
        return np.square((self.targets - values)[:, 0] / self.scale(params))
