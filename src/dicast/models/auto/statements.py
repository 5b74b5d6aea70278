"""Draws every item's true class, and reads all that a fit says from those draws.

Each draw has its own coefficients of the regression, so the intervals allow for a mistake that runs
through the whole set, and not only for chance in single items. Estimates are posterior medians.
"""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.columns import UNKNOWN
from dicast._data.findings import Interval
from dicast._data.posterior import (
    CONFUSION_AXES,
    FEW,
    INTERVAL,
    MOST_DRAWN,
    Estimate,
    GradeErrors,
    LabelProbabilities,
    Variable,
    kept_draws,
)
from dicast._data.ratings import PartitionedRatings, Ratings, with_gold
from dicast._data.report import SETTLED
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.compile import compiled
from dicast._utils.numerics.special import normalised
from dicast._utils.partitions import map_partitions, reduce_partitions, unzip
from dicast.models._base.grades import grade_errors, grade_values
from dicast.models.auto.answers import Answers, columns_of
from dicast.models.auto.pairs import seeds_for
from dicast.models.auto.regression import DRAWS, Classifier

_MOST_ENTRIES = 250_000  # raters x classes x classes; past this, confusions are not drawn
_COUNTS_AT_ONCE = 2**23  # over all partitions
_ROWS_AT_ONCE = 2**12
_PSEUDO_COUNT = 2.0  # ratings like the typical rater's, for each rater


class Statements(NamedTuple):
    labels: LabelProbabilities
    accuracy: Estimate
    difference: Estimate
    confusions: Estimate | None
    class_shares: Estimate
    typical_accuracy: Interval
    wrong: list[Interval]  # of all labels, of the settled ones, and of the others
    grades: GradeErrors | None  # if the classes are grades
    draws: dict[str, Variable]
    truths: Sequence[np.ndarray]  # each partition's item x draw, kept where the partitions are


class _Truths(NamedTuple):
    """The draws for one partition."""

    column: np.ndarray  # item x draw
    candidates: Codes  # as in `Answers`, but always with the gold label among them


def draw_statements(
    ratings: PartitionedRatings,
    blocks: Sequence[Answers],
    classifier: Classifier,
    factors: Sequence[Floats | None],
    say: Floats,
    group: Codes | None,
    rng: Generator,
) -> Statements:
    """`ratings` are the user's own, and `say` is each rater's weight in the typical rater."""
    items, raters, classes = ratings.shape
    work = partial(_draw_partition, classifier, ratings.per_class)
    groups = [None] * len(blocks) if group is None else ratings.split_items(group)
    seeds = seeds_for(ratings, rng)
    found = map_partitions(work, ratings.partitions, blocks, factors, groups, seeds)
    truths, summaries = unzip(found)
    labels, tallies = unzip(summaries)
    class_counts, wrong = reduce_partitions(tallies)

    confusions, grades, drawn = None, None, dict[str, Variable]()
    if raters * classes**2 <= _MOST_ENTRIES and not classifier.sparse:
        counts = _count(ratings, truths, (raters, classes, classes))
        right, (confusions, drawn) = np.einsum("mkks->ms", counts), _confusions(counts, rng)
        if ratings.ordered:
            grades = grade_errors(counts, grade_values(ratings.classes), rng.spawn(1)[0])
    else:
        right = _count(ratings, truths, (raters, 1, 1))[:, 0, 0]
    rated = ratings.per_rater[:, None]
    typical = np.einsum("m,ms->s", normalised(say + 1e-12) / np.maximum(rated[:, 0], 1), right)
    prior, estimates = _PSEUDO_COUNT * typical.clip(1e-3, 1 - 1e-3), []
    for first in range(0, raters, _ROWS_AT_ONCE):
        own, total = right[first : first + _ROWS_AT_ONCE], rated[first : first + _ROWS_AT_ONCE]
        accuracy = rng.beta(own + prior, total - own + _PSEUDO_COUNT - prior)
        estimates.append([_quantiles(accuracy), _quantiles(accuracy - typical)])
    if raters <= _ROWS_AT_ONCE:
        drawn["accuracy"] = _one_chain(accuracy, "rater")
    drawn["share"] = _one_chain(class_counts / items, "class")
    accuracies, differences = map(Estimate._make, np.concatenate(estimates, axis=-1))
    return Statements(
        LabelProbabilities.joined(labels),
        accuracies,
        differences,
        confusions,
        _summing_to_one(_quantiles(class_counts / items)),
        Interval(*_quantiles(typical).tolist()),
        [Interval(*_quantiles(draws).tolist()) for draws in (wrong.sum(axis=0), *wrong)],
        grades,
        kept_draws(drawn),
        map_partitions(attrgetter("column"), truths),
    )


def _quantiles(draws: np.ndarray) -> Floats:
    """The median and the ends of the interval, of draws along the last axis."""
    return np.asarray(np.quantile(draws, (0.5, *INTERVAL), axis=-1), np.float64)


def _summing_to_one(quantiles: Floats) -> Estimate:
    """Medians of shares need not sum to one, so they are scaled to."""
    middle, low, high = quantiles
    middle = normalised(middle + 1e-300)
    return Estimate(middle, np.minimum(low, middle), np.maximum(high, middle))


def _confusions(counts: np.ndarray, rng: Generator) -> tuple[Estimate, dict[str, Variable]]:
    """Each row is Dirichlet, with one more rating that is spread as the rater's answers are."""
    classes, found, kept = counts.shape[1], [], []
    for own in np.array_split(counts, min(counts[..., 0].size // _ROWS_AT_ONCE + 1, len(counts))):
        habit = own.sum(axis=1, keepdims=True) + 1 / classes
        rows = rng.standard_gamma(own + habit / habit.sum(axis=2, keepdims=True)) + 1e-300
        found.append(_quantiles(rows := rows / rows.sum(axis=2, keepdims=True)))
        kept += [rows] * (counts.size <= MOST_DRAWN)
    draws = {"confusion": _one_chain(np.concatenate(kept), *CONFUSION_AXES)} if kept else {}
    return _summing_to_one(np.concatenate(found, axis=1)), draws


def _one_chain(draws: Floats, *axes: str) -> Variable:
    return Variable(axes, np.moveaxis(draws, -1, 0)[None])


def _draw_partition(
    classifier: Classifier,
    popularity: Integers,
    partition: Ratings,
    answers: Answers,
    factors: Floats | None,
    group: Codes | None,
    seed: int,
) -> tuple[_Truths, tuple[LabelProbabilities, tuple[Floats, Integers]]]:
    """The draws; the labels; and in each draw the count of each class and of the wrong labels."""
    items, _, classes = partition.shape
    column = np.empty((items, DRAWS), np.uint8 if answers.votes.shape[1] < 256 else np.uint16)
    rng = np.random.default_rng(seed)
    probabilities = classifier.probabilities(answers, factors, rng, column, group)
    candidates, known = answers.candidates.copy(), np.flatnonzero(partition.gold != UNKNOWN)
    gold = columns_of(candidates, np.arange(items), partition.gold)
    if candidates.shape[1]:
        outside = gold == FEW
        candidates[outside, -1], gold[outside] = partition.gold[outside], FEW - 1
    probabilities, column[known] = with_gold(probabilities, gold), gold[known, None]

    if candidates.shape[1]:
        order = np.lexsort((candidates, -popularity[candidates], -probabilities[:, :-1]))
        ranked = (np.take_along_axis(x, order, axis=1) for x in (candidates, probabilities))
        labels, best = LabelProbabilities._make(ranked), order[:, 0].astype(np.int32)
    else:
        labels = LabelProbabilities.of(probabilities, popularity)
        best = labels.classes[:, 0]
    wrong, settled = column != best[:, None], labels.probabilities[:, 0] >= SETTLED
    counts = np.zeros((classes + 1, DRAWS))  # the last row is for a class that is no candidate
    _count_classes(truths := _Truths(column, candidates), counts)
    errors = np.array([wrong[settled].sum(axis=0), wrong[~settled].sum(axis=0)])
    return truths, (labels, (counts[:-1] + counts[-1] / classes, errors))


@compiled
def _count_classes(truths: _Truths, counts: Floats) -> None:
    for item in range(len(truths.column)):
        for draw in range(counts.shape[1]):
            label = np.int64(truths.column[item, draw])
            if truths.candidates.shape[1]:
                label = np.int64(truths.candidates[item, label] if label < FEW else len(counts) - 1)
            counts[label, draw] += 1


def _count(
    ratings: PartitionedRatings, truths: Sequence[_Truths], shape: tuple[int, int, int]
) -> np.ndarray:
    """Rater x true class x answer x draw; if those two axes have one entry, the right answers."""
    batch = max(_COUNTS_AT_ONCE // (int(np.prod(shape)) * len(truths)), 1)
    counts = np.empty((*shape, DRAWS), np.int32)
    for first in range(0, DRAWS, batch):
        work = partial(_count_partition, (*shape, min(batch, DRAWS - first)), first)
        found = reduce_partitions(map_partitions(work, ratings.partitions, truths))
        counts[..., first : first + batch] = found
    return counts


def _count_partition(
    shape: tuple[int, ...], first: int, partition: Ratings, truths: _Truths
) -> Codes:
    counts, answer = np.zeros(shape, np.int32), partition.answer
    if shape[1] == 1:
        answer = columns_of(truths.candidates, partition.item, answer)
        answer = np.where(
            (answer == FEW) & bool(truths.candidates.shape[1]), np.int32(UNKNOWN), answer
        )
    count_answers(partition.item, partition.rater, answer, truths.column, first, counts)
    return counts


@compiled
def count_answers(
    item: Codes, rater: Codes, answer: Codes, truth: np.ndarray, first: int, counts: Codes
) -> None:
    for row in range(len(item)):
        own, given, drawn = rater[row], answer[row], truth[item[row], first:]
        if counts.shape[1] == 1:
            for draw in range(counts.shape[3]):
                counts[own, 0, 0, draw] += drawn[draw] == given
        else:
            for draw in range(counts.shape[3]):
                counts[own, drawn[draw], given, draw] += 1
