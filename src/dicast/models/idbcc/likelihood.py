"""The probability of an item's ratings, given its label and its features."""

import math

import numpy as np

from dicast.models.idbcc.state import Tables
from dicast.numerics.arrays import Flags, Floats, Integers
from dicast.numerics.compile import compiled, inner
from dicast.ratings import Block

_MOST_TABLE_ENTRIES = 2**20  # beyond this, cache misses cost more than the look-ups save


def odds_of(logits: Floats) -> Floats:
    """The odds of each answer against the right one, for matrices in the last two axes."""
    odds = logits - np.diagonal(logits, axis1=-2, axis2=-1)[..., None]
    return np.exp(odds, out=odds)


def confusions_of(logits: Floats) -> Floats:
    """The softmax of each row."""
    odds: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def tabulate(baseline: Floats, odds: Floats, weight: Floats, ratings: int) -> Tables:
    """Tables for as many of the commonest features as `ratings` look-ups will repay."""
    raters, classes, _ = baseline.shape
    combinations = min(ratings / (raters * classes), _MOST_TABLE_ENTRIES / baseline.size)
    common = np.argsort(-weight, kind="stable")[: int(math.log2(max(combinations, 1.0)))]
    bit = np.zeros(len(odds), np.int64)
    bit[common] = 1 << np.arange(len(common))
    probability = np.empty((1 << len(common), *baseline.shape))
    probability[0] = baseline
    for feature in common:
        np.multiply(
            probability[: bit[feature]],
            odds[feature],
            out=probability[bit[feature] : 2 * bit[feature]],
        )
    transposed = np.empty_like(probability)
    _normalise(probability.reshape(-1, classes, classes), transposed.reshape(-1, classes, classes))
    return Tables(probability, np.log(transposed, out=transposed), bit, odds)


@compiled
def _normalise(matrices: Floats, transposed: Floats) -> None:
    classes = matrices.shape[1]
    for index in range(len(matrices)):
        for label in range(classes):
            total = 0.0
            for answer in range(classes):
                total += matrices[index, label, answer]
            scale = 1.0 / total
            for answer in range(classes):
                matrices[index, label, answer] *= scale
                transposed[index, answer, label] = matrices[index, label, answer]


@inner
def pattern_of(tables: Tables, membership: Flags, item: int, rare: Integers) -> tuple[int, int]:
    """The item's combination of tabulated features, and how many others it has, put in `rare`."""
    combination, count = 0, 0
    for feature in range(tables.bit.size):
        # Written without branches, which would be mispredicted for every other item.
        has = int(membership[item, feature])
        combination += has * tables.bit[feature]
        rare[count] = feature
        count += has * int(tables.bit[feature] == 0)
    return combination, count


@inner
def log_likelihood(
    tables: Tables, block: Block, item: int, pattern: tuple[int, int], rare: Integers, label: int
) -> float:
    """The log probability of all the item's ratings."""
    combination, rare_count = pattern
    total = 0.0
    if rare_count == 0:
        for row in range(block.start[item], block.start[item + 1]):
            total += tables.log_probability[combination, block.rater[row], block.answer[row], label]
        return total
    product = 1.0
    for row in range(block.start[item], block.start[item + 1]):
        rater, given, normaliser = block.rater[row], 0.0, 0.0
        for answer in range(tables.odds.shape[3]):
            odds = tables.probability[combination, rater, label, answer]
            for index in range(rare_count):
                odds *= tables.odds[rare[index], rater, label, answer]
            normaliser += odds
            given = odds if answer == block.answer[row] else given
        product *= given / normaliser
        if product < 1e-100:
            total += math.log(product)
            product = 1.0
    return total + math.log(product)
