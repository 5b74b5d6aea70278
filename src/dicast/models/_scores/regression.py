"""A Bayesian linear regression of the true scores on the consensus, which gold informs.

    truth = consensus + design @ coefficients + the group's bias + noise

The prior is centred on the consensus, and its sizes are multiples of the raters' disagreement. It
is a mixture over a grid of the noise's size, the biases' size, the size of the raters' own terms,
and which group, if any, is far out. Given those the posterior is normal, so the whole is exact.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.numerics.special import softmax

_NOISES, _NOISE_SD = np.linspace(-5, 3, 33), 0.6  # of the log of its size, about the expected one
_BIASES = {0.05: 0.2, 0.15: 0.3, 0.4: 0.3, 1.0: 0.17, 3.0: 0.03}  # sizes and their chances
_RATER_TERMS = {0.1: 0.5, 0.4: 0.5}
_OUTLIER_SIZE, _OUTLIER_CHANCE, _MOST_OUTLIERS = 6.0, 0.05, 3
_NOISE_WINDOW = 6  # so many steps of the grid on each side of the likeliest


class Prior(NamedTuple):
    """Sizes in the units of the scores."""

    sds: Floats  # of the first coefficients
    raters: int  # so many of the next belong to raters, and the rest to the groups' columns
    unit: float  # of the raters' terms and of the biases
    noise: float  # its expected size


class Gold(NamedTuple):
    design: Floats  # item x coefficient
    gap: Floats  # the truth less the consensus
    group: Codes


class Coefficients(NamedTuple):
    """Draws along the last axis, which come in antithetic pairs."""

    slopes: Floats  # coefficient x draw
    bias: Floats  # group x draw
    noise: Floats


class _Normal(NamedTuple):
    """One component's posterior. The biases are independent given the coefficients."""

    mean: np.ndarray
    root: np.ndarray  # of the coefficients' precision
    bias_variance: Floats  # of each group
    log_evidence: float


class Regression:
    def __init__(self, gold: Gold, prior: Prior, groups: int, *, grouped: bool) -> None:
        self.prior, self.grouped, (design, gap, group) = prior, grouped, gold
        table = np.column_stack([design, gap])
        self.products, self.count = table.T @ table, np.bincount(group, minlength=groups)
        self.sums = np.zeros((groups, table.shape[1]))
        np.add.at(self.sums, group, table)
        self.cases, chances = self._grid()
        evidence = np.log(chances) + [self._normal(*case).log_evidence for case in self.cases]
        self.weights, self.log_evidence = softmax(evidence), float(np.logaddexp.reduce(evidence))

    def _grid(self) -> tuple[list[tuple[float, float, float, int]], Floats]:
        noises = self.prior.noise * np.exp(_NOISES)
        if self.count.any():
            chances = (1 + np.square(_NOISES / _NOISE_SD) / 3) ** -2  # Student's t
            fits = [self._normal(each, 1.0, 0.25, -1).log_evidence for each in noises]
            best = int(np.argmax(fits + np.log(chances)))
            # A large sample knows the noise more closely than the grid's steps.
            closer = min(1.0, 2 / np.sqrt(self.count.sum()) / (_NOISES[1] - _NOISES[0]))
            near = _NOISES[best] + np.linspace(-1.5, 1.5, 2 * _NOISE_WINDOW + 1) * max(closer, 0.15)
            noises, chances = self.prior.noise * np.exp(near), np.interp(near, _NOISES, chances)
        else:
            noises, chances = np.array([self.prior.noise]), np.ones(1)
        biases = _BIASES if self.grouped else {1e-6: 1.0}
        terms = _RATER_TERMS if self.prior.raters else {1.0: 1.0}
        each = _OUTLIER_CHANCE / len(self.count)
        outliers = {-1: 1.0} | dict.fromkeys(self._surprising().tolist(), each)
        parts = dict(zip(noises, chances, strict=True)), biases, terms, outliers
        cases = list(product(*parts))
        return cases, np.array([np.prod(x) for x in product(*(part.values() for part in parts))])

    def _surprising(self) -> Integers:
        """The groups whose gold is furthest from the consensus, beyond that of all gold."""
        known = np.flatnonzero(self.count * self.grouped)
        gaps = self.sums[known, -1] / self.count[known]
        score = np.square(gaps - np.median(gaps)) * self.count[known] if len(known) else gaps
        return known[np.argsort(-score, kind="stable")[:_MOST_OUTLIERS]]

    def _normal(self, noise: float, bias: float, term: float, outlier: int) -> _Normal:
        prior, count, known = self.prior, self.count, self.count > 0
        shared = len(self.products) - 1 - len(prior.sds) - prior.raters
        sds = np.append(prior.sds, prior.unit * np.repeat([term, bias], [prior.raters, shared]))
        own = prior.unit * np.where(np.arange(len(count)) == outlier, _OUTLIER_SIZE, bias)
        variance, sums = 1 / (count / noise**2 + own**-2), self.sums[known] / noise**2
        reduced = self.products / noise**2 - (sums.T * variance[known]) @ sums
        precision, pull = reduced[:-1, :-1] + np.diag(sds**-2.0), reduced[:-1, -1]
        root, mean = np.linalg.cholesky(precision), np.linalg.solve(precision, pull)
        volume = np.log(np.diag(root) * sds).sum() - np.log(variance / own**2).sum() / 2
        evidence = (pull @ mean - reduced[-1, -1]) / 2 - volume - count.sum() * np.log(noise)
        return _Normal(mean, root, variance, float(evidence))

    def draw(self, count: int, rng: Generator) -> Coefficients:
        half = count // 2
        chosen = np.searchsorted(self.weights.cumsum(), (np.arange(half) + 0.5) / half)
        found = []
        for at, times in zip(*np.unique(chosen, return_counts=True), strict=True):
            noise, (mean, root, variance, _) = self.cases[at][0], self._normal(*self.cases[at])
            shifts, own = (rng.standard_normal((len(x), times)) for x in (mean, variance))
            slopes = mean[:, None] + np.linalg.solve(root.T, np.hstack([shifts, -shifts]))
            left = (self.sums[:, -1:] - self.sums[:, :-1] @ slopes) / noise**2
            bias = variance[:, None] * left + np.sqrt(variance)[:, None] * np.hstack([own, -own])
            found.append((slopes, bias, np.full(2 * times, noise)))
        order = rng.permutation(2 * half)  # so that the first few are a fair sample
        return Coefficients._make(np.hstack(part)[..., order] for part in zip(*found, strict=True))
