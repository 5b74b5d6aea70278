"""A Gaussian process at arbitrary points: exact, or through fewer inducing points.

The values at the inducing points are L v, where L is the Cholesky factor of their covariance. The
exact form has an inducing point at each distinct row. Otherwise a row's value is its mean given
the inducing points: the subset of regressors in Quiñonero-Candela and Rasmussen (2005), "A
unifying view of sparse approximate Gaussian process regression", JMLR 6.

The inducing points come in farthest-first order. The first few often determine a smooth function
to within little more than the jitter. L is then truncated, and the rest is never computed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.linalg import blas, lapack

from dicast._utils.arrays import Floats, Integers
from dicast.gp._kernels import Kernel, Pairs

OFFSET = 2.0
"""The prior standard deviation of the constant in a classifier's latent function."""
_JITTER, _NEGLIGIBLE = 1e-7, 1e-5  # as shares of the mean variance
_PRECISE = 1e-3  # times those two, where the data may have almost no noise
_MAX_RANK_SHARE, _MIN_POINTS = 0.45, 60  # beyond these limits, truncation does not pay
_RANK_MARGIN = 6  # consecutive points that add no variance, after which all others are checked


def cholesky(matrix: Floats, added: float) -> Floats:
    """The lower factor in Fortran order, with `added` on the diagonal, and more jitter if needed.

    A matrix that is not finite gives NaN, and so the proposal that led to it is rejected.
    """
    size = len(matrix)
    for power in range(-12, 0):
        trial = np.array(matrix, order="F")
        trial.T.flat[:: size + 1] += added
        lower, failed = lapack.dpotrf(trial, lower=1, overwrite_a=1)
        if not failed:
            return np.asarray(lower)
        added += 10.0**power * matrix.diagonal().mean()
    return np.full((size, size), np.nan, order="F")


@dataclass(frozen=True)
class Cholesky:
    lower: Floats

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.lower.diagonal()).sum())

    def solve(self, values: Floats, transposed: bool = False) -> Floats:
        if values.shape[1] > 1:
            return np.asarray(blas.dtrsm(1.0, self.lower, values, lower=1, trans_a=transposed))
        return np.asarray(blas.dtrsv(self.lower, values[:, 0], lower=1, trans=transposed))[:, None]

    def times(self, values: Floats, transposed: bool = False) -> Floats:
        if values.shape[1] > 1:
            return np.asarray(blas.dtrmm(1.0, self.lower, values, lower=1, trans_a=transposed))
        return np.asarray(blas.dtrmv(self.lower, values[:, 0], lower=1, trans=transposed))[:, None]


@dataclass(frozen=True)
class DensePrecision:
    """A precision factor that is the identity past the leading rows of v, which the data inform."""

    leading: Cholesky
    weights: Floats

    @property
    def log_determinant(self) -> float:
        return self.leading.log_determinant

    def solve(self, values: Floats, transposed: bool = False) -> Floats:
        size = len(self.leading.lower)
        return np.concatenate([self.leading.solve(values[:size], transposed), values[size:]])

    def solve_transposed(self, values: Floats) -> Floats:
        return self.solve(values, True)

    def times_transposed(self, values: Floats) -> Floats:
        size = len(self.leading.lower)
        return np.concatenate([self.leading.times(values[:size], True), values[size:]])


@dataclass(frozen=True)
class FullRankFactor:
    """The covariance factor of the inducing points themselves, which is L."""

    inducing: Cholesky

    def times(self, whitened: Floats) -> Floats:
        return self.inducing.times(whitened)

    def times_transposed(self, values: Floats) -> Floats:
        return self.inducing.times(values, True)

    def precision_factor(self, weights: Floats) -> DensePrecision:
        gram = lapack.dlauum(self.matrix * np.sqrt(weights)[:, None], lower=1, overwrite_c=1)[0]
        return DensePrecision(Cholesky(cholesky(gram, 1.0)), weights)

    @property
    def matrix(self) -> Floats:
        return self.inducing.lower


@dataclass(frozen=True)
class LowRankFactor:
    """The covariance factor `cross` L'^-1, which gives each row its conditional mean."""

    inducing: Cholesky
    cross: Floats  # the covariance of rows x inducing points
    size: int  # the rows of v, of which those past the rank of L have no effect
    precise: bool = False

    def times(self, whitened: Floats) -> Floats:
        return self.cross @ self.inducing.solve(whitened[: self.cross.shape[1]], True)

    def times_transposed(self, values: Floats) -> Floats:
        product = np.zeros((self.size, values.shape[1]))
        # With many rows, BLAS takes half the time for the product this way round.
        product[: self.cross.shape[1]] = self.inducing.solve((values.T @ self.cross).T)
        return product

    def precision_factor(self, weights: Floats) -> DensePrecision:
        scaled = (self.matrix if self.precise else self.cross) * np.sqrt(weights)[:, None]
        gram = scaled.T @ scaled
        if not self.precise:  # this order is quicker, but squares the condition number of L
            gram = self.inducing.solve(self.inducing.solve(gram).T)
        return DensePrecision(Cholesky(cholesky(gram, 1.0)), weights)

    @cached_property
    def matrix(self) -> Floats:
        return self.inducing.solve(self.cross.T).T


@dataclass(frozen=True)
class ExactFactor:
    """The covariance factor of rows that each take the value of one inducing point."""

    inner: FullRankFactor | LowRankFactor
    point_of_row: Integers

    @property
    def inducing(self) -> Cholesky:
        return self.inner.inducing

    def times(self, whitened: Floats) -> Floats:
        return self.inner.times(whitened)[self.point_of_row]

    def times_transposed(self, values: Floats) -> Floats:
        return self.inner.times_transposed(np.column_stack(list(map(self._sum_by_point, values.T))))

    def precision_factor(self, weights: Floats) -> DensePrecision:
        inner = self.inner.precision_factor(self._sum_by_point(weights))
        return DensePrecision(inner.leading, weights)

    @cached_property
    def matrix(self) -> Floats:
        return self.inner.matrix[self.point_of_row]

    def _sum_by_point(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.point_of_row, values), float)


class PointsGP:
    """The process at `rows`, plus a constant whose standard deviation is `offset`.

    `inducing` holds the inducing points and, in the exact form, each row's index among them.
    `full_rank` forbids truncating L, and `precise` lowers the jitter and what may be truncated.
    """

    def __init__(
        self,
        kernel: Kernel,
        rows: Floats,
        inducing: tuple[Floats, Integers | None],
        columns: Sequence[str],
        offset: float,
        *,
        full_rank: bool = False,
        precise: bool = False,
    ) -> None:
        self.kernel, self._offset_variance = kernel, offset**2
        self.points, self._point_of_row = inducing
        self._precise = precise
        self._among, self._cross = Pairs(self.points, self.points), Pairs(rows, self.points)
        self.shape = len(rows), len(self.points)
        self.prior, self.names = kernel.prior(rows.shape[1]), kernel.names(columns)
        truncate = not full_rank and len(self.points) >= _MIN_POINTS
        self._max_rank = int(_MAX_RANK_SHARE * len(self.points)) if truncate else 0

    def cov_factor(self, params: Floats) -> ExactFactor | LowRankFactor:
        factor, size = self._cholesky(params), len(self.points)
        rank = len(factor.lower)

        def low_rank(pairs: Pairs) -> LowRankFactor:
            cross = self._covariance(params, pairs.head(None, rank))
            return LowRankFactor(factor, cross, size, self._precise)

        if self._point_of_row is None:
            return low_rank(self._cross)
        inner = FullRankFactor(factor) if rank == size else low_rank(self._among)
        return ExactFactor(inner, self._point_of_row)

    def reported(self, draws: Floats) -> Floats:
        return self.kernel._reported(draws, self.points.shape[1])

    def draw(
        self, params: Floats, whitened: Floats, pairs: Pairs, among: Pairs, rng: Generator
    ) -> Floats:
        """One joint draw at new rows. `among` is new rows x new rows."""
        loadings, prior = self.loadings(params, pairs)[0], self._covariance(params, among)
        lower = cholesky(
            prior - loadings.T @ loadings, _JITTER * _PRECISE * prior.diagonal().mean()
        )
        noise = rng.standard_normal((len(lower), whitened.shape[1]))
        return np.asarray(loadings.T @ whitened[: len(loadings)] + lower @ noise)

    def conditional(self, params: Floats, whitened: Floats, pairs: Pairs) -> tuple[Floats, Floats]:
        """The mean and standard deviation at new rows. `pairs` is new rows x inducing points."""
        loadings, variance = self.loadings(params, pairs)
        return loadings.T @ whitened[: len(loadings)], np.sqrt(np.maximum(variance, 0))

    def loadings(self, params: Floats, pairs: Pairs) -> tuple[Floats, Floats]:
        """The new rows' loadings on v, as rank x rows, and their variances given v."""
        return self.project(self._cholesky(params), params, pairs)

    def _cholesky(self, params: Floats) -> Cholesky:
        """L for all the inducing points, or for the first few if they determine the others."""
        variance = self.kernel.diagonal(params, self.points).mean() + self._offset_variance
        variance = max(variance, 1e-200) * (_PRECISE if self._precise else 1.0)
        if max_rank := self._max_rank:
            block = self._covariance(params, self._among.head(max_rank, max_rank))
            lower = cholesky(block.T, _JITTER * variance)
            informative = np.flatnonzero(~(lower.diagonal() ** 2 < _NEGLIGIBLE * variance))
            if (rank := informative.max(initial=0) + 1 + _RANK_MARGIN) <= max_rank:
                truncated = Cholesky(np.asfortranarray(lower[:rank, :rank]))
                if self.project(truncated, params, self._among)[1].max() < _NEGLIGIBLE * variance:
                    return truncated
        return Cholesky(cholesky(self._covariance(params, self._among).T, _JITTER * variance))

    def project(self, factor: Cholesky, params: Floats, pairs: Pairs) -> tuple[Floats, Floats]:
        """`loadings`, where the `factor` L is at hand."""
        loadings = factor.solve(self._covariance(params, pairs.head(None, len(factor.lower))).T)
        prior = self.kernel.diagonal(params, pairs.first) + self._offset_variance
        return loadings, prior - np.einsum("an,an->n", loadings, loadings)

    def _covariance(self, params: Floats, pairs: Pairs) -> Floats:
        matrix = self.kernel.matrix(params, pairs)
        matrix += self._offset_variance
        return matrix
