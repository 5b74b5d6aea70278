"""Prepares the inputs of a Gaussian process: scales them, and chooses the inducing points."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Flags, Floats, Integers
from dicast.gp._kernels import Pairs
from dicast.gp._outliers import is_outlier

MAX_EXACT_ROWS = 800
"""With more distinct rows the process is approximated, unless the user says otherwise."""
DEFAULT_INDUCING = 200
_ROWS_PER_CLUSTER = 20  # k-means sees a sample of the rows
_KMEANS_ITERATIONS = 5
_SAME_POINT = 1e-12  # a stored fit's points may have been rounded by another processor


class Scaling(NamedTuple):
    """Centres the columns, and scales them to equal variances that sum to one.

    Outliers have no part in the means and variances, so they stay far from the other rows.
    """

    centre: Floats
    factor: Floats  # zero for a constant column

    @classmethod
    def of(cls, rows: Floats) -> "Scaling":
        mean, sd = moments(rows, ~is_outlier(rows))
        varies = sd > 0
        return cls(mean, varies / np.where(varies, sd, 1.0) / math.sqrt(max(varies.sum(), 1)))

    @property
    def used(self) -> Flags:
        """The columns that vary, or else the first, since a kernel needs one."""
        used = self.factor > 0
        return used if used.any() else np.arange(len(used)) == 0

    def __call__(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = ((rows - self.centre) * self.factor)[:, self.used].clip(-1e6, 1e6)
        # Rounding makes a column in other units give the very same numbers, and so the same draws.
        return np.ascontiguousarray(np.round(scaled * 2**24) / 2**24 + 0.0)

    def undo(self, scaled: Floats) -> Floats:
        return np.asarray(scaled / self.factor[self.used].clip(1e-300) + self.centre[self.used])


def moments(rows: Floats, counted: Flags | bool = True) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation over the `counted` cells, without overflow.

    The standard deviation is zero where the values differ only by rounding.
    """
    size = np.abs(rows).max(axis=0, where=counted, initial=1e-300)
    shrunk = np.where(counted, rows, 0.0) / size
    sd = shrunk.std(axis=0, where=counted)
    return shrunk.mean(axis=0, where=counted) * size, np.where(sd > 1e-13, sd * size, 0.0)


def choose_inducing_points(rows: Floats, inducing: int | None, rng: Generator) -> Floats:
    """The distinct rows if there are few enough, and otherwise their k-means centres."""
    distinct = np.unique(rows, axis=0)
    if len(distinct) <= (inducing or MAX_EXACT_ROWS):
        return farthest_first(distinct)
    from scipy.cluster.vq import kmeans2

    count = inducing or DEFAULT_INDUCING
    sample = rng.permutation(distinct)[: _ROWS_PER_CLUSTER * count]
    with warnings.catch_warnings(action="ignore"):  # an empty cluster simply keeps its centre
        centres, _ = kmeans2(sample, sample[:count], _KMEANS_ITERATIONS, minit="matrix")
    return farthest_first(np.asarray(centres))


def match_inducing_points(rows: Floats, points: Floats) -> Integers | None:
    """Each row's index among the `points`, or None unless those are just the distinct rows."""
    from scipy.spatial import KDTree

    distance, found = KDTree(points).query(rows, p=np.inf, distance_upper_bound=_SAME_POINT)
    matched = np.isfinite(distance).all() and len(np.unique(found)) == len(points)
    return np.asarray(found, np.int64) if matched else None


def farthest_first(points: Floats) -> Floats:
    """The points, ordered so that each is the farthest from all those before it."""
    squares, order = Pairs(points, points).squares, [0]
    nearest = np.full(len(points), np.inf)
    for _ in points[1:]:
        np.minimum(nearest, squares[order[-1]], out=nearest)
        nearest[order[-1]] = -1.0
        order.append(int(nearest.argmax()))
    return points[order]
