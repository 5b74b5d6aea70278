"""The update of the features' effects on the raters.

Given one gamma variable for each cell's softmax normaliser, the number of times that a wrong answer
is given is Poisson, with that variable times the answer's odds as its rate. Every effect and every
term of the baseline is then a parameter of a log rate, with the same one-dimensional conditional.

Taking odds against the right answer makes the variable nearly uninformative about an accurate
rater's effects, so they mix well; against a fixed class it would pin them down.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast.models.idbcc.counts import Cells
from dicast.models.idbcc.likelihood import odds_of
from dicast.models.idbcc.state import Features
from dicast.models.parts.pooling import Mistakes
from dicast.numerics.arrays import Flags, Floats
from dicast.numerics.compile import compiled, inner
from dicast.numerics.variates import LogRate, draw_log_rate


def free_entries(positive: Flags, classes: int) -> Flags:
    """Feature x 1 x true x answer: the diagonal for a positive feature, the rest for a negative."""
    return np.asarray(positive[:, None, None, None] == np.eye(classes, dtype=bool))


def draw_effects(
    rng: Generator, positive: Flags, raters: int, classes: int, variance: float
) -> Floats:
    """Effects from their half-normal prior."""
    shape = (len(positive), raters, classes, classes)
    free = np.broadcast_to(free_entries(positive, classes), shape)
    effects = np.zeros(shape)
    effects[free] = np.abs(rng.normal(0.0, math.sqrt(variance), np.count_nonzero(free)))
    return effects


def update_effects(
    rng: Generator, cells: Cells, baseline: Floats, features: Features, variance: float
) -> tuple[Features, Mistakes]:
    """New effects, and the Poisson counts and rates that the baseline's update goes on from."""
    odds = odds_of(features.effects)
    features = features._replace(effects=features.effects.copy())
    mistakes = Mistakes(np.zeros_like(baseline), np.zeros_like(baseline))
    classes = baseline.shape[1]
    rate = np.empty((np.diff(cells.start).max(), classes))
    work = _Work(rate, *np.empty((3, classes, classes)))
    _update_raters(rng, cells, odds_of(baseline), odds, features, variance, mistakes, work)
    return features, mistakes


class _Work(NamedTuple):
    """Room for the work on one rater."""

    rate: Floats  # cell x answer
    seen: Floats  # true x answer, like the next two, over the cells that have one feature
    expected: Floats
    growth: Floats


@compiled
def _update_raters(
    rng: Generator,
    cells: Cells,
    baseline: Floats,
    odds: Floats,
    features: Features,
    variance: float,
    mistakes: Mistakes,
    work: _Work,
) -> None:
    for rater in range(len(baseline)):
        _draw_rates(rng, cells, baseline, odds, rater, work.rate)
        for feature in range(len(odds)):
            _update_feature(rng, cells, features, variance, rater, feature, work)
        _gather(cells, rater, len(odds), work.rate, mistakes.seen[rater], mistakes.expected[rater])


@inner
def _draw_rates(
    rng: Generator, cells: Cells, baseline: Floats, odds: Floats, rater: int, rates: Floats
) -> None:
    """The Poisson rate of each wrong answer in each of the rater's cells."""
    for cell in range(cells.start[rater], cells.start[rater + 1]):
        rate = rates[cell - cells.start[rater]]
        normaliser = cell_odds(cells, baseline, odds, rater, cell, rate)
        gamma = rng.standard_gamma(float(cells.total[cell])) / normaliser
        for answer in range(rate.size):
            rate[answer] *= gamma
        rate[cells.label[cells.group[cell]]] = 0.0


@inner
def _update_feature(
    rng: Generator,
    cells: Cells,
    features: Features,
    variance: float,
    rater: int,
    feature: int,
    work: _Work,
) -> None:
    """One feature's effects on one rater, and the rates that depend on them."""
    _gather(cells, rater, feature, work.rate, work.seen, work.expected)
    if features.positive[feature]:
        _update_diagonal(rng, features.effects[feature, rater], variance, work)
    else:
        _update_off_diagonal(rng, features.effects[feature, rater], variance, work)
    for cell in range(cells.start[rater], cells.start[rater + 1]):
        if cells.membership[cells.group[cell], feature]:
            rate = work.rate[cell - cells.start[rater]]
            growth = work.growth[cells.label[cells.group[cell]]]
            for answer in range(rate.size):
                rate[answer] *= growth[answer]


@inner
def cell_odds(
    cells: Cells, baseline: Floats, odds: Floats, rater: int, cell: int, row: Floats
) -> float:
    """Put the odds of each answer in the cell into `row`, and return their sum."""
    group = cells.group[cell]
    label = cells.label[group]
    scale = cells.scale[cell] if cells.scale.size else 1.0
    for answer in range(row.size):
        row[answer] = baseline[rater, label, answer] * scale
    row[label] = 1.0
    for feature in range(len(odds)):
        if cells.membership[group, feature]:
            for answer in range(row.size):
                row[answer] *= odds[feature, rater, label, answer]
    total = 0.0
    for answer in range(row.size):
        total += row[answer]
    return total


@inner
def _gather(
    cells: Cells, rater: int, feature: int, rate: Floats, count: Floats, expected: Floats
) -> None:
    """Sum the rater's mistakes and their rates over one feature's cells; past the last, all."""
    every = feature == cells.membership.shape[1]
    for label in range(len(count)):
        for answer in range(len(count)):
            count[label, answer] = expected[label, answer] = 0.0
    for cell in range(cells.start[rater], cells.start[rater + 1]):
        group = cells.group[cell]
        if every or cells.membership[group, feature]:
            for answer in range(len(count)):
                expected[cells.label[group], answer] += rate[cell - cells.start[rater], answer]
    for row in range(cells.mistake_start[rater], cells.mistake_start[rater + 1]):
        group = cells.mistake_group[row]
        if every or cells.membership[group, feature]:
            count[cells.label[group], cells.mistake_answer[row]] += cells.mistake_total[row]


@inner
def _update_diagonal(rng: Generator, effects: Floats, variance: float, work: _Work) -> None:
    for label in range(len(effects)):
        count, expected = 0.0, 0.0
        for answer in range(len(effects)):
            count += work.seen[label, answer]
            expected += work.expected[label, answer]
        old = effects[label, label]
        change = draw_log_rate(rng, LogRate(-count, 0.0, expected, count, -old, variance, -old))
        effects[label, label] += change
        growth = math.exp(-change)
        for answer in range(len(effects)):
            work.growth[label, answer] = growth


@inner
def _update_off_diagonal(rng: Generator, effects: Floats, variance: float, work: _Work) -> None:
    for label in range(len(effects)):
        for answer in range(len(effects)):
            work.growth[label, answer] = 1.0
            if answer == label:
                continue
            count, expected = work.seen[label, answer], work.expected[label, answer]
            old = effects[label, answer]
            change = draw_log_rate(rng, LogRate(count, expected, 0.0, count, -old, variance, -old))
            effects[label, answer] += change
            if expected:
                work.growth[label, answer] = math.exp(change)


@compiled
def score(cells: Cells, baseline: Floats, odds: Floats) -> tuple[float, Floats]:
    """The log likelihood of all ratings, and each rater's mean chance of the right answer."""
    row, accuracy = np.empty(baseline.shape[1]), np.empty(len(baseline))
    total = 0.0
    for rater in range(len(baseline)):
        right, rated = 0.0, 0
        for cell in range(cells.start[rater], cells.start[rater + 1]):
            normaliser = cell_odds(cells, baseline, odds, rater, cell, row)
            total -= cells.total[cell] * math.log(normaliser)
            if cells.scale.size:
                total += cells.wrong[cell] * math.log(cells.scale[cell])
            right += cells.total[cell] / normaliser
            rated += cells.total[cell]
        accuracy[rater] = right / rated
        for index in range(cells.mistake_start[rater], cells.mistake_start[rater + 1]):
            group, answer = cells.mistake_group[index], cells.mistake_answer[index]
            given = baseline[rater, cells.label[group], answer]
            for feature in range(len(odds)):
                if cells.membership[group, feature]:
                    given *= odds[feature, rater, cells.label[group], answer]
            total += cells.mistake_total[index] * math.log(given)
    return total, accuracy
