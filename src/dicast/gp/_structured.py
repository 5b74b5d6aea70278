"""Gaussian processes on regular inputs, whose structure makes exact inference cheap.

Saatçi (2011), "Scalable inference for structured Gaussian process models", PhD thesis, University
of Cambridge, describes both the Kronecker form and the Markov form.
"""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.linalg import lapack

from dicast._utils.arrays import Floats
from dicast.gp._kernels import Bound, Stationary
from dicast.gp._model import Normal

_MIN_EIGENVALUE = 1e-9  # smaller ones are rounding errors


class GridGP:
    """A process on a grid in two dimensions, whose kernel is a product over the two axes.

    The covariance and its eigenvectors are then Kronecker products, so n x n cells need matrices of
    only n x n. `axes` has the cells' centres. Cells are numbered with the second axis fastest.
    """

    def __init__(self, kernel: Stationary | Bound, axes: list[Floats], columns: list[str]) -> None:
        self._kernel, self._squares = kernel, [(axis[:, None] - axis) ** 2 for axis in axes]
        self._base = cast(Stationary, kernel.kernel if isinstance(kernel, Bound) else kernel)
        cells = math.prod(map(len, axes))
        self.shape, self.prior, self.names = (cells, cells), kernel.prior(2), kernel.names(columns)

    def reported(self, draws: Floats) -> Floats:
        return self._kernel._reported(draws, 2)

    def cov_factor(self, params: Floats) -> "KroneckerFactor":
        params = self._kernel._logs(params) if isinstance(self._kernel, Bound) else params
        lengths = np.broadcast_to(np.exp(params[1:]), 2)
        first_values, first = second_values, second = self._eigen(self._squares[0], lengths[0])
        if lengths[0] != lengths[1] or not np.array_equal(self._squares[0], self._squares[1]):
            second_values, second = self._eigen(self._squares[1], lengths[1])
        sd = math.exp(params[0]) * np.sqrt(np.outer(first_values, second_values))
        return KroneckerFactor(first, second, sd.reshape(-1, 1))

    def _eigen(self, squares: Floats, length: float) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self._base.correlation(squares, length))
        # With a rule for their signs, the vectors change little when the length does.
        return np.maximum(values, _MIN_EIGENVALUE), vectors * np.where(vectors[0] < 0, -1.0, 1.0)


@dataclass(frozen=True)
class KroneckerFactor:
    first: Floats  # each axis' eigenvectors
    second: Floats
    sd: Floats  # cells x 1: the standard deviation along each product of two eigenvectors

    def times(self, whitened: Floats) -> Floats:
        return _kronecker_times(self.first, self.second, self.sd * whitened)

    def times_transposed(self, values: Floats) -> Floats:
        return self.sd * _kronecker_times(self.first.T, self.second.T, values)

    def precision_factor(self, weights: Floats) -> "DiagonalPrecision":
        """Only equal weights keep the structure, so each is replaced by their mean."""
        mean = weights.mean()
        return DiagonalPrecision(np.sqrt(1 + mean * self.sd**2), np.full(len(weights), mean))


def _kronecker_times(first: Floats, second: Floats, values: Floats) -> Floats:
    grids = values.T.reshape(-1, len(first), len(second))
    return (first @ grids @ second.T).reshape(len(grids), -1).T


@dataclass(frozen=True)
class DiagonalPrecision:
    diagonal: Floats  # cells x 1
    weights: Floats

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.diagonal).sum())

    def solve(self, values: Floats) -> Floats:
        return values / self.diagonal

    solve_transposed = solve

    def times_transposed(self, values: Floats) -> Floats:
        return values * self.diagonal


class MarkovGP:
    """An AR(1) process of unit variance: the Matern kernel of smoothness 1/2 at equal time steps.

    The inverse of its covariance factor is bidiagonal, so every operation takes linear time.
    """

    def __init__(self, steps: int) -> None:
        self.shape, self.names = (steps, steps), ["memory"]
        self.prior = Normal.of(math.log(20.0), 1.5)

    def reported(self, draws: Floats) -> Floats:
        return np.exp(draws)

    def cov_factor(self, params: Floats) -> "MarkovFactor":
        persistence, sd = self.transition(params)
        bands = np.array([[1 / sd], [-persistence / sd]]).repeat(self.shape[0], axis=1)
        bands[0, 0], bands[1, -1] = 1.0, 0.0
        return MarkovFactor(Bidiagonal(np.asfortranarray(bands)))

    @staticmethod
    def transition(params: Floats) -> tuple[float, float]:
        """The autoregressive coefficient, and the standard deviation of an innovation."""
        rate = math.exp(-params[0])
        return math.exp(-rate), math.sqrt(-math.expm1(-2 * rate))


@dataclass(frozen=True)
class Bidiagonal:
    bands: Floats  # the diagonal and the band below it, in LAPACK's layout

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.bands[0]).sum())

    def solve(self, values: Floats, transposed: bool = False) -> Floats:
        trans = "T" if transposed else "N"
        return np.asarray(lapack.dtbtrs(self.bands, values, uplo="L", trans=trans)[0])

    def times(self, values: Floats, transposed: bool = False) -> Floats:
        product, below = self.bands[0, :, None] * values, self.bands[1, :-1, None]
        if transposed:
            product[:-1] += below * values[1:]
        else:
            product[1:] += below * values[:-1]
        return product


@dataclass(frozen=True)
class MarkovFactor:
    inverse: Bidiagonal

    def times(self, whitened: Floats) -> Floats:
        return self.inverse.solve(whitened)

    def times_transposed(self, values: Floats) -> Floats:
        return self.inverse.solve(values, True)

    def precision_factor(self, weights: Floats) -> "MarkovPrecision":
        diagonal, below = self.inverse.bands
        precision = np.array([diagonal**2 + below**2 + weights, below * np.roll(diagonal, -1)])
        lower, failed = lapack.dpbtrf(precision, lower=1)
        return MarkovPrecision(self.inverse, Bidiagonal(lower * (np.nan if failed else 1)), weights)


@dataclass(frozen=True)
class MarkovPrecision:
    """The precision factor A' L, where L is the Cholesky factor of the precision of f."""

    inverse: Bidiagonal  # of A
    lower: Bidiagonal
    weights: Floats

    @property
    def log_determinant(self) -> float:
        return self.lower.log_determinant - self.inverse.log_determinant

    def solve(self, values: Floats) -> Floats:
        return self.lower.solve(self.inverse.times(values, True))

    def solve_transposed(self, values: Floats) -> Floats:
        return self.inverse.times(self.lower.solve(values, True))

    def times_transposed(self, values: Floats) -> Floats:
        return self.lower.times(self.inverse.solve(values), True)
