"""Draws every item's true class, and reads all that a fit says from those draws.

Each draw has its own coefficients of the regression, so the intervals allow for a mistake that runs
through the whole set, and not only for chance in single items. Estimates are posterior medians.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.columns import UNKNOWN, RatingColumns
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
from dicast._utils.arrays import Codes, Floats, Integers, stable_order
from dicast._utils.numerics.special import normalised
from dicast._utils.partitions import count_partitions, map_partitions, reduce_partitions, unzip
from dicast.models._base.grades import grade_errors, grade_values
from dicast.models.auto.answers import Answers, columns_of, is_large
from dicast.models.auto.pairs import seeds_for
from dicast.models.auto.regression import DRAWS, Classifier

_MOST_ENTRIES = 250_000  # raters x classes x classes; past this, confusions are not drawn
_ROWS_AT_ONCE, _RATINGS_AT_ONCE, _CACHE_BYTES = 2**12, 2**8, 2**20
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
    count = partial(_count_partition, is_large(ratings)), ratings.partitions, truths
    if raters * classes**2 <= _MOST_ENTRIES and not classifier.sparse:
        counts = count_partitions((raters, classes, classes, DRAWS), *count)
        right, (confusions, drawn) = np.einsum("mkks->ms", counts), _confusions(counts, rng)
        if ratings.ordered:
            grades = grade_errors(counts, grade_values(ratings.classes), rng.spawn(1)[0])
    else:
        right = count_partitions((raters, 1, 1, DRAWS), *count)[:, 0, 0]
    rated = ratings.per_rater[:, None]
    typical = np.einsum("m,ms->s", normalised(say + 1e-12) / np.maximum(rated[:, 0], 1), right)
    chunks = raters // _ROWS_AT_ONCE + 1
    parts = np.array_split(right, chunks), np.array_split(rated, chunks), _streams(rng, chunks)
    estimates, kept = unzip(map_partitions(partial(_accuracies, typical, chunks == 1), *parts))
    drawn |= kept[0]
    drawn["share"] = _one_chain(class_counts / items, "class")
    accuracies, differences = map(Estimate._make, np.concatenate(estimates, axis=-1))
    return Statements(
        ratings.join_labels(labels),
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
    """The median and the ends of the interval, of draws along the last axis.

    They are those of `np.quantile`, which is several times slower than sorting such short rows.
    """
    ordered, places = np.sort(draws), (draws.shape[-1] - 1) * np.array((0.5, *INTERVAL))
    below, above = (ordered[..., places.astype(int) + step].astype(float) for step in (0, 1))
    between: Floats = below + places % 1 * (above - below)
    return np.moveaxis(between, -1, 0)


def _streams(rng: Generator, count: int) -> list[Generator]:
    """One for each of so many chunks of work, which may then go to any thread."""
    return [rng] if count == 1 else rng.spawn(count)


def _accuracies(
    typical: Floats, keep: bool, right: Codes, rated: Integers, rng: Generator
) -> tuple[list[Floats], dict[str, Variable]]:
    """The quantiles of some raters' accuracies and differences, and if wanted their draws."""
    prior = _PSEUDO_COUNT * typical.clip(1e-3, 1 - 1e-3)
    accuracy = rng.beta(right + prior, rated - right + _PSEUDO_COUNT - prior)
    kept = {"accuracy": _one_chain(accuracy, "rater")} if keep else {}
    return [_quantiles(accuracy), _quantiles(accuracy - typical)], kept


def _summing_to_one(quantiles: Floats) -> Estimate:
    """Medians of shares need not sum to one, so they are scaled to."""
    middle, low, high = quantiles
    middle = normalised(middle + 1e-300)
    return Estimate(middle, np.minimum(low, middle), np.maximum(high, middle))


def _confusions(counts: np.ndarray, rng: Generator) -> tuple[Estimate, dict[str, Variable]]:
    """Each row is Dirichlet, with one more rating that is spread as the rater's answers are."""

    def draw(own: Codes, rng: Generator) -> tuple[Floats, Floats | None]:
        habit = own.sum(axis=1, keepdims=True) + 1 / own.shape[1]
        rows = rng.standard_gamma(own + habit / habit.sum(axis=2, keepdims=True)) + 1e-300
        rows /= rows.sum(axis=2, keepdims=True)
        return _quantiles(rows), rows if counts.size <= MOST_DRAWN else None

    chunks = min(counts[..., 0].size // _ROWS_AT_ONCE + 1, len(counts))
    found, rows = unzip(map_partitions(draw, np.array_split(counts, chunks), _streams(rng, chunks)))
    kept = [each for each in rows if each is not None]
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
    settled = labels.probabilities[:, 0] >= SETTLED
    every, none = np.arange(items, dtype=np.int32), np.zeros(items, np.int32)
    right = np.zeros((2, 1, 1, DRAWS), np.int32)
    rows = RatingColumns(every, (~settled).astype(np.int32), np.ascontiguousarray(best))
    count_answers(right, rows, column, loop=answers.compiled)
    errors = np.bincount(~settled, minlength=2)[:, None] - right[:, 0, 0]
    if candidates.shape[1]:
        from dicast.models.auto.loops import count_candidates

        count_candidates(column, candidates, counts := np.zeros((classes + 1, DRAWS)))
        sizes = counts[:-1] + counts[-1] / classes
    else:
        by_class = np.zeros((1, classes, 1, DRAWS), np.int32)
        count_answers(by_class, RatingColumns(every, none, none), column, loop=answers.compiled)
        sizes = by_class[0, :, 0].astype(np.float64)
    return _Truths(column, candidates), (labels, (sizes, errors))


def _count_partition(large: bool, counts: Codes, partition: Ratings, truths: _Truths) -> None:
    rows, sparse = partition.by_rating, bool(truths.candidates.shape[1])
    if sparse:
        column = columns_of(truths.candidates, rows.item, rows.answer)
        rows = replace(rows, answer=np.where(column == FEW, np.int32(UNKNOWN), column))
    count_answers(counts, rows, truths.column, loop=large or sparse)


def count_answers(counts: Codes, rows: RatingColumns, truth: np.ndarray, *, loop: bool) -> None:
    """Add to `counts`, rater x true class x answer x draw. `truth` is item x draw.

    If the two middle axes have one entry, the right answers are counted.
    """
    _, classes, answers, draws = counts.shape
    if counts.nbytes > _CACHE_BYTES:  # so that each rater's counts are fetched once
        order = stable_order(rows.rater, len(counts))
        rows = RatingColumns(rows.item[order], rows.rater[order], rows.answer[order])
    if loop:
        from dicast.models.auto import loops

        loops.count_answers(rows.item, rows.rater, rows.answer, truth, counts)
        return
    for first in range(0, len(rows), _RATINGS_AT_ONCE):
        part = slice(first, first + _RATINGS_AT_ONCE)
        drawn, answer = truth[rows.item[part]], rows.answer[part, None]
        cells = rows.rater[part, None] * np.intp(classes * answers * draws) + np.arange(draws)
        if classes == 1:
            cells = cells[drawn == answer]
        else:
            cells += answer * draws
            cells += drawn * np.intp(answers * draws)
        np.add.at(counts.reshape(-1), cells.ravel(), np.int32(1))
