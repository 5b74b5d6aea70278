"""The probability of an item's true class, given its ratings.

The consensus is what the raters' matrices say, tempered by their dependence. The truth follows a
multinomial regression that is centred on the consensus. Its coefficients stand for the ways in
which a whole set can mislead, and their prior is learned from public sets with known truths.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.posterior import FEW, MANY_CLASSES
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.numerics.special import normalised, softmax
from dicast.models.auto.answers import Answers
from dicast.models.auto.dependence import Dependence
from dicast.models.auto.features import with_features
from dicast.models.auto.matrices import Likelihood

DRAWS = 200
SLOPES = 2  # the coefficients that do not belong to a class or a rater
_EXPERT_SHARE, _EXPERT_SD, _MOST_EXPERTS = 0.02, 3.0, 20  # one rater is far better than they look
_MOST_SWAPPED_CLASSES = 15
_NEGLIGIBLE = 0.025  # a correlation
_BOUND = 0.02  # added to a probability before its log is a predictor, which bounds that
_ROWS_AT_ONCE = 256  # of a value for each draw, so that they stay in the processor's cache


class Constants(NamedTuple):
    """What `benchmarks/constants.py` learns from the corpus. docs/auto.md has their meaning."""

    half: float = 0.07
    tempering: float = 0.642
    floor: float = 0.026
    lead: float = 0.481
    model_sd: float = 0.541
    contrast_sd: float = 0.555
    swap_sd: float = 0.813
    rater_sd: float = 1.147
    spread: float = 2.265
    lone: float = 0.783

    def doubt(self, correlation: float) -> float:
        """From 0 for independent raters toward 1."""
        return correlation**2 / (correlation**2 + self.half**2)

    def anchor(self, correlation: float) -> float:
        """The vote's share of the labels that the raters are judged against."""
        return max(self.doubt(correlation) - self.doubt(_NEGLIGIBLE), 0.0)

    def consensus(self, dependence: Dependence, raters_per_item: float) -> "Consensus":
        doubt, square = self.doubt(dependence.correlation), dependence.reach**2
        scale = max(raters_per_item, 1.0) ** -0.5
        return Consensus(doubt, self.tempering, square * self.floor, square * self.lead, scale)

    def prior(self, dependence: Dependence, classes: int, raters: int) -> "Prior":
        """Raters may differ little or much from how they look, and they may be one rater."""
        sizes, slope = (
            coefficient_counts(classes, raters),
            self.model_sd / math.log2(max(classes, 2)) ** 0.5,
        )
        cases = (1 - dependence.alone, 0.0), (dependence.alone, -self.lone)
        parts = [
            (
                chance / 2,
                [mean, 0, 0, 0],
                [slope, self.contrast_sd, self.swap_sd, self.rater_sd * scale],
            )
            for chance, mean in cases
            for scale in (1 / self.spread, self.spread)
            if chance
        ]
        weights, means, sds = map(np.array, zip(*parts, strict=True))
        return Prior(
            weights, np.repeat(means, sizes, 1), dependence.reach * np.repeat(sds, sizes, 1)
        )


class Prior(NamedTuple):
    """A mixture of normal distributions over the coefficients, which are independent in each."""

    weights: Floats
    means: Floats  # component x coefficient
    sds: Floats

    def with_experts(self, raters: int, rater_scale: float) -> "Prior":
        """With a small chance that one of the first raters is far better than they look."""
        count = min(raters, _MOST_EXPERTS)
        means, sds = (np.repeat(each[:1], count, axis=0) for each in (self.means, self.sds))
        np.fill_diagonal(sds[:, -raters:], _EXPERT_SD / rater_scale)
        weights = np.append((1 - _EXPERT_SHARE) * self.weights, [_EXPERT_SHARE / count] * count)
        return Prior(weights, np.vstack([self.means, means]), np.vstack([self.sds, sds]))


def coefficient_counts(classes: int, raters: int) -> Integers:
    """How many coefficients there are of each kind: each slope, the swaps, and the raters'.

    A swap belongs to an answer and a true class. With many classes a true class has only two, for
    its own answer and for any other, and with very many it has none.
    """
    swaps = (
        classes**2 if classes <= _MOST_SWAPPED_CLASSES else 2 * classes * (classes <= MANY_CLASSES)
    )
    return np.array([*[1] * SLOPES, swaps, raters])


class Consensus(NamedTuple):
    doubt: float
    tempering: float
    floor: float  # the share of the items on which the answers say nothing
    lead: float  # what a sure consensus adds to its own log odds
    rater_scale: float  # of a rating's weight in the regression

    def divisor(self, votes: np.ndarray) -> Floats:
        """What the evidence of so many `votes` on one item is divided by."""
        return np.asarray((1 + math.sqrt(self.doubt) * np.maximum(votes - 1, 0)) ** self.tempering)


class Predictors(NamedTuple):
    """The regression's inputs, each item x column."""

    offset: Floats  # the log of the consensus, with its lead
    slopes: Floats  # with a last axis for each of the `SLOPES`
    vote: Floats  # the shares of the votes


class Classifier(NamedTuple):
    """All that is needed to label items. Its raters are those of the `Answers` that it is given."""

    likelihood: Likelihood
    consensus: Consensus
    coefficients: Floats  # coefficient x draw
    rater_row: Codes  # rater: the row of their coefficient
    ordered: bool
    sparse: bool
    shifts: Floats = np.empty((0, 0, 0))  # group x class x draw; a stored fit does not keep them

    def predictors(self, answers: Answers, factors: Floats | None = None) -> Predictors:
        """`factors` are what the items' features say, if they have any."""
        classes, votes = len(self.likelihood.shares), answers.votes
        shares, total = answers.by_column(self.likelihood.shares[None]), votes.sum(1, keepdims=True)
        size = np.append(np.ones(votes.shape[1] - 1), classes - FEW if self.sparse else 1)
        logits = self.likelihood.evidence(answers, ordered=self.ordered) + np.log(shares / size)
        tempered = softmax(logits / self.consensus.divisor(total) + np.log(size))
        consensus = (1 - self.consensus.floor) * tempered + self.consensus.floor * shares
        if factors is not None:
            consensus = with_features(consensus, factors, np.diff(answers.start) > 0)
        smoothed = (votes + 0.5 * size / classes) / (total + 0.5)
        model, vote, chance = (np.log(x / size + _BOUND) for x in (consensus, smoothed, shares))
        offset = np.log(consensus + 1e-300) + self.consensus.lead * consensus / size
        return Predictors(
            offset, np.stack([model - chance, vote - model], -1), normalised(votes + 1e-9)
        )

    def probabilities(
        self,
        answers: Answers,
        factors: Floats | None,
        rng: Generator | None = None,
        truths: np.ndarray | None = None,
        group: Codes | None = None,
    ) -> Floats:
        """Item x column: the mean over the draws. `truths` (item x draw) gets a class from each.

        Each item's `group` is needed to apply the `shifts`.
        """
        predictors, mean = self.predictors(answers, factors), np.zeros_like(answers.votes)
        swaps = self.coefficients[SLOPES : coefficient_counts(len(self.likelihood.shares), 0).sum()]
        group = np.empty(0, np.int32) if group is None else group
        theta = _Coefficients(self.coefficients, swaps, self.rater_row, self.shifts, group)
        weighted = answers._replace(weight=answers.weight * self.consensus.rater_scale)
        truths = np.empty((0, 0), np.uint8) if truths is None else truths
        given = rng or np.random.default_rng(0), weighted, predictors, theta
        if answers.compiled:
            from dicast.models.auto.loops import average

            average(*given, np.empty((mean.shape[1] + 3, self.coefficients.shape[1])), mean, truths)
        else:
            _average(*given, mean, truths)
        return mean

    def design(self, answers: Answers, predictors: Predictors, raters: Integers) -> Floats:
        """Item x column x coefficient, for a few items, with the coefficients of some `raters`."""
        (items, columns), vote = answers.votes.shape, predictors.vote[:, :, None]
        eye, parts = np.eye(columns), [predictors.slopes]
        swaps = coefficient_counts(len(self.likelihood.shares), 0)[SLOPES]
        if swaps == columns**2:
            parts.append(
                np.einsum("na,kc->nkac", predictors.vote, eye).reshape(items, columns, swaps)
            )
        elif swaps:
            parts += [vote * eye, (1 - vote) * eye]
        index = np.full(len(self.rater_row), -1)
        index[raters] = np.arange(len(raters))
        rows, own = index[answers.rater] >= 0, np.zeros((items, columns, len(raters)))
        at = answers.item[rows], answers.column[rows], index[answers.rater[rows]]
        np.add.at(own, at, answers.weight[rows] * self.consensus.rater_scale)
        return np.concatenate([*parts, own - vote * own.sum(axis=1, keepdims=True)], axis=2)


class _Coefficients(NamedTuple):
    rows: Floats  # coefficient x draw
    swaps: Floats  # those rows alone, by answer and then true class
    rater_row: Codes
    shifts: Floats
    group: Codes  # of each item, or empty


def _average(
    rng: Generator,
    answers: Answers,
    predictors: Predictors,
    theta: _Coefficients,
    mean: Floats,
    truths: np.ndarray,
) -> None:
    """Fills in `mean`, and `truths` if that has rows, for a few items at a time."""
    (items, columns), sizes, first = mean.shape, np.diff(answers.start), 0
    while first < items:
        widest = int(sizes[first : first + _ROWS_AT_ONCE // columns + 1].max())
        part = slice(first, first := min(first + _ROWS_AT_ONCE // max(widest, columns) + 1, items))
        odds = _logits(part, answers, predictors, theta)
        odds -= odds.max(axis=1, keepdims=True)
        total = np.exp(odds, out=odds).sum(axis=1)
        mean[part] = (odds @ (1 / (total * total.shape[1]))[:, :, None])[:, :, 0]
        if len(truths):
            left, truths[part] = rng.random(total.shape) * total, 0
            for column in range(columns - 1):
                left -= odds[:, column]
                truths[part] += left >= 0


def _logits(part: slice, answers: Answers, predictors: Predictors, theta: _Coefficients) -> Floats:
    """Item x column x draw. Each item's ratings are padded with ones that have no weight."""
    start, end, vote = answers.start[:-1][part], answers.start[1:][part], predictors.vote[part]
    columns, rows = vote.shape[1], start[:, None] + np.arange((end - start).max())
    given = rows < end[:, None]
    rows[~given] = 0
    chosen = answers.column[rows][:, None] == np.arange(columns)[:, None]
    own = (chosen - vote[:, :, None]) * (answers.weight[rows] * given)[:, None]
    logits: Floats = own @ theta.rows[theta.rater_row[answers.rater[rows]]]
    logits += (predictors.slopes[part].reshape(-1, SLOPES) @ theta.rows[:SLOPES]).reshape(
        logits.shape
    )
    logits += predictors.offset[part, :, None]
    if len(theta.group):
        logits += theta.shifts[theta.group[part]]
    if len(theta.swaps) == columns**2:
        logits += (vote @ theta.swaps.reshape(columns, -1)).reshape(logits.shape)
    elif len(theta.swaps):
        logits += theta.swaps[columns:] + vote[:, :, None] * np.subtract(*np.split(theta.swaps, 2))
    return logits
