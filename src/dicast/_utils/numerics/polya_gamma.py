"""Exact Pólya-Gamma variates, which make a logistic likelihood normal.

References:
    Polson, Scott and Windle (2013). Bayesian inference for logistic models using Pólya-Gamma latent
    variables. Journal of the American Statistical Association 108(504).
"""

import math

import numpy as np

from dicast._utils.compile import inner

_CUT = 0.64  # below it the density is bounded by an inverse Gaussian, and above by an exponential
_STEP, _TABULATED = 1 / 64, 640


def _right_chance(z: float) -> float:
    """The share of the bounding density that lies above the cut. It falls as `z` grows."""
    rate, root = math.pi**2 / 8 + z * z / 2, math.sqrt(2 * _CUT)
    right = math.pi / (2 * rate) * math.exp(-rate * _CUT)
    left = math.exp(-z) * math.erfc((1 - z * _CUT) / root)
    return right / (right + left + math.exp(z) * math.erfc((1 + z * _CUT) / root))


_BOUNDS = np.array([*(_right_chance(at * _STEP) for at in range(_TABULATED + 1)), 0.0])
_exact_right_chance = inner(_right_chance)


@inner
def draw_polya_gamma(rng: np.random.Generator, logit: float) -> float:
    """A draw of PG(1, logit), by Devroye's alternating series."""
    z = abs(logit) / 2
    at = int(min(z / _STEP, _TABULATED))
    while True:
        u = rng.random()  # the table nearly always decides without the exact chance
        if u < _BOUNDS[at + 1] or (u < _BOUNDS[at] and u < _exact_right_chance(z)):
            x = _CUT + rng.standard_exponential() / (math.pi**2 / 8 + z * z / 2)
        else:
            x = _inverse_gaussian_below_cut(rng, z)
        u, bound, n = rng.random(), 1.0, 0
        if u < 0.994:  # the series' second term is never more than 0.006 of its first
            return x / 4
        decay = math.pi**2 * x / 2 if x > _CUT else 2 / x
        while (u > bound) == (n % 2 == 1) or n == 0:
            n += 1
            bound += (-1) ** n * (2 * n + 1) * math.exp(-n * (n + 1) * decay)
        if n % 2 == 1:
            return x / 4


@inner
def _inverse_gaussian_below_cut(rng: np.random.Generator, z: float) -> float:
    """With the mean 1 / z and the shape 1."""
    while z * _CUT < 1:
        tail = rng.standard_exponential()
        x = _CUT / (1 + _CUT * tail) ** 2
        if (tail * tail * _CUT + z * z * x) / 2 < rng.standard_exponential():
            return x
    while True:
        half = rng.standard_normal() ** 2 / z / 2
        ratio = 1 + half + math.sqrt(half * (half + 2))
        x = (1 / ratio if rng.random() * (1 + ratio) < ratio else ratio) / z
        if x < _CUT:
            return x
