"""The probability of an item's ratings, given its label and its features."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicast.models.idbcc.state import Tables
from dicast.numerics.arrays import Flags, Floats, Integers, Singles, diagonal
from dicast.numerics.compile import compiled, inner
from dicast.ratings import Block

_MOST_TABLE_ENTRIES = 2**20  # beyond this, cache misses cost more than the look-ups save
_LEAST_PROBABILITY = 1e-30  # of one rating; single precision holds it
_FEW_RATINGS = 6  # so many of those cannot underflow


def odds_of(logits: Floats) -> Floats:
    """The odds of each answer against the right one, for matrices in the last two axes."""
    odds = logits - np.diagonal(logits, axis1=-2, axis2=-1)[..., None]
    return np.exp(odds, out=odds)


def tabulate(
    baseline: Floats, odds: Floats, weight: Floats, ratings: int, interactions: Floats
) -> Tables:
    """Tables for as many of the commonest features as `ratings` look-ups will repay."""
    raters, classes, _ = baseline.shape
    combinations = min(ratings / (2 * raters * classes), _MOST_TABLE_ENTRIES / baseline.size)
    common = np.argsort(-weight, kind="stable")[: int(math.log2(max(combinations, 1.0)))]
    bit = np.zeros(len(odds), np.int64)
    bit[common] = 1 << np.arange(len(common))
    rows = np.empty((1 << len(common), *baseline.shape))
    rows[0] = baseline
    for feature in common:
        having = rows[bit[feature] : 2 * bit[feature]]
        np.multiply(rows[: bit[feature]], odds[feature], out=having)
        if interactions.size:
            others = (np.arange(bit[feature])[:, None] & bit) > 0
            having *= np.exp(-(others @ interactions[feature, :, :raters]))[:, :, None, None]
            diagonal(having)[:] = 1.0
    # Single precision, because the items' update is bound by how much of this fits in the cache.
    by_answer = np.empty(rows.shape, np.float32)
    _normalise(rows.reshape(-1, classes, classes), by_answer.reshape(-1, classes, classes))
    return Tables(rows, by_answer, bit, odds, interactions)


@compiled
def _normalise(matrices: Floats, transposed: Singles) -> None:
    """Fill `transposed` with each matrix, its rows scaled to sum to one."""
    classes = matrices.shape[1]
    for index in range(len(matrices)):
        for label in range(classes):
            total = 0.0
            for answer in range(classes):
                total += matrices[index, label, answer]
            scale = 1.0 / total
            for answer in range(classes):
                share = matrices[index, label, answer] * scale
                transposed[index, answer, label] = max(share, _LEAST_PROBABILITY)


Pattern = tuple[int, int]
"""An item's features: the combination of the tabulated ones, and how many are in `Lookup.rare`."""


class Lookup(NamedTuple):
    """The tables as one block reads them. Unsigned places spare Numba's test for negative ones."""

    tables: Tables
    block: Block
    by_answer: Singles  # this and the next two are the tables' arrays, flattened
    rows: Floats
    odds: Floats
    stride: int  # from one combination, or one feature, to the next
    place: NDArray[np.uint32]  # of each rating's entries within a combination of `by_answer`
    rare: Integers  # room for the present item's features that are not tabulated


def lookup_for(tables: Tables, block: Block) -> Lookup:
    classes = tables.odds.shape[3]
    flat = tables.by_answer.ravel(), tables.rows.ravel(), tables.odds.ravel()
    place = ((block.rater * classes + block.answer) * classes).view(np.uint32)
    rare = np.empty(len(tables.bit) + 1, np.int64)
    return Lookup(tables, block, *flat, tables.rows[0].size, place, rare)


@inner
def pattern_of(lookup: Lookup, membership: Flags) -> Pattern:
    combination, count = 0, 0
    for feature in range(membership.size):
        # Written without branches, which would be mispredicted for every other item.
        has, bit = int(membership[feature]), lookup.tables.bit[feature]
        combination += has * bit
        lookup.rare[count] = feature
        count += has * int(bit == 0)
    return combination, count


@inner
def flipped(lookup: Lookup, pattern: Pattern, feature: int) -> Pattern:
    """`pattern` with `feature` added or taken away. Both stay valid until the next flip."""
    combination, count = pattern
    if lookup.tables.bit[feature]:
        return combination ^ lookup.tables.bit[feature], count
    for index in range(count):
        if lookup.rare[index] == feature:
            lookup.rare[index], lookup.rare[count - 1] = lookup.rare[count - 1], feature
            return combination, count - 1
    lookup.rare[count] = feature
    return combination, count + 1


@inner
def log_unit(lookup: Lookup, item: int, pattern: Pattern, label: int) -> float:
    """The log of a unit for the item's likelihoods that keeps them in range near this state."""
    if lookup.block.start[item + 1] - lookup.block.start[item] <= _FEW_RATINGS:
        return 0.0
    product, log_rest = _product(lookup, item, pattern, label)
    return 0.0 if log_rest == 0.0 else log_rest + math.log(product)


@inner
def likelihood(lookup: Lookup, item: int, pattern: Pattern, label: int, unit: float) -> float:
    """The probability of all the item's ratings, over `exp(unit)`. Most items need no log."""
    product, log_rest = _product(lookup, item, pattern, label)
    if log_rest == 0.0 and unit == 0.0:
        return product
    return math.exp(min(log_rest + math.log(product) - unit, 600.0))


@inner
def _product(lookup: Lookup, item: int, pattern: Pattern, label: int) -> tuple[float, float]:
    """The probability of all the item's ratings, as a factor and the log of another."""
    combination, rare_count = pattern
    base = np.uint64(combination * lookup.stride + label)
    product, log_rest = 1.0, 0.0
    for row in range(np.uint64(lookup.block.start[item]), np.uint64(lookup.block.start[item + 1])):
        if rare_count == 0:
            product *= lookup.by_answer[base + lookup.place[row]]
        else:
            product *= _untabulated(lookup, row, pattern, label)
        if product < 1e-200:
            product, log_rest = 1.0, log_rest + math.log(product)
    return product, log_rest


@inner
def _untabulated(lookup: Lookup, row: int, pattern: Pattern, label: int) -> float:
    """The probability of one rating of an item that has rare features."""
    combination, rare_count = pattern
    classes = lookup.tables.odds.shape[3]
    first = (lookup.block.rater[row] * classes + label) * classes
    given, normaliser, scale = 0.0, 0.0, 1.0
    if lookup.tables.interactions.size:
        scale = math.exp(-_rare_interactions(lookup, lookup.block.rater[row], pattern))
    for answer in range(classes):
        at = first + answer
        odds = lookup.rows[np.uint64(combination * lookup.stride + at)]
        odds *= 1.0 if answer == label else scale
        odds *= lookup.odds[np.uint64(lookup.rare[0] * lookup.stride + at)]
        for index in range(1, rare_count):
            odds *= lookup.odds[np.uint64(lookup.rare[index] * lookup.stride + at)]
        normaliser += odds
        given += odds * int(answer == lookup.block.answer[row])
    return max(given / normaliser, _LEAST_PROBABILITY)


@inner
def _rare_interactions(lookup: Lookup, rater: int, pattern: Pattern) -> float:
    """The sum of the rater's amounts for the pairs that are not in the tables."""
    combination, rare_count = pattern
    amounts, total = lookup.tables.interactions, 0.0
    for index in range(rare_count):
        feature = lookup.rare[index]
        for other in range(len(amounts)):
            if combination & lookup.tables.bit[other]:
                total += amounts[feature, other, rater]
        for earlier in range(index):
            total += amounts[feature, lookup.rare[earlier], rater]
    return total
