"""Each rater's line through the true scores, pooled with those of the other raters.

A rater gives `offset + slope * truth + noise`. Offsets and slopes are Student-t among the raters,
so that one who uses another scale is not pulled to the rest. The noises are inverse-gamma.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats

_TAILS = 4.0  # the degrees of freedom of offsets and slopes
_NOISE_PRIOR = 6.0  # so many scores' worth of the population's noise
_SPREAD, _SPREAD_PRIOR = 0.3, 2.0  # raters' expected differences, and so many raters' worth of that


class Moments(NamedTuple):
    """Weighted sums over each rater's scores `y` and their items' truths `t`. Raters come last."""

    n: Floats
    y: Floats
    yy: Floats
    t: Floats
    tt: Floats
    ty: Floats


class Lines(NamedTuple):
    line: Floats  # (offset, slope) x rater
    variance: Floats  # of each rater's noise
    centre: Floats  # (offset, slope) of the population
    precision: Floats  # (offset, slope) x rater, of the prior about that
    usual: float  # the population's variance of the noise
    least: float  # the variance that rounding alone gives

    @classmethod
    def first(cls, raters: int, variance: float, least: float) -> "Lines":
        centre, variance = np.array([0.0, 1.0]), max(variance, least)
        line, precision = np.repeat(centre[:, None], raters, axis=1), np.ones((2, raters))
        return cls(line, np.full(raters, variance), centre, precision, variance, least)

    def updated(self, sums: Moments) -> "Lines":
        """One step of EM for the raters, and then for their population."""
        line, (offsets, both, slopes) = self._given(sums)
        left = _squares(sums, line) + sums.n * offsets + 2 * sums.t * both + sums.tt * slopes
        variance = (left + self._prior_squares()) / (sums.n + _NOISE_PRIOR)
        middle = weighted_median(variance, sums.n)
        usual = max(float(np.minimum(left, 4 * middle * sums.n).sum() / sums.n.sum()), self.least)
        centre = (self.precision * line).sum(axis=1) / self.precision.sum(axis=1)
        gaps = np.square(line - centre[:, None]) + np.array([offsets, slopes])
        scale = 1 / np.quantile(self.precision, 0.75, axis=1, keepdims=True)
        weight = (_TAILS + 1) / (_TAILS + gaps / scale)
        expected = _SPREAD**2 * np.array([[4 * usual], [centre[1] ** 2 + 1e-3]])
        scale = (weight * gaps).sum(axis=1, keepdims=True) + _SPREAD_PRIOR * expected
        scale /= len(variance) + _SPREAD_PRIOR
        precision = (_TAILS + 1) / (_TAILS * scale + gaps)
        return Lines(line, variance.clip(self.least), centre, precision, usual, self.least)

    def draw(self, sums: Moments, rng: Generator) -> tuple[Floats, Floats, Floats]:
        """The offsets, slopes and noises, given sums that have an axis of draws first."""
        (offset, slope), (offsets, both, slopes) = self._given(sums)
        first, second = rng.standard_normal((2, *offset.shape))
        offset = offset + np.sqrt(offsets) * first
        rest = np.sqrt((slopes - both**2 / offsets).clip(0))
        slope = slope + both / np.sqrt(offsets) * first + rest * second
        left = _squares(sums, np.array([offset, slope])) + self._prior_squares()
        return offset, slope, np.sqrt(left / rng.chisquare(sums.n + _NOISE_PRIOR, offset.shape))

    def _prior_squares(self) -> Floats:
        """The prior's scale is itself uncertain, so it gives way to a very precise rater."""
        return _NOISE_PRIOR / (0.75 / self.usual + 0.25 / self.variance)

    def _given(self, sums: Moments) -> tuple[Floats, tuple[Floats, Floats, Floats]]:
        """The lines' posterior means, and the three entries of their covariance."""
        n, y, _, t, tt, ty = (each / self.variance for each in sums)
        (first, second), pulls = self.precision, self.precision * self.centre[:, None]
        determinant = np.maximum((n + first) * (tt + second) - t**2, first * second)
        offsets, both, slopes = (each / determinant for each in (tt + second, -t, n + first))
        y, ty = y + pulls[0], ty + pulls[1]
        line = np.array([offsets * y + both * ty, both * y + slopes * ty])
        return line, (offsets, both, slopes)


def _squares(sums: Moments, line: Floats) -> Floats:
    offset, slope = line
    fitted = sums.n * offset**2 + 2 * offset * slope * sums.t + slope**2 * sums.tt
    return np.asarray(sums.yy - 2 * (offset * sums.y + slope * sums.ty) + fitted).clip(0)


def weighted_median(values: Floats, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights + 1e-12, method="inverted_cdf"))
