"""The raters' consensus on each item, by EM, on the scale of the typical rater.

Items are normal about the mean of their group, with heavier tails far out. A score is its rater's
line plus normal noise, or with a small chance an outlier that says nothing.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from dicast._data.scores import Scores
from dicast._engine.run import Run
from dicast._engine.runner import run_chains
from dicast._utils.arrays import Codes, Flags, Floats
from dicast.models._base.correlated import doubt, score_weights
from dicast.models._scores.lines import Lines, Moments, weighted_median

ITERATIONS, _TOLERANCE = 300, 1e-4  # the second is a mean change, in standard deviations
_OUTLIER_CHANCE, _FAR_ITEM = 0.005, 3.5  # the second is in standard deviations
_SHARED = 0.5  # of the usual noise's variance: no rater is trusted as if they had less
_ODD = 3.0  # how many standard deviations off, or times as steep, a typical rater is at most


class Standardized(NamedTuple):
    """The scores as the model sees them: less a `centre`, and over a `unit`."""

    item: Codes
    rater: Codes
    y: Floats
    weight: Floats
    first: np.ndarray  # each item's first row
    centre: float
    unit: float
    step: float  # the smallest gap between two scores

    @classmethod
    def of(cls, scores: Scores) -> "Standardized":
        item, rater, value = scores.by_score.item, scores.by_score.rater, scores.by_score.value
        low, high = (np.quantile(value, at, method="nearest") for at in (0.1, 0.9))
        tame = value.clip(2 * low - high, 2 * high - low) if high > low else value
        centre, unit = float(tame.mean()), float(tame.std()) or 1.0
        y, first = (
            ((value - centre) / unit).clip(-1e6, 1e6),
            np.flatnonzero(np.diff(item, prepend=-1)),
        )
        step = float(np.diff(np.unique(y)).min(initial=1.0))
        return cls(
            item, rater, y, score_weights(scores, y.clip(-10, 10)), first, centre, unit, step
        )

    def by_item(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.first))

    def by_rater(self, values: np.ndarray) -> Floats:
        return np.bincount(self.rater, values).astype(np.float64)

    def moments(self, inlier: Floats, truth: Floats, variance: Floats) -> Moments:
        t, wy = truth[self.item], inlier * self.y
        terms = inlier, wy, wy * self.y, inlier * t, inlier * (t**2 + variance[self.item]), wy * t
        return Moments._make(map(self.by_rater, terms))


class Consensus(NamedTuple):
    """All is in standardized units."""

    score: Floats  # of each item, as are the next three
    unblended: Floats  # with each rater trusted as far as their noise suggests
    variance: Floats  # of that, if the raters erred independently
    context: Floats  # the mean of the item's group, less that of all
    disagreement: float  # how far one rater is from the consensus, with their offset
    converged: bool
    inlier: Floats  # the chance that each score is no outlier
    residual: Floats  # from the rater's line, in units of their noise
    leverage: Floats  # of each rater: their mean share of the consensus on their items


class _State(NamedTuple):
    lines: Lines
    inlier: Floats
    mean: Floats  # of each item, as are the rest
    variance: Floats
    prior_mean: Floats
    prior_variance: Floats
    scatter: Floats  # a robust variance of its scores: where all are far apart, none is an outlier
    change: float = math.inf


def own_scores(data: Standardized) -> Consensus:
    """For scores that cannot be compared, as no item has two raters who are not copies."""
    mean, ones = (
        data.by_item(data.y * data.weight) / data.by_item(data.weight),
        np.ones(len(data.y)),
    )
    return Consensus(mean, mean, 0 * mean, 0 * mean, 0.7, True, ones, 0 * ones, np.zeros(1))


def find_consensus(data: Standardized, group: Codes, run: Run) -> Consensus:
    def step(chain: int, done: int, state: _State) -> tuple[int, _State]:
        state = _iterate(data, group, state)
        return ITERATIONS if state.change < _TOLERANCE else done + 1, state

    (state,) = run_chains(step, [_start(data)], ITERATIONS, run, "Fitting")
    lines, weights, rater = state.lines, data.by_rater(data.weight), data.rater
    count = np.bincount(rater)
    (offsets, slopes), middle = lines.line, float(state.mean.clip(-10, 10).mean())
    levels, spread = offsets + slopes * middle, math.sqrt(np.median(state.prior_variance))
    near, follows = _usual_raters(levels, slopes, weights, spread, lines.usual)
    level = np.average(levels, weights=weights * near + 1e-12)
    slope = np.average(slopes, weights=weights * follows + 1e-12)

    residual = data.y - offsets[rater] - slopes[rater] * state.mean[data.item]
    residual /= np.sqrt(lines.variance)[rater]
    relative = weighted_median(lines.variance / np.square(slopes).clip(1e-9), weights)
    weight = slopes * (1 + _SHARED) / (lines.variance + _SHARED * relative * slopes**2)
    equal = np.average(weight, weights=weights * follows + 1e-12)
    dependence = doubt(data.item, rater, np.where(data.weight == 1, residual * state.inlier, 0))
    blended, _ = _items(data, state, weight + dependence * follows * (equal - weight))
    return Consensus(
        level + slope * (blended - middle),
        level + slope * (state.mean - middle),
        slope**2 * state.variance,
        slope * (state.prior_mean - state.prior_mean.mean()),
        math.sqrt(lines.usual + (1.5 * weighted_median(np.abs(levels - level), weights)) ** 2),
        state.change < _TOLERANCE,
        state.inlier,
        residual,
        slopes**2 / lines.variance * data.by_rater(data.weight * state.variance[data.item]) / count,
    )


def _start(data: Standardized) -> _State:
    """At each item's median, or of two middle scores that are far apart at the more usual one."""
    count = np.diff(data.first, append=len(data.y))

    def middle_two(values: Floats) -> tuple[Floats, Floats]:
        ordered = pl.DataFrame([data.item, values]).sort(pl.all()).to_series(1).to_numpy()
        return ordered[data.first + (count - 1) // 2], ordered[data.first + count // 2]

    lower, upper = middle_two(data.y)
    nearer = np.where(np.abs(lower) < np.abs(upper), lower, upper)
    median = np.where(upper - lower > 4, nearer, (lower + upper) / 2)
    table, gap = (
        pl.DataFrame({"rater": data.rater, "gap": data.y - median[data.item]}),
        pl.col("gap"),
    )
    table = table.with_columns((gap - gap.median().over("rater")).abs())
    gaps, usual = table.select(gap, usual=gap.quantile(0.75, "lower").over("rater")).to_numpy().T
    scatter = 1.5 * middle_two(gaps)[0]
    inlier = (gaps <= 6 * np.maximum(usual.clip(0.5), scatter[data.item])) + 1e-200
    noise = max(float(np.square(gaps.clip(0, 2)).mean()), 1e-6)
    lines = Lines.first(int(data.rater.max()) + 1, noise, max(data.step**2 / 12, 1e-8))
    return _State(lines, inlier, median, noise / count, 0 * median, 1 + median**2, scatter**2)


def _iterate(data: Standardized, group: Codes, old: _State) -> _State:
    lines = old.lines.updated(data.moments(old.inlier, old.mean, old.variance))
    prior_mean, prior_variance = _item_prior(old, group)
    state = old._replace(lines=lines, prior_mean=prior_mean, prior_variance=prior_variance)
    state = state._replace(inlier=_inliers(data, state))
    mean, variance = _items(data, state, lines.line[1] / lines.variance)
    new, before = (x.centre[0] + x.centre[1] * z for x, z in ((lines, mean), (old.lines, old.mean)))
    change = float(np.abs(new - before).clip(0, 1).mean())
    return state._replace(mean=mean, variance=variance, change=change)


def _items(data: Standardized, state: _State, weights: Floats) -> tuple[Floats, Floats]:
    """Each item's posterior mean and variance, if the raters have these `weights`."""
    (offset, slope), rater = state.lines.line, data.rater
    weight = data.weight * state.inlier * weights[rater]
    variance = 1 / (1 / state.prior_variance + data.by_item(weight * slope[rater]))
    pull = state.prior_mean / state.prior_variance + data.by_item(weight * (data.y - offset[rater]))
    return pull * variance, variance


def _inliers(data: Standardized, state: _State) -> Floats:
    """An outlier is Cauchy about its rater's mean. Every item keeps its likeliest score."""
    (offset, slope), noise, rater = state.lines.line, state.lines.variance, data.rater
    gap = data.y - offset[rater]
    variance = noise[rater] + slope[rater] ** 2 * state.variance[data.item]
    variance = np.maximum(variance, state.scatter[data.item])
    width = 4 * np.maximum((noise + slope**2)[rater], variance)
    odds = _OUTLIER_CHANCE * np.sqrt(2 / math.pi * variance * width) / (width + gap**2)
    surprise = np.square(gap - slope[rater] * state.mean[data.item]) / (2 * variance)
    chance = 1 / (1 + odds * np.exp(surprise.clip(max=400)))
    return np.asarray(chance / np.maximum.reduceat(chance, data.first)[data.item])


def _item_prior(state: _State, group: Codes) -> tuple[Floats, Floats]:
    """The groups' means are pooled. A far item gets a wider prior."""
    gaps = np.square(state.mean - state.prior_mean) + state.variance
    weight = 1 / state.prior_variance
    scale = max(float(weight @ gaps / weight.sum()), 1e-6)
    weight = 1 / np.maximum(gaps / scale / _FAR_ITEM**2, 1)
    sizes = np.bincount(group, weight)
    means, overall = (
        np.bincount(group, weight * state.mean) / sizes,
        weight @ state.mean / sizes.sum(),
    )
    between = max(float(np.mean(np.square(means - overall) - scale / sizes.clip(1))), 0.0)
    shrunk = overall + (means - overall) * between / (between + scale / sizes)
    return shrunk[group], scale / weight


def _usual_raters(
    levels: Floats, slopes: Floats, weights: Floats, spread: float, noise: float
) -> tuple[Flags, Flags]:
    """The raters who are on the common scale, and those of them who also follow the rest."""
    level, slope = weighted_median(levels, weights), weighted_median(slopes, weights)
    near = np.abs(levels - level) <= _ODD * math.sqrt((slope * spread) ** 2 + noise)
    near &= np.abs(slopes) <= _ODD * abs(slope)
    return near, near & (_ODD * slopes * slope >= slope**2)
