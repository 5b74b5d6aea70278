"""How classes, grades, counts and returns depend on the latent values."""

import math

import numpy as np
from scipy.linalg import helmert
from scipy.special import expit, gammaln, log_ndtr, ndtr, ndtri

from dicast._utils.arrays import Floats, Integers
from dicast.gp._model import Likelihood, Normal

MAX_CLASSES = 200
_OUTER_THRESHOLD = 1e6  # infinity would give NaN
_MIN_SD = 1e-2  # returns that repeat exactly would otherwise drive it to zero


def contrasts(classes: int) -> Floats:
    """Outputs x classes: what each latent value adds to each logit."""
    return np.asarray(-helmert(classes) / np.sqrt(2))


class Categorical(Likelihood):
    """Classes through the softmax. With two, that is the logistic function of one latent value.

    Adding a constant to all logits changes nothing, so the values are their Helmert contrasts. The
    difference of any two logits has the prior of one value, so all classes are treated alike.
    """

    def __init__(self, labels: Integers, classes: int) -> None:
        self.outputs = classes - 1
        self._contrasts = contrasts(classes)
        self.label_term: Floats = self._contrasts.T[labels]
        """The only term of the gradient that depends on the labels."""

    def value_and_gradient(self, values: Floats, params: Floats) -> tuple[float, Floats]:
        probabilities, log_normaliser = self._softmax(values)
        log_likelihood = np.vdot(self.label_term, values) - log_normaliser.sum()
        return float(log_likelihood), self.label_term - (self._contrasts @ probabilities).T

    def pointwise(self, values: Floats, params: Floats) -> Floats:
        return np.asarray((self.label_term * values).sum(axis=1) - self._softmax(values)[1])

    def curvature(self, values: Floats, params: Floats) -> Floats:
        """The Fisher information, averaged over the outputs."""
        return np.asarray((1 - np.square(self._softmax(values)[0]).sum(axis=0)) / self.outputs / 2)

    def probabilities(self, values: Floats, params: Floats) -> Floats:
        return self._softmax(values)[0].T

    def logits(self, values: Floats) -> Floats:
        """Rows x classes. Each row sums to zero."""
        return np.asarray(values @ self._contrasts)

    def _softmax(self, values: Floats) -> tuple[Floats, Floats]:
        """Classes x rows, since NumPy is slow along a short last axis; and the log normaliser."""
        logits = self._contrasts.T @ values.T
        peak = logits.max(axis=0)
        weights = np.exp(logits - peak)
        total = weights.sum(axis=0)
        return weights / total, peak + np.log(total)


class Ordinal(Likelihood):
    """The ordered probit: a grade is the interval in which the value plus normal noise falls.

    The parameters are the logs of the gaps between the thresholds, whose mean is zero.
    """

    def __init__(self, grades: Integers, count: int) -> None:
        self._grades = grades
        even_gaps = np.diff(ndtri(np.arange(1, count) / count))  # make all grades equally common
        self.prior = Normal.of(np.log(2 * even_gaps), 0.75, shared_sd=1.0)

    def value_and_gradient(self, values: Floats, params: Floats) -> tuple[float, Floats]:
        log_mass, gradient, _ = self._derivatives(values, params)
        return float(log_mass.sum()), gradient[:, None]

    def pointwise(self, values: Floats, params: Floats) -> Floats:
        return self._derivatives(values, params)[0]

    def curvature(self, values: Floats, params: Floats) -> Floats:
        return self._derivatives(values, params)[2].clip(0, 1)

    def named(self, draws: Floats) -> dict[str, Floats]:
        inner = np.array([_thresholds(params)[1:-1] for params in draws])
        return {f"threshold_{at}": values for at, values in enumerate(inner.T, 1)}

    def probabilities(self, values: Floats, params: Floats) -> Floats:
        return np.diff(ndtr(_thresholds(params) - values), axis=1)

    def _derivatives(self, values: Floats, params: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's log likelihood, its first derivative, and minus its second."""
        thresholds = _thresholds(params)
        low, high = (thresholds[self._grades + end] - values[:, 0] for end in (0, 1))
        # Mirrored into the lower tail, the difference of two probabilities keeps its digits.
        upper, lower = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
        log_mass = upper + np.log(-np.expm1(lower - upper))
        below, above = (
            np.exp(-(end**2) / 2 - log_mass) / math.sqrt(2 * math.pi) for end in (low, high)
        )
        return log_mass, below - above, (below - above) ** 2 + high * above - low * below


def _thresholds(log_gaps: Floats) -> Floats:
    inner = np.concatenate([[0.0], np.exp(log_gaps).cumsum()])
    return np.concatenate([[-_OUTER_THRESHOLD], inner - inner.mean(), [_OUTER_THRESHOLD]])


class Poisson(Likelihood):
    """Counts in equal cells, with log rate = log(`typical`) + log(level) + the latent value."""

    prior = Normal.of(0.0, 2.0)

    def __init__(self, counts: np.ndarray, typical: float) -> None:
        self._counts, self._base = counts[:, None].astype(float), math.log(typical)
        self._constant = float(gammaln(counts + 1).sum())

    def value_and_gradient(self, values: Floats, params: Floats) -> tuple[float, Floats]:
        log_rates = values + (self._base + params[0])
        rates = np.exp(log_rates)
        log_likelihood = float(np.vdot(self._counts, log_rates) - rates.sum()) - self._constant
        return log_likelihood, self._counts - rates

    def pointwise(self, values: Floats, params: Floats) -> Floats:
        counts, log_rates = self._counts[:, 0], self.log_rates(values, params)
        return np.asarray(counts * log_rates - np.exp(log_rates) - gammaln(counts + 1))

    def curvature(self, values: Floats, params: Floats) -> Floats:
        return self.rates(values, params)

    def named(self, draws: Floats) -> dict[str, Floats]:
        return {"level": np.exp(draws[:, 0])}

    def rates(self, values: Floats, params: Floats) -> Floats:
        return np.exp(self.log_rates(values, params))

    def log_rates(self, values: Floats, params: Floats) -> Floats:
        return np.asarray(values[:, 0] + self._base + params[0])


class Warped(Likelihood):
    """Standardised returns that are normal, with a standard deviation of `warp(value)`."""

    prior = Normal.of([0.0, 0.0, math.log(0.5), 0.0, -2.0], [0.5, 1.0, 1.0, 2.0, 1.0])

    def __init__(self, returns: Floats) -> None:
        self._returns = returns[:, None]

    def value_and_gradient(self, values: Floats, params: Floats) -> tuple[float, Floats]:
        sd, slope = warp(values, params)
        squares = np.square((self._returns - params[0]) / sd)
        log_likelihood = -(squares.sum() + len(sd) * math.log(2 * math.pi)) / 2 - np.log(sd).sum()
        return float(log_likelihood), (squares - 1) * slope / sd

    def pointwise(self, values: Floats, params: Floats) -> Floats:
        return log_normal(self._returns[:, 0] - params[0], warp(values[:, 0], params)[0])

    def curvature(self, values: Floats, params: Floats) -> Floats:
        sd, slope = warp(values[:, 0], params)
        return 2 * np.square(slope / sd)

    def named(self, draws: Floats) -> dict[str, Floats]:
        mean, level, slope, bend, floor = draws.T
        reported = mean, np.exp(level), np.exp(slope), bend, expit(floor)
        return dict(zip(("mean", "level", "slope", "bend", "floor"), reported, strict=True))


def log_normal(errors: Floats, sd: Floats | float) -> Floats:
    return np.asarray(-np.square(errors / sd) / 2 - np.log(sd * math.sqrt(2 * math.pi)))


def warp(values: Floats, params: Floats) -> tuple[Floats, Floats]:
    """The standard deviation, which is a floor plus a softplus, and its derivative in the value.

    The bend takes the softplus from an exponential, far below zero, to a straight line, far above.
    The level and the slope are its value and relative slope at zero, whatever the bend is.
    """
    level, bend, floor = math.exp(params[1]), params[3], expit(params[4])
    at_zero = np.logaddexp(0, bend)
    steepness, scale = math.exp(params[2]) * at_zero / expit(bend), level * (1 - floor) / at_zero
    inner = steepness * values + bend
    softplus = np.maximum(inner, 0) + np.log1p(np.exp(-np.abs(inner)))
    return _MIN_SD + level * floor + scale * softplus, scale * steepness * np.exp(inner - softplus)
