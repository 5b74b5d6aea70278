"""idBCC's log posterior density with the items' labels and features summed out, and its gradient.

An evaluation tabulates each answer's probability in each state of an item, passes over the blocks
for the expected counts of those answers, and takes the counts back through the table.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dicast._utils.arrays import Floats
from dicast._utils.compile import compiled, inner
from dicast._utils.numerics.variates import VariancePrior
from dicast._utils.partitions import map_partitions, reduce_partitions
from dicast.models._base.pooling import (
    ABILITY,
    DEVIATION,
    LEAN,
    SKILL_VARIANCE,
    VARIANCE_PRIORS,
    expected_skill,
)
from dicast.models.idbcc.coordinates import (
    EFFECTS,
    HIGHEST,
    LOWEST,
    POPULATION_SD,
    Point,
    Space,
    half_normal,
)
from dicast.models.idbcc.marginal import (
    LEAST_PROBABILITY,
    ExpectedCounts,
    Mixture,
    SortedBlock,
    expected_counts,
)
from dicast.models.idbcc.simd import WIDTH

_KNOTS_PER_UNIT = 256  # in the table of half-normal quantiles, which is then exact to 1e-6
Entry = tuple[int, int, int]  # feature, true class, answer


@cache
def _quantiles() -> Floats:
    return half_normal(np.linspace(LOWEST, HIGHEST, (HIGHEST - LOWEST) * _KNOTS_PER_UNIT + 1))


class _Work(NamedTuple):
    """Constants, and what the table of probabilities leaves for the gradient."""

    space: Space
    quantiles: Floats
    priors: Floats  # the shape and scale of the prior of each variance
    skill: Floats  # its prior mean, its value on an item with no feature, and the gradient of that
    sd: Floats  # as in `Point`
    weights: Floats  # feature
    effects: Floats  # as in `Point`, but half-normal
    slopes: Floats  # their derivatives
    deviation: Floats  # as in `Point`, but not centred
    probabilities: Floats  # true x pattern x answer x rater
    residuals: Floats  # pattern x answer x rater, for one true class
    row: Floats  # rater


class Density:
    """The log density of one point, which the caller moves in place between evaluations.

    It is relative to a standard normal density on the coordinates in such units, which the
    integrator handles exactly, and it leaves out the weights' prior.
    """

    def __init__(
        self, space: Space, point: Point, prior: VariancePrior, blocks: Sequence[SortedBlock]
    ) -> None:
        (classes, _, raters), patterns = space.centring.shape, 1 << len(point.logit_weight)
        self.point, self.blocks = point, blocks
        self.vector, self.gradient = space.zeros()
        self._work = _Work(
            space,
            _quantiles(),
            np.array([each[:2] for each in (*VARIANCE_PRIORS, prior)], np.float64),
            np.array([expected_skill(classes), 0.0, 0.0]),
            np.empty(4),
            np.empty(len(point.effects)),
            np.empty_like(point.effects),
            np.empty_like(point.effects),
            np.empty_like(point.deviation),
            np.empty((classes, patterns, classes, raters)),
            np.empty((patterns, classes, raters)),
            np.empty(raters),
        )

    def mixture(self, presence: Floats) -> Mixture:
        return Mixture(*_tabulate(self.point, presence, self._work))

    def evaluate(self, presence: Floats) -> float:
        """Return the log density, and leave its gradient in `gradient` and `vector`."""
        count = partial(expected_counts, self.mixture(presence))
        self._counts: ExpectedCounts = reduce_partitions(map_partitions(count, self.blocks))
        log_likelihood, answers, states = self._counts
        work, gradient = self._work, self.gradient
        return log_likelihood + _differentiate(
            self.point, presence, work, answers, states, gradient
        )

    def information(self) -> Floats:
        """True x answer x rater: the Fisher information on each logit, were the states known."""
        chance = self._work.probabilities
        classes, patterns, _, raters = chance.shape
        rated = self._counts.answers.sum(axis=1)[:, : classes * patterns]
        rated = rated.reshape(raters, classes, patterns)
        return np.asarray(np.einsum("rtp,tpjr->tjr", rated, chance * (1 - chance)))


@inner
def _exp(x: float) -> float:
    """Within 1e-7 of `exp` up to 20 in size. Unlike the library's, it vectorizes."""
    x *= 1 / 256
    value = 1.0 + x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    for _ in range(8):
        value *= value
    return value


@inner
def _clear(out: Floats) -> None:
    for index in range(out.size):
        out[index] = 0.0


@inner
def _add_scaled(values: Floats, scale: float, out: Floats) -> None:
    for index in range(out.size):
        out[index] += scale * values[index]


@inner
def _multiply(first: Floats, second: Floats, out: Floats) -> None:
    for index in range(out.size):
        out[index] = first[index] * second[index]


@inner
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for index in range(first.size):
        total += first[index] * second[index]
    return total


@inner
def _sum_answers(values: Floats, out: Floats) -> None:
    _clear(out)
    for answer in range(len(values)):
        _add_scaled(values[answer], 1.0, out)


@inner
def _is_free(work: _Work, entry: Entry) -> bool:
    return bool(work.space.positive[entry[0]] == (entry[1] == entry[2]))


@inner
def _skill_shift(presence: Floats, work: _Work, feature: int) -> float:
    size = presence[feature] * work.weights[feature] * work.sd[EFFECTS] * work.space.mean_effect
    return float(size if work.space.positive[feature] else -size)


@compiled
def _tabulate(point: Point, presence: Floats, work: _Work) -> tuple[Floats, Floats]:
    classes, bits, twin = len(point.population), point.logit_weight.size, work.space.twin
    table = np.zeros((point.ability.size, classes, ((classes << bits) + WIDTH - 1) & -WIDTH))
    patterns = np.zeros(1 << bits)
    for term in range(work.sd.size):
        work.sd[term] = math.exp(point.log_sd[term])
    work.skill[1], patterns[0] = point.skill[0], 1.0
    for feature in range(presence.size):
        logit = point.logit_weight[feature] if feature < bits else -point.logit_weight[twin]
        work.weights[feature] = 1.0 / (1.0 + math.exp(-logit))
        work.skill[1] -= _skill_shift(presence, work, feature)
        for pattern in range(1 << feature if feature < bits else 0):
            patterns[pattern + (1 << feature)] = patterns[pattern] * work.weights[feature]
            patterns[pattern] *= 1.0 - work.weights[feature]
    for label in range(classes):
        chance = work.probabilities[label]
        for answer in range(classes):
            _fill_baseline(point, presence, work, label, answer)
            for feature in range(bits):
                half = 1 << feature
                _fill_factor(presence, work, (feature, label, answer))
                for pattern in range(half):
                    _multiply(chance[pattern, answer], work.row, chance[pattern + half, answer])
                if feature == twin:
                    _fill_factor(presence, work, (bits, label, answer))
                    for pattern in range(half):
                        _multiply(chance[pattern, answer], work.row, chance[pattern, answer])
        for pattern in range(patterns.size):
            _normalise(chance[pattern], work.row)
    for rater in range(len(table)):
        for answer in range(classes):
            states = table[rater, answer]
            for label in range(classes):
                for pattern in range(patterns.size):
                    state = np.uint64(label * patterns.size + pattern)
                    states[state] = work.probabilities[label, pattern, answer, rater]
    return table, patterns


@inner
def _normalise(odds: Floats, scale: Floats) -> None:
    _sum_answers(odds, scale)
    for rater in range(scale.size):
        scale[rater] = 1.0 / scale[rater]
    for answer in range(len(odds)):
        row = odds[answer]
        for rater in range(scale.size):
            row[rater] = max(row[rater] * scale[rater], LEAST_PROBABILITY)


@inner
def _fill_baseline(point: Point, presence: Floats, work: _Work, label: int, answer: int) -> None:
    """Undo the coordinates of one entry, and give it `exp` of its logit without any feature."""
    out, others = work.probabilities[label, 0, answer], work.row
    _clear(out)
    _clear(others)
    _add_scaled(point.lean[answer], work.sd[LEAN], out)
    common = POPULATION_SD * point.population[label, answer]
    mean = -common
    if label == answer:
        _add_scaled(point.ability, work.sd[ABILITY], out)
        common += work.skill[1]
        mean -= point.skill[0] - work.skill[0]
    for feature in range(presence.size):
        entry = feature, label, answer
        if _is_free(work, entry):
            _fill_effects(
                point.effects[entry], work.quantiles, work.effects[entry], work.slopes[entry]
            )
            scale = presence[feature] * work.weights[feature] * work.sd[EFFECTS]
            _add_scaled(work.effects[entry], scale, others)
            mean += scale * work.space.mean_effect
    centred, centring = point.deviation[label, answer], work.space.centring[label, answer]
    deviation, sd, inverse = (
        work.deviation[label, answer],
        work.sd[DEVIATION],
        1 / work.sd[DEVIATION],
    )
    for rater in range(out.size):
        shear = centring[rater] * (out[rater] + others[rater] - mean) * inverse
        deviation[rater] = centred[rater] - shear
    for rater in range(out.size):
        out[rater] = _exp(common + out[rater] + sd * deviation[rater])


@inner
def _fill_effects(normal: Floats, quantiles: Floats, effects: Floats, slopes: Floats) -> None:
    for rater in range(normal.size):
        at = (normal[rater] - LOWEST) * _KNOTS_PER_UNIT
        at = at if 0.0 < at < quantiles.size - 1 else 0.0
        knot = np.uint32(at)
        rise = quantiles[knot + np.uint32(1)] - quantiles[knot]
        effects[rater], slopes[rater] = quantiles[knot] + (at - knot) * rise, rise * _KNOTS_PER_UNIT


@inner
def _fill_factor(presence: Floats, work: _Work, entry: Entry) -> None:
    """Put into `work.row` the factor by which a feature multiplies an answer's odds."""
    effects, scale, row = work.effects[entry], presence[entry[0]] * work.sd[EFFECTS], work.row
    if _is_free(work, entry):
        for rater in range(row.size):
            row[rater] = _exp(scale * effects[rater])
    else:
        for rater in range(row.size):
            row[rater] = 1.0


@compiled
def _differentiate(
    point: Point, presence: Floats, work: _Work, answers: Floats, states: Floats, out: Point
) -> float:
    """Fill `out` with the gradient, and return the log prior."""
    classes, bits, twin = len(point.population), point.logit_weight.size, work.space.twin
    above = work.skill[1] - work.skill[0]
    log_prior, out.skill[0] = -(above**2) / (2 * SKILL_VARIANCE), -above / SKILL_VARIANCE
    work.skill[2] = out.skill[0]
    for term in range(point.log_sd.size):
        shape, pull = work.priors[term, 0], work.priors[term, 1] / work.sd[term] ** 2
        log_prior -= 2 * shape * point.log_sd[term] + pull
        out.log_sd[term] = 2 * (pull - shape)
    _clear(out.logit_weight)
    _clear(out.ability)
    for answer in range(classes):
        _clear(out.lean[answer])
    for label in range(classes):
        _fill_residuals(work, answers, label)
        for answer in range(classes):
            # Folding the patterns in half sums out the last feature, then the one before.
            for feature in range(bits - 1, -1, -1):
                half = 1 << feature
                _sum_patterns(work, (feature, label, answer), half, half, out)
                if feature == twin:
                    _sum_patterns(work, (bits, label, answer), 0, half, out)
                for pattern in range(half):
                    having = work.residuals[pattern + half, answer]
                    _add_scaled(having, 1.0, work.residuals[pattern, answer])
            log_prior += _differentiate_baseline(point, work, label, answer, out)
            for feature in range(presence.size):
                _differentiate_effects(presence, work, (feature, label, answer), out)
    out.log_sd[ABILITY] += _dot(out.ability, point.ability)
    for answer in range(classes):
        out.log_sd[LEAN] += _dot(out.lean[answer], point.lean[answer])
    for feature in range(presence.size):
        _add_through_mean(
            work, feature, -_skill_shift(presence, work, feature) * work.skill[2], out
        )
        for state in range(classes << bits if feature < bits else 0):
            excess = (state >> feature & 1) - work.weights[feature]
            out.logit_weight[feature] += states[state] * excess
    return float(log_prior)


@inner
def _fill_residuals(work: _Work, answers: Floats, label: int) -> None:
    """The expected counts of each answer, less what the probabilities predict."""
    patterns, classes, raters = work.residuals.shape
    for rater in range(raters):
        for answer in range(classes):
            counts = answers[rater, answer, label * patterns :]
            for pattern in range(patterns):
                work.residuals[pattern, answer, rater] = counts[pattern]
    for pattern in range(patterns):
        _sum_answers(work.residuals[pattern], work.row)
        for answer in range(classes):
            row, chance = (
                work.residuals[pattern, answer],
                work.probabilities[label, pattern, answer],
            )
            for rater in range(raters):
                row[rater] -= work.row[rater] * chance[rater]


@inner
def _sum_patterns(work: _Work, entry: Entry, first: int, count: int, out: Point) -> None:
    """Leave in `out.effects` the residuals of the patterns that have the entry's feature."""
    if _is_free(work, entry):
        _clear(out.effects[entry])
        for pattern in range(first, first + count):
            _add_scaled(work.residuals[pattern, entry[2]], 1.0, out.effects[entry])


@inner
def _differentiate_baseline(
    point: Point, work: _Work, label: int, answer: int, out: Point
) -> float:
    """Of one entry. Returns the deviations' log prior, and leaves in `work.row` the gradient with
    respect to the terms that they are centred on, by way of the deviations alone.
    """
    residuals, deviation = work.residuals[0, answer], work.deviation[label, answer]
    centred, centring = point.deviation[label, answer], work.space.centring[label, answer]
    sd, inverse, gradient = work.sd[DEVIATION], 1 / work.sd[DEVIATION], out.deviation[label, answer]
    total, sheared, by_sd, log_prior = 0.0, 0.0, 0.0, 0.0
    for rater in range(residuals.size):
        own, shear = sd * residuals[rater] - deviation[rater], centred[rater] - deviation[rater]
        gradient[rater], work.row[rater] = own + centred[rater], -centring[rater] * own * inverse
        total, sheared = total + residuals[rater], sheared + work.row[rater]
        by_sd += sd * residuals[rater] * deviation[rater] + own * shear
        log_prior += shear * (centred[rater] + deviation[rater])
    out.log_sd[DEVIATION] += by_sd
    out.population[label, answer] = POPULATION_SD * (total + sheared)
    _add_scaled(work.row, 1.0, residuals)
    _add_scaled(residuals, work.sd[LEAN], out.lean[answer])
    if label == answer:
        _add_scaled(residuals, work.sd[ABILITY], out.ability)
        out.skill[0] += total + sheared
        work.skill[2] += total
    return log_prior / 2


@inner
def _differentiate_effects(presence: Floats, work: _Work, entry: Entry, out: Point) -> None:
    if not _is_free(work, entry):
        return
    scale, weight = presence[entry[0]] * work.sd[EFFECTS], work.weights[entry[0]]
    effects, slopes, gradient = work.effects[entry], work.slopes[entry], out.effects[entry]
    direct, sheared = 0.0, 0.0
    for rater in range(gradient.size):
        direct += gradient[rater] * effects[rater]
        sheared += work.row[rater] * (effects[rater] - work.space.mean_effect)
        gradient[rater] = scale * slopes[rater] * (gradient[rater] + weight * work.row[rater])
    out.log_sd[EFFECTS] += scale * direct
    _add_through_mean(work, entry[0], scale * weight * sheared, out)


@inner
def _add_through_mean(work: _Work, feature: int, change: float, out: Point) -> None:
    """For a term in proportion to a feature's weight and to the effects' standard deviation."""
    out.log_sd[EFFECTS] += change
    if feature < out.logit_weight.size:
        out.logit_weight[feature] += change * (1.0 - work.weights[feature])
    else:
        out.logit_weight[work.space.twin] -= change * (1.0 - work.weights[feature])
