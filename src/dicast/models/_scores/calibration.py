"""The true scores given the consensus and any gold: what the regression is given, and its draws."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.groups import Grouping
from dicast._utils.arrays import Codes, Floats, Integers, Singles
from dicast.models._scores.consensus import Consensus, Standardized
from dicast.models._scores.regression import Coefficients, Gold, Prior, Regression

_LEVEL, _SLOPE, _SHARED_NOISE = 0.7, 0.4, 0.8  # in units of the raters' disagreement
_LEAST_DISAGREEMENT = 0.02  # of the scores' standard deviation
_MOST_RATERS, _FEWEST_GOLD, _MOST_SHARED_TERMS = 30, 10, 60
_OTHER_SCALE = -6.0  # the log odds that gold is on another scale, less the cost of learning that


class Calibration(NamedTuple):
    """A true score is `centre + unit * t`, where t is standardized as the consensus is."""

    consensus: Floats
    design: Singles  # item x coefficient
    group: Codes
    draws: Coefficients
    relative_noise: Floats  # of each item
    gold: Floats  # as t, or NaN
    centre: float
    unit: float

    def given_coefficients(self, items: slice) -> tuple[Floats, Floats]:
        """Item x draw: the mean and the standard deviation of t."""
        slopes, bias, noise = self.draws
        mean = self.consensus[items, None] + self.design[items] @ slopes + bias[self.group[items]]
        sd, known = np.outer(self.relative_noise[items], noise), ~np.isnan(self.gold[items])
        mean[known], sd[known] = self.gold[items][known, None], 0.0
        return mean, sd


def calibrate(
    data: Standardized,
    found: Consensus,
    grouping: Grouping | None,
    gold: Floats,
    draws: int,
    rng: Generator,
) -> Calibration:
    known = np.flatnonzero(~np.isnan(gold))
    group = np.zeros(len(gold), np.int32) if grouping is None else grouping.group
    design, raters = _design(data, found, grouping, known)
    groups, usual = int(group.max()) + 1, float(found.variance.mean())

    def regression(centre: float, unit: float, size: float) -> Regression:
        sds = np.array([_LEVEL * size, _SLOPE * min(size, 1.5), 0.5, 0.5, _SLOPE * min(size, 1.5)])
        prior = Prior(sds, raters, size, math.sqrt(usual + (_SHARED_NOISE * size) ** 2))
        gap = (gold[known] - centre) / unit - found.score[known]
        sample = Gold(design[known].astype(np.float64), gap.clip(-1e6, 1e6), group[known])
        return Regression(sample, prior, groups, grouped=groups > 1)

    scale = data.centre, data.unit
    posterior = regression(*scale, max(found.disagreement, _LEAST_DISAGREEMENT))
    if len(known) >= _FEWEST_GOLD / 2 and gold[known].std() > 0:
        own = float(gold[known].mean()), float(gold[known].std())
        other = regression(*own, 1.0)
        odds = other.log_evidence - posterior.log_evidence + _OTHER_SCALE
        if odds > len(known) * math.log(own[1] / data.unit):
            scale, posterior = own, other
    coefficients = posterior.draw(draws, rng)
    total = float(np.square(coefficients.noise).mean())
    shared = max(total - usual, total / 4)
    relative = np.sqrt((found.variance + shared) / (usual + shared))
    standard = (gold - scale[0]) / scale[1]
    return Calibration(found.score, design, group, coefficients, relative, standard, *scale)


def _design(
    data: Standardized, found: Consensus, grouping: Grouping | None, known: Integers
) -> tuple[Singles, int]:
    """Five ways in which a consensus can be off, then some raters' residuals and shared terms."""
    weight, score = data.weight * found.inlier, found.score
    mean = data.by_item(weight * data.y) / data.by_item(weight)
    columns = [1 + 0 * score, score - np.median(score), (mean - score).clip(-3, 3)]
    columns += [found.unblended - score, found.context]
    count = np.bincount(data.rater[np.isin(data.item, known)])
    raters = np.argsort(-count, kind="stable")[: min((count >= _FEWEST_GOLD).sum(), _MOST_RATERS)]
    residual = weight * found.residual / np.sqrt(data.by_item(weight))[data.item].clip(1)
    for rater in raters:
        rows = np.flatnonzero(data.rater == rater)
        columns.append(np.bincount(data.item[rows], residual[rows], len(score)))
    if grouping is not None and len(grouping.columns) > 1:
        terms = grouping.terms()[:, :-1]
        sizes = np.bincount(terms[grouping.group[known] if len(known) else grouping.group].ravel())
        most = min(np.count_nonzero(sizes), _MOST_SHARED_TERMS)
        for term in np.argsort(-sizes, kind="stable")[:most]:
            columns.append((terms == term).any(axis=1)[grouping.group])
    return np.array(columns, np.float32).T, len(raters)
