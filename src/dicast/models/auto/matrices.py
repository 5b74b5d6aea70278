"""The raters' confusion matrices, pooled toward the population's and fitted by EM.

A matrix's expected logits are a common skill and the rater's ability on the diagonal, plus the
rater's lean to each answer, plus the population's mistakes. Each pass takes one Newton step toward
the mode of each term. Where matrices would be too large, a rater has an ability alone.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dicast._data.columns import UNKNOWN
from dicast._data.posterior import MANY_CLASSES
from dicast._data.ratings import BaseRatings, PartitionedRatings, Ratings, with_gold
from dicast._engine.run import Run
from dicast._engine.runner import run_chains
from dicast._engine.serialization import Transient
from dicast._utils.arrays import Flags, Floats, diagonal
from dicast._utils.numerics.special import across, normalised, sigmoid, softmax
from dicast._utils.partitions import map_partitions, reduce_partitions, unzip
from dicast.models._base.grades import excess_distance
from dicast.models.auto.answers import Answers

PASSES = 200
_TOLERANCE = 3e-5  # the mean change in the labels' probabilities at which the passes stop
_MATRIX_ENTRIES = 100_000  # matrices may have so many entries in all, or one for each rating
_SKILL_SD, _ABILITY_SD, _LEAN_SD, _POPULATION_SD, _SLOPE_SD = math.sqrt(2), 1.0, 0.5, 0.3, 0.5
_PSEUDO_COUNT = 5.0  # ratings as expected, for each entry of a row
_FIRST_POWER = 8  # the vote's shares are raised to it for the first labels


def has_matrices(ratings: BaseRatings) -> bool:
    _, raters, classes = ratings.shape
    return classes <= MANY_CLASSES and raters * classes**2 <= max(_MATRIX_ENTRIES, len(ratings))


class Likelihood(NamedTuple):
    """What was learned of the raters. Arrays by rater have a last row for an unseen rater."""

    log_confusion: Floats  # rater x answer x true class; no rows without matrices
    log_odds: Floats  # rater: of the right answer against any one wrong answer
    margin: Floats  # rater: the mean `Answers.margin`, which is worth as much as a plain answer
    shares: Floats  # of the classes

    def accuracy(self) -> Floats:
        return sigmoid(self.log_odds - math.log(max(len(self.shares) - 1, 1)))

    def evidence(self, answers: Answers, *, ordered: bool) -> Floats:
        """Item x column: the log likelihood of each item's ratings, up to a constant."""
        if len(self.log_confusion):
            return self._by_matrices(answers)
        weight = answers.weight
        if len(answers.margin):
            weight = weight * np.where(
                answers.margin, answers.margin / self.margin[answers.rater], 1
            )
        if ordered:  # each grade of distance from an answer costs the same
            grades = len(self.shares)
            above_chance = (self.accuracy() * grades - 1) / max(grades - 1, 1)
            slope = 2 * np.arctanh(above_chance * (1 - 1e-9))
            return _support(answers.tally(weight * slope[answers.rater], answers.pattern))
        total = answers.tally(weight * self.log_odds[answers.rater], answers.pattern)
        total[:, -1] *= not answers.sparse
        return total

    def _by_matrices(self, answers: Answers) -> Floats:
        """Probabilities over the rater's usual answers are a likelihood, and need no matrix."""
        total, weight = np.zeros_like(answers.votes), answers.weight
        if len(answers.margin):
            usual = np.log(np.exp(self.log_confusion) @ self.shares)
            ratios = answers.margin[:, None] * answers.pattern - usual[answers.rater]
            hedged, power = answers.margin > 0, (self.log_odds / self.margin)[answers.rater]
            total, weight = answers.tally(weight * hedged * power, ratios), weight * ~hedged
        table = self.log_confusion.reshape(-1, len(self.shares))
        plain = answers._replace(weight=weight)
        return np.asarray(
            total + plain.sums(answers.item, len(answers.votes), table, answers.cells())
        )


class _Terms(NamedTuple):
    """The terms of the expected logits. The last two are empty where they are not used."""

    skill: float
    ability: Floats  # rater
    lean: Floats  # rater x answer
    population: Floats  # true class x answer
    slope: Floats  # rater: the fall in a mistake's logit for each grade beyond a near miss

    def expected(self) -> Floats:
        """Rater x true class x answer."""
        logits = self.lean[:, None] + self.population
        diagonal(logits)[:] += (self.skill + self.ability)[:, None]
        if len(self.slope):
            logits -= self.slope[:, None, None] * excess_distance(len(self.population))
        return softmax(logits)


def _support(votes: Floats) -> Floats:
    """Item x grade: minus the summed distance of the `votes` from each grade."""
    grades = np.arange(votes.shape[1])
    return np.asarray(votes @ -np.abs(grades[:, None] - grades))


class _Counts(NamedTuple):
    answers: Floats  # rater x true class x answer, or without matrices rater x (right, all)
    classes: Floats
    change: float  # summed over the labels' probabilities
    log_likelihood: float


class MatrixFit(NamedTuple):
    """The result of the EM algorithm."""

    likelihood: Likelihood
    labels: Sequence[Floats]  # for each partition, item x column, were the raters independent
    change: float  # the mean change in those in the last pass
    traces: list[tuple[float, float]]  # after each pass, the log likelihood and the mean accuracy


class _State(NamedTuple):
    """The labels follow from the rest, so a checkpoint or a cluster's client need not hold them."""

    terms: _Terms
    likelihood: Likelihood
    before: Likelihood  # that which gave the labels
    labels: Transient[Sequence[Floats]]
    change: float
    traces: list[tuple[float, float]]


class _Settings(NamedTuple):
    shape: tuple[int, int, int]
    matrices: bool
    ordered: bool
    rule: Flags  # rater
    margin: Floats
    anchor: float
    passes: int


def fit_matrices(
    ratings: PartitionedRatings, blocks: Sequence[Answers], rule: Flags, anchor: float, run: Run
) -> MatrixFit:
    """Raters are judged against the model's labels, mixed with the vote in the share `anchor`.

    A rater who is a `rule` has only one answer, which shows nothing of a matrix, and is typical.
    """
    passes = run.sweeps or PASSES
    sums, hedged = reduce_partitions(map_partitions(partial(_margin_sums, len(rule)), blocks))
    typical = (sums.sum() + _expected_skill(len(ratings.classes))) / (hedged.sum() + 1)
    margin = (sums + typical) / (hedged + 1)
    settings = _Settings(
        ratings.shape, has_matrices(ratings), ratings.ordered, rule, margin, anchor, passes
    )
    first = map_partitions(_first_labels, ratings.partitions, blocks)
    states: list[_State | None] = [None]
    step = partial(_step, settings, blocks, first)
    (fit,) = run_chains(step, states, passes, run, "Fitting", [blocks, first])
    assert fit is not None
    # A pseudo-count within the passes would push a rare class up at each one.
    shares = normalised(len(ratings.items) * fit.likelihood.shares + 1)
    labels = _labels_of(settings, blocks, fit)
    return MatrixFit(fit.likelihood._replace(shares=shares), labels, fit.change, fit.traces)


def _labels_of(settings: _Settings, blocks: Sequence[Answers], state: _State) -> Sequence[Floats]:
    if state.labels.value is not None:
        return state.labels.value
    return unzip(map_partitions(partial(_label, settings, state.before), blocks))[0]


def _margin_sums(raters: int, answers: Answers) -> Floats:
    rater, margin = answers.rater[: len(answers.margin)], answers.margin
    return np.array([np.bincount(rater, x, raters + 1) for x in (margin, margin > 0)], np.float64)


def _first_labels(partition: Ratings, answers: Answers) -> Floats:
    if (guess := partition.guess) is not None:
        return with_gold(answers.of_labels(guess, len(partition.classes)), answers.selected)
    return with_gold(normalised(normalised(answers.votes + 1e-9) ** _FIRST_POWER), answers.selected)


def _step(
    settings: _Settings,
    blocks: Sequence[Answers],
    first: Sequence[Floats],
    chain: int,
    done: int,
    fit: _State | None,
) -> tuple[int, _State | None]:
    """One pass over the ratings, and before the first one a count under the first labels."""
    if fit is None:
        counts = reduce_partitions(map_partitions(partial(_counts, settings), blocks, first))
        terms = _first_terms(settings)
        for _ in range(3):
            terms, likelihood = _maximise(settings, terms, counts)
        fit = _State(terms, likelihood, likelihood, Transient(first), math.inf, [])
    update = partial(_expect, settings, fit.likelihood)
    labels, parts = unzip(map_partitions(update, blocks, _labels_of(settings, blocks, fit)))
    counts = reduce_partitions(parts)
    change = counts.change / (settings.shape[0] * min(settings.shape[2], MANY_CLASSES))
    right, rated = _right_and_all(counts.answers).sum(axis=0)
    traces = [*fit.traces, (counts.log_likelihood, float(right / max(rated, 1e-12)))]
    fit = _State(fit.terms, fit.likelihood, fit.likelihood, Transient(labels), change, traces)
    if change < _TOLERANCE or done + 1 == settings.passes:  # the labels are those of the matrices
        return settings.passes, fit
    terms, likelihood = _maximise(settings, fit.terms, counts)
    return done + 1, fit._replace(terms=terms, likelihood=likelihood)


def _label(settings: _Settings, likelihood: Likelihood, answers: Answers) -> tuple[Floats, float]:
    """The labels' probabilities, and the log likelihood."""
    logits = likelihood.evidence(answers, ordered=settings.ordered)
    logits += np.log(answers.by_column(likelihood.shares[None]))
    if len(answers.log_prior):
        logits += answers.log_prior
    logits -= (largest := across(np.maximum, logits))
    labels = np.exp(logits, out=logits)
    labels /= (total := across(np.add, labels))
    log_likelihood = float((largest + np.log(total)).sum())
    if (answers.selected != UNKNOWN).any():
        labels = with_gold(labels, answers.selected)
    return labels, log_likelihood


def _expect(
    settings: _Settings, likelihood: Likelihood, answers: Answers, before: Floats
) -> tuple[Floats, _Counts]:
    labels, log_likelihood = _label(settings, likelihood, answers)
    counts = _counts(settings, answers, labels)
    change = float(np.abs(labels - before).sum())
    return labels, counts._replace(change=change, log_likelihood=log_likelihood)


def _counts(settings: _Settings, answers: Answers, labels: Floats) -> _Counts:
    _, raters, classes = settings.shape
    if settings.anchor:
        vote = with_gold(_vote(answers, ordered=settings.ordered), answers.selected)
        labels = (1 - settings.anchor) * labels + settings.anchor * vote
    if settings.matrices:
        by_answer = answers.sums(answers.cells(), raters * classes, labels, answers.item)
        counts = by_answer.reshape(raters, classes, classes).swapaxes(1, 2).copy()
    else:
        right = answers.weight * labels[answers.item, answers.column]
        sums = [np.bincount(answers.rater, values, raters) for values in (right, answers.weight)]
        counts = np.column_stack(sums).astype(np.float64)
    counts[settings.rule] = 0.0
    rated = np.diff(answers.start)[:, None] > 0
    return _Counts(counts, answers.class_totals(labels * rated, classes), 0.0, 0.0)


def _vote(answers: Answers, *, ordered: bool) -> Floats:
    """The shares of the votes. Among grades, a vote also supports those near it."""
    if not ordered:
        return normalised(answers.votes + 1e-9)
    scale = np.sqrt(answers.votes.sum(axis=1, keepdims=True)).clip(1)
    return softmax(_support(answers.votes) / scale)


def _right_and_all(counts: Floats) -> Floats:
    if counts.ndim == 2:
        return counts
    return np.column_stack([np.einsum("mkk->m", counts), counts.sum(axis=(1, 2))])


def _expected_skill(classes: int) -> float:
    """That of a rater who is right 73% of the time, however many classes there are."""
    return 1 + math.log(max(classes - 1, 1))


def _first_terms(settings: _Settings) -> _Terms:
    _, raters, classes = settings.shape
    side = classes * settings.matrices
    slope = np.ones(raters if settings.matrices and settings.ordered else 0)
    zeros = np.zeros(raters), np.zeros((raters, side)), np.zeros((side, side))
    return _Terms(_expected_skill(classes), *zeros, slope)


def _maximise(settings: _Settings, terms: _Terms, counts: _Counts) -> tuple[_Terms, Likelihood]:
    classes, seen = settings.shape[2], counts.answers
    shares = normalised(np.ones(classes) if settings.rule.all() else counts.classes + 1e-9)
    if not settings.matrices:
        right = sigmoid(terms.skill + terms.ability - math.log(max(classes - 1, 1)))
        gradient, curvature = seen[:, 0] - seen[:, 1] * right, seen[:, 1] * right * (1 - right)
        terms = _step_abilities(terms, classes, gradient, curvature)
        log_odds = terms.skill + np.append(terms.ability, 0.0)
        return terms, Likelihood(np.empty((0, 0, 0)), log_odds, settings.margin, shares)

    rows = seen.sum(axis=2, keepdims=True)

    def derivatives() -> tuple[Floats, Floats]:
        expected = terms.expected()
        return seen - rows * expected, rows * expected * (1 - expected)

    def newton(value: Floats, gradient: Floats, curvature: Floats, sd: float) -> Floats:
        return np.asarray(((gradient - value / sd**2) / (curvature + sd**-2)).clip(-1, 1))

    terms = _step_abilities(terms, classes, *(np.einsum("mkk->m", x) for x in derivatives()))
    # A row's entries move against each other, so the curvatures are raised to bound the steps.
    gradient, curvature = (x.sum(axis=1) for x in derivatives())
    step = newton(terms.lean, gradient, curvature * classes / max(classes - 1, 1), _LEAN_SD)
    terms = terms._replace(lean=terms.lean + step)
    gradient, curvature = (x.sum(axis=0) for x in derivatives())
    step = newton(terms.population, gradient, 2 * curvature, _POPULATION_SD)
    terms = terms._replace(population=terms.population + step)
    if len(terms.slope):
        far, expected = excess_distance(classes), rows * terms.expected()
        gradient, curvature = ((expected - seen) * far).sum((1, 2)), (expected * far**2).sum((1, 2))
        centre = (terms.slope.sum() + 1) / (len(terms.slope) + 1)
        step = newton(terms.slope - centre, gradient, curvature, _SLOPE_SD)
        terms = terms._replace(slope=terms.slope + step)

    confusion = normalised(seen + _PSEUDO_COUNT * classes * terms.expected())
    confusion[settings.rule] = softmax(terms.skill * np.eye(classes))
    typical = _Terms(
        terms.skill, np.zeros(1), np.zeros((1, classes)), terms.population, terms.slope[:0]
    )
    if len(terms.slope):
        typical = typical._replace(slope=terms.slope.mean(keepdims=True))
    confusion = np.concatenate([confusion, typical.expected()])
    log_confusion = np.ascontiguousarray(np.log(confusion).transpose(0, 2, 1))
    return terms, Likelihood(
        log_confusion, terms.skill + np.append(terms.ability, 0.0), settings.margin, shares
    )


def _step_abilities(terms: _Terms, classes: int, gradient: Floats, curvature: Floats) -> _Terms:
    """One Newton step for the skill and all abilities together, since only their sums are seen."""
    own, precision = gradient - terms.ability / _ABILITY_SD**2, curvature + _ABILITY_SD**-2
    common = (gradient - curvature * own / precision).sum()
    common -= (terms.skill - _expected_skill(classes)) / _SKILL_SD**2
    step = float(
        np.clip(common / ((curvature - curvature**2 / precision).sum() + _SKILL_SD**-2), -1, 1)
    )
    ability = terms.ability + ((own - curvature * step) / precision).clip(-1, 1)
    return terms._replace(skill=terms.skill + step, ability=ability)
