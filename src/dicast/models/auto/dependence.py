"""Measures how far the raters' errors go together, which their confusion matrices assume away."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.columns import RatingColumns
from dicast._data.ratings import PartitionedRatings
from dicast._utils.arrays import Codes, Flags, Floats
from dicast._utils.numerics.special import normalised, softmax
from dicast._utils.partitions import map_partitions, reduce_partitions, unzip
from dicast.models.auto.answers import Answers, columns_of
from dicast.models.auto.matrices import Likelihood, MatrixFit
from dicast.models.auto.pairs import Overlaps, Pairs

_GRID = np.geomspace(0.003, 0.4, 25)  # the correlations over which the posterior is summed
_TYPICAL = 0.1  # the prior's median, unless the raters agree too little to have so much
_FEWEST_SHARED = 100  # items, for the average pair, before independence can be shown
_AT_ONCE, _MOST_FOR_NUMPY = 2**17, 2**25  # pairs of ratings x classes x classes


class Dependence(NamedTuple):
    correlation: float  # between two raters' errors on an item: its posterior mean
    independence: float = 0.0  # from 0 to 1: how far the ratings show that there is none
    distinctness: float = 1.0  # how far the raters' habits differ; about 1 if they do not
    alone: float = 0.0  # the chance that all the ratings come from one rater

    @property
    def assurance(self) -> float:
        """As `independence`, but raters who cannot be told apart may be samples of one rater."""
        return self.independence * _ramp(self.distinctness - 2)

    @property
    def reach(self) -> float:
        """What the spreads of the regression's prior are multiplied by."""
        return 1 - 0.6 * self.assurance


def _ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


def measure_dependence(
    ratings: PartitionedRatings,
    blocks: Sequence[Answers],
    rule: Flags,
    fit: MatrixFit,
    rng: Generator,
) -> Dependence:
    """From the correlations of the residuals of each pair of raters, under independent ones."""
    habits = partial(_habits, rule, len(fit.likelihood.log_confusion) > 0, len(ratings.classes))
    sums, squares, votes, (agreeing, paired) = reduce_partitions(map_partitions(habits, blocks))
    chance = float(np.square(normalised(votes + 1e-9)).sum())
    kappa = (agreeing / max(paired, 1e-9) - chance) / max(1 - chance, 1e-9)
    ratios = [
        np.square(sums[at]).sum() / max(squares[at].sum(), 1e-9) for at in (0, slice(1, None))
    ]
    distinctness = float(np.mean(ratios[: len(sums)]))

    shared, correlation, noise, raters = _pair_correlations(ratings, blocks, rule, fit, rng)
    median = float(np.clip(kappa / 3, _GRID[0], _TYPICAL)) if len(shared) else _TYPICAL
    prior = softmax(-(np.log2(_GRID / median) ** 2) / 2)
    # The matrices absorb one correlation for each rater, so three raters can show none.
    free = max(1 - raters / max(len(shared), 1), 0.0)
    enough = _ramp(shared.mean() / _FEWEST_SHARED - 1) if len(shared) else 0.0
    alone = float(enough * _ramp(3 - distinctness) / 2)
    if not len(shared) and not rule.all():  # one family, or one rating an item
        alone = 0.5 if paired > 1e-9 else 1.0
    if not (len(shared) and free and noise):
        return Dependence(float(prior @ _GRID), 0.0, distinctness, alone)

    distinct, kind = np.unique(shared, return_inverse=True)

    def log_odds(seen: Floats) -> Floats:
        """Of each size on the grid against independence, with its prior."""
        moments = np.array([np.bincount(kind, each) for each in (None, seen, seen**2)], float)
        logs = [_log_likelihood(moments, noise / distinct, free, size) for size in (0.0, *_GRID)]
        return np.asarray(np.array(logs[1:]) - logs[0] + np.log(prior))

    logs = log_odds(correlation / math.sqrt(free))
    # The log Bayes factor for independence; and the most that so many ratings could have given.
    factor, power = (-float(np.logaddexp.reduce(x)) for x in (logs, log_odds(0 * correlation)))
    shown = _ramp(factor + 2) * _ramp(power - 1) * enough
    return Dependence(float((1 - shown) * softmax(logs) @ _GRID), float(shown), distinctness, alone)


def _log_likelihood(moments: Floats, noise: Floats, power: float, size: float) -> float:
    """Pairs' correlations are N(common, noise + size²), and common is N(size / 2, size² / 4).

    For each level of `noise`, the `moments` are the count, sum and sum of squares of those.
    """
    (count, total, squares), variance, common = moments, noise + size**2, size**2 / 4
    errors, squared = total - count * size / 2, squares - size * total + count * common
    precision, pull = power * (count / variance).sum(), power * (errors / variance).sum()
    own = power * (count * np.log(variance) + squared / variance).sum()
    return (
        -float(own + np.log1p(common * precision) - common * pull**2 / (1 + common * precision)) / 2
    )


def _habits(
    rule: Flags, by_class: bool, classes: int, answers: Answers
) -> tuple[Floats, Floats, Floats, Floats]:
    """Sums for a chi-square test that the raters are alike, and for Fleiss's kappa.

    A habit is giving one class, or agreeing with the others, more often than the item's votes do.
    """
    weight, item = answers.weight * ~rule[answers.rater], answers.item
    votes = answers.tally(weight)
    shares, own = normalised(votes + 1e-9), np.square(weight).sum()
    sums, squares = [], []
    for label in range(-1, classes * by_class):
        if label < 0:
            habit = weight * (shares[item, answers.column] - np.square(shares).sum(axis=1)[item])
        else:
            habit = weight * ((answers.column == label) - shares[item, label])
        sums.append(np.bincount(answers.rater, habit, len(rule)))
        squares.append(np.square(habit).sum())
    pairs = np.array([np.square(votes).sum(), np.square(votes.sum(axis=1)).sum()]) - own
    return np.array(sums, float), np.array(squares), answers.class_totals(votes, classes), pairs


def _pair_correlations(
    ratings: PartitionedRatings,
    blocks: Sequence[Answers],
    rule: Flags,
    fit: MatrixFit,
    rng: Generator,
) -> tuple[Floats, Floats, float, int]:
    """Each pair's shared items and correlation; the variance of one item's; and how many raters.

    A family counts as one rater. Items with selected gold are left out, since they may have been
    picked just where the raters erred together.
    """
    overlaps = Overlaps.of(ratings, rng, selected=False)
    family = ratings.by_rater.family
    group = np.arange(len(rule)) if family is None else family.astype(np.int64)
    work = partial(_residual_sums, fit.likelihood, rule, group)
    by_pair, totals = unzip(map_partitions(work, overlaps.pairs, blocks, fit.labels))
    (shared, products), (squares, variance, rated) = (
        overlaps.sum_by_pair(by_pair).T,
        reduce_partitions(totals),
    )
    ends, variance = (
        np.sort(group[overlaps.raters[:, shared > 0]], axis=0),
        variance / max(rated, 1e-12),
    )
    shared, products = shared[shared > 0], products[shared > 0]
    if family is not None and len(np.unique(family)) < len(family):
        _, pair = np.unique(ends[0] * (group.max() + 1) + ends[1], return_inverse=True)
        shared, products = (np.bincount(pair, x).astype(float) for x in (shared, products))
    if variance < 1e-12:
        return shared, 0 * shared, 0.0, 0
    noise = squares / max(shared.sum(), 1e-12) / variance**2
    raters = int(np.count_nonzero(np.bincount(ends.ravel())))
    return shared, products / shared / variance, float(noise), raters


def _residual_sums(
    likelihood: Likelihood,
    rule: Flags,
    group: np.ndarray,
    pairs: Pairs,
    answers: Answers,
    labels: Floats,
) -> tuple[Floats, Floats]:
    """By pair of raters, the weights and the residuals' products. Then sums for their variances."""
    sample = pairs.sample
    assert sample.by_rating.weight is not None
    weight = sample.by_rating.weight * ~rule[sample.rater]
    column = columns_of(answers.candidates, sample.item, sample.answer)

    def products(first: Codes, second: Codes) -> Floats:
        """The mean, under the labels' probabilities, of the product of two ratings' residuals."""
        if len(likelihood.log_confusion):
            rows, confusion = sample.by_rating, np.exp(likelihood.log_confusion)
            return _products((first, second), rows, labels, confusion, loop=answers.compiled)
        right, expected = labels[sample.item, column], likelihood.accuracy()[sample.rater]
        both = right[first] * (sample.answer[first] == sample.answer[second])
        crossed = right[first] * expected[second] + right[second] * expected[first]
        return np.asarray(both - crossed + expected[first] * expected[second])

    (first, second), every = pairs.rows, np.arange(len(sample), dtype=np.int32)
    both = (
        weight[first] * weight[second] * (group[sample.rater[first]] != group[sample.rater[second]])
    )
    product = products(first, second)
    by_pair = np.column_stack([pairs.sum_by_pair(both), pairs.sum_by_pair(both * product)])
    totals = (both * product**2).sum(), (weight * products(every, every)).sum(), weight.sum()
    return by_pair, np.array(totals)


def _products(
    pairs: tuple[Codes, Codes],
    rows: RatingColumns,
    labels: Floats,
    confusion: Floats,
    *,
    loop: bool,
) -> Floats:
    """A residual is a one-hot answer less the rater's row. `confusion` is transposed."""
    item, rater, answer, found = rows.item, rows.rater, rows.answer, np.empty(len(pairs[0]))
    if loop or len(found) * confusion[0].size > _MOST_FOR_NUMPY:
        from dicast.models.auto.loops import residual_products

        residual_products(*pairs, item, rater, answer, labels, confusion, found)
        return found
    step = _AT_ONCE // confusion[0].size + 1
    for first in range(0, len(found), step):
        u, v = (each[first : first + step] for each in pairs)
        expected = confusion[rater[u], answer[v]] + confusion[rater[v], answer[u]]
        expected -= np.einsum("pat,pat->pt", confusion[rater[u]], confusion[rater[v]])
        mean = np.einsum("pt,pt->p", labels[item[u]], expected)
        found[first : first + step] = (answer[u] == answer[v]) - mean
    return found
