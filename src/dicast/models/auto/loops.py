"""The default model's compiled loops, which only large data import.

Loading Numba takes longer than all the work on a small set, and compiling longer still. So each
loop that a small set needs has a NumPy counterpart beside its caller, and a test holds the two
together. `Answers.compiled` says which is used.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from dicast._data.columns import UNKNOWN
from dicast._data.posterior import FEW
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.compile import compiled, inner

Record = Any
"""A named tuple of the calling module, which this one cannot import."""

_ROUNDING = 1.5 * 2.0**52  # adding it leaves a number's nearest integer in the sum's last bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
_COMPARED_CLASSES = 8  # up to so many, comparing all draws with each class beats indexing by them


@compiled
def most_voted(start: Integers, answer: Codes, gold: Codes, votes: Integers, out: Codes) -> None:
    """Gold first, then by votes, then the first classes. `votes` is negative once ranked."""
    for item in range(len(out)):
        for row in range(start[item], start[item + 1]):
            votes[answer[row]] += 1
        spare = 0
        for rank in range(out.shape[1]):
            while votes[spare] < 0:
                spare += 1
            best = spare
            for row in range(start[item], start[item + 1]):
                lead = votes[answer[row]] - votes[best]
                if lead > 0 or (lead == 0 and answer[row] < best):
                    best = answer[row]
            if rank == 0 and gold[item] != UNKNOWN:
                best = gold[item]
            out[item, rank], votes[best] = best, -1
        for row in range(start[item], start[item + 1]):
            votes[answer[row]] = 0
        for rank in range(out.shape[1]):
            votes[out[item, rank]] = 0


@compiled
def add_rows(
    target: np.ndarray, source: np.ndarray, weight: Floats, table: Floats, out: Floats
) -> None:
    for row in range(len(target)):
        to, at, factor = target[row], source[row], weight[row]
        for column in range(out.shape[1]):
            out[to, column] += factor * table[at, column]


@compiled
def residual_products(
    first: Codes,
    second: Codes,
    item: Codes,
    rater: Codes,
    answer: Codes,
    labels: Floats,
    confusion: Floats,
    out: Floats,
) -> None:
    for pair in range(len(out)):
        u, v = first[pair], second[pair]
        product = 1.0 if answer[u] == answer[v] else 0.0
        for true in range(labels.shape[1]):
            expected = confusion[rater[u], answer[v], true] + confusion[rater[v], answer[u], true]
            for other in range(labels.shape[1]):
                expected -= confusion[rater[u], other, true] * confusion[rater[v], other, true]
            product -= labels[item[u], true] * expected
        out[pair] = product


@compiled
def average(
    rng: Generator,
    answers: Record,
    predictors: Record,
    theta: Record,
    logits: Floats,
    mean: Floats,
    truths: np.ndarray,
) -> None:
    """`logits` is workspace: a row for each column, and three more."""
    columns, draws = mean.shape[1], logits.shape[1]
    for item in range(len(mean)):
        _item_logits(item, answers, predictors, theta, logits)
        largest, total, passed = logits[columns], logits[columns + 1], logits[columns + 2]
        for draw in range(draws):
            largest[draw], total[draw], passed[draw] = -math.inf, 0.0, 0.0
        for column in range(columns):
            own = logits[column]
            for draw in range(draws):
                largest[draw] = own[draw] if own[draw] > largest[draw] else largest[draw]
        for column in range(columns):
            own = logits[column]
            for draw in range(draws):
                own[draw] = _exp(own[draw] - largest[draw])
                total[draw] += own[draw]
        if len(truths):
            left = largest
            for draw in range(draws):
                left[draw] = rng.random() * total[draw]
            for column in range(columns - 1):
                own = logits[column]
                for draw in range(draws):
                    left[draw] -= own[draw]
                    passed[draw] += 1.0 if left[draw] >= 0.0 else 0.0
            for draw in range(draws):
                truths[item, draw] = np.int32(passed[draw])
        for draw in range(draws):
            total[draw] = 1.0 / (total[draw] * draws)
        for column in range(columns):
            mean[item, column] = _dot(logits[column], total)


@inner
def _item_logits(
    item: int, answers: Record, predictors: Record, theta: Record, logits: Floats
) -> None:
    """The row after the columns' gets the sum of the raters' terms."""
    columns, vote = predictors.vote.shape[1], predictors.vote[item]
    for column in range(columns + 1):
        own, offset = logits[column], predictors.offset[item, column] if column < columns else 0.0
        for draw in range(len(own)):
            own[draw] = offset
    for row in range(answers.start[item], answers.start[item + 1]):
        terms = theta.rows[theta.rater_row[answers.rater[row]]]
        _add(logits[answers.column[row]], answers.weight[row], terms)
        _add(logits[columns], answers.weight[row], terms)
    for column in range(columns):
        own = logits[column]
        _add(own, -vote[column], logits[columns])
        if len(theta.group):
            _add(own, 1.0, theta.shifts[theta.group[item], column])
        for slope in range(predictors.slopes.shape[2]):
            _add(own, predictors.slopes[item, column, slope], theta.rows[slope])
        if len(theta.swaps) == columns**2:
            for answer in range(columns):
                if vote[answer] > 1e-6:
                    _add(own, vote[answer], theta.swaps[answer * columns + column])
        elif len(theta.swaps):
            _add(own, vote[column], theta.swaps[column])
            _add(own, 1 - vote[column], theta.swaps[columns + column])


@inner
def _add(logits: Floats, value: float, terms: Floats) -> None:
    for draw in range(len(logits)):
        logits[draw] += value * terms[draw]


@inner
def _dot(first: Floats, second: Floats) -> float:
    """In four running sums, since one would wait for itself."""
    a = b = c = d = 0.0
    whole = len(first) // 4
    for at in range(whole):
        a += first[4 * at] * second[4 * at]
        b += first[4 * at + 1] * second[4 * at + 1]
        c += first[4 * at + 2] * second[4 * at + 2]
        d += first[4 * at + 3] * second[4 * at + 3]
    for at in range(4 * whole, len(first)):
        a += first[at] * second[at]
    return (a + b) + (c + d)


@inner
def _exp(x: float) -> float:
    """For x up to zero, to twelve digits. Unlike the C library's, it lets a loop vectorize."""
    x = x if x > -700.0 else -700.0
    shifted = x * (1 / math.log(2)) + _ROUNDING
    rest, c = x - (shifted - _ROUNDING) * math.log(2), _TAYLOR
    square = rest * rest
    even = ((((c[0] * square + c[2]) * square + c[4]) * square + c[6]) * square + c[8]) * square
    odd = (((c[1] * square + c[3]) * square + c[5]) * square + c[7]) * square + c[9]
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return (even + odd * rest + 1.0) * power


@compiled
def count_candidates(column: np.ndarray, candidates: Codes, counts: Floats) -> None:
    """Class x draw. The last row of `counts` is for a class that is no candidate."""
    for item in range(len(column)):
        for draw in range(counts.shape[1]):
            at = np.int64(column[item, draw])
            counts[candidates[item, at] if at < FEW else len(counts) - 1, draw] += 1


@compiled
def count_answers(
    item: Codes, rater: Codes, answer: Codes, truth: np.ndarray, counts: Codes
) -> None:
    classes = counts.shape[1]
    for row in range(len(item)):
        own, given, drawn = rater[row], answer[row], truth[item[row]]
        if classes == 1:
            _add_matches(counts[own, 0, 0], drawn, given)
        elif classes <= _COMPARED_CLASSES:
            for true in range(classes):
                _add_matches(counts[own, true, given], drawn, true)
        else:
            for draw in range(len(drawn)):
                counts[own, drawn[draw], given, draw] += 1


@inner
def _add_matches(counts: Codes, drawn: np.ndarray, label: int) -> None:
    for draw in range(len(counts)):
        counts[draw] += np.int32(drawn[draw]) == np.int32(label)
