"""The likelihood of one item's ratings, under each label and with each feature switched.

It is looked up if all the item's features are in the tables. Otherwise SIMD instructions apply the
rare ones to what was looked up, for every label at once or for eight features at once, which costs
little more than for one.
"""

import math
from typing import NamedTuple

import numpy as np

from dicast._data.columns import UNKNOWN
from dicast._data.ratings import Block
from dicast._utils.arrays import Flags, Floats, Integers
from dicast._utils.compile import inner
from dicast.models.idbcc.simd import WIDTH, filled, larger, load, prefetch, store
from dicast.models.idbcc.state import MIN_ODDS, NONE, Tables

_CACHE_LINE = 16  # single-precision numbers
CHUNK_SIZE = 6  # ratings whose product cannot underflow or overflow
_MANY_RATINGS = 60_000  # a block of this size repays a compile for its number of classes


class Workspace(NamedTuple):
    """The tables and a block, with work arrays for one item."""

    tables: Tables
    block: Block
    right: Floats  # answer x true class: one where they are the same, and zero elsewhere
    wrong: Floats  # the opposite
    members: Integers  # the item's features that are not looked up
    rows: Floats  # rating x answer: its probability, given the label and the features
    values: Floats  # the result of the functions below
    logs: Floats  # of factors that were taken from `values` to keep them in range
    constant: tuple[int, ...]  # its length, if any, is the number of classes at compile time


class Pattern(NamedTuple):
    """An item's features."""

    combination: int  # of the tabulated ones
    rare: int  # the number of others


def workspace_for(tables: Tables, block: Block) -> Workspace:
    features, _, classes, width = tables.by_label.shape
    right, members = np.eye(classes, width), np.empty(features + 1, np.int64)
    rows = np.empty((np.diff(block.start).max(initial=0), classes))
    values, logs = np.zeros((2, 2 * width))
    repays = len(block.rater) >= _MANY_RATINGS and classes <= 2 * WIDTH
    constant = (0,) * classes if repays and not tables.interactions.size else ()
    return Workspace(tables, block, right, 1 - right, members, rows, values, logs, constant)


@inner
def sizes(work: Workspace) -> tuple[int, int]:
    """The number of classes, and that padded to the SIMD width. As constants, they unroll loops."""
    classes = len(work.constant) if len(work.constant) else len(work.right)
    return classes, (classes + WIDTH - 1) & -WIDTH


@inner
def interacting(work: Workspace) -> bool:
    return len(work.constant) == 0 and work.tables.interactions.size > 0


@inner
def pattern_of(work: Workspace, has: Flags) -> Pattern:
    combination, rare = 0, 0
    for feature in range(has.size):
        # Written without branches, which would be mispredicted for every other item.
        member, bit = int(has[feature]), work.tables.bit[feature]
        combination += member * bit
        rare += member * int(bit == 0)
    return Pattern(combination, rare)


@inner
def with_member(pattern: Pattern, bit: int, change: int) -> Pattern:
    """After a feature with that `bit` has come (1), gone (-1) or neither (0)."""
    return Pattern(pattern.combination + change * bit, pattern.rare + change * int(bit == 0))


@inner
def _list_members(work: Workspace, has: Flags, pattern: Pattern, excluded: int) -> tuple[int, int]:
    """The combination to look up, and how many `members` are to be applied to it.

    Features that interact are all applied one by one.
    """
    count, every = 0, interacting(work)
    for feature in range(has.size if every or pattern.rare else 0):
        work.members[np.uint64(count)] = feature
        count += has[feature] & (feature != excluded) & (every | (work.tables.bit[feature] == 0))
    return 0 if every else pattern.combination, count


@inner
def prefetch_item(work: Workspace, item: int, label: int, pattern: Pattern) -> None:
    """Ask for the entries that an item will need if it keeps its label and its features.

    With many raters the tables outgrow the nearer caches, and the update would wait for them.
    """
    tables, (classes, _), size = work.tables, sizes(work), work.tables.baseline.size
    for row in range(np.uint64(work.block.start[item]), np.uint64(work.block.start[item + 1])):
        matrix = work.block.rater[row] * classes * classes
        for line in range(0, classes * classes, _CACHE_LINE):
            prefetch(tables.by_answer, pattern.combination * size + matrix + line)
        at, bit = matrix + work.block.answer[row] * classes + label, 1
        while bit * size < tables.by_answer.size - WIDTH:
            prefetch(tables.by_answer, (pattern.combination ^ bit) * size + at)
            bit *= 2
        for line in range(0, classes * WIDTH, _CACHE_LINE):
            prefetch(tables.by_feature, (matrix + label * classes) * WIDTH + line)


@inner
def _rescale_values(work: Workspace, size: int) -> bool:
    """Move extreme `values` into `logs`, before another chunk. Returns whether any moved."""
    rescaled = False
    for position in range(size):
        if not 1e-100 < work.values[position] < 1e100:
            work.logs[position] += math.log(work.values[position])
            work.values[position], rescaled = 1.0, True
    return rescaled


@inner
def interaction_with(work: Workspace, rater: int, count: int, feature: int) -> float:
    """The sum of the rater's interactions of `feature` with the first `count` members."""
    total = 0.0
    for position in range(count):
        total += work.tables.interactions[feature, work.members[position], rater]
    return total


@inner
def interaction_among(work: Workspace, rater: int, count: int) -> float:
    total = 0.0
    for position in range(count):
        total += interaction_with(work, rater, position, work.members[position])
    return total


@inner
def label_likelihoods(
    work: Workspace, item: int, has: Flags, pattern: Pattern, paired: int
) -> None:
    """The likelihood of each label, up to a factor: without the `paired` feature, then with it.

    The `pattern` leaves that feature out.
    """
    bit = 0 if paired == NONE else work.tables.bit[paired]
    tabulated = pattern.rare == 0 and (bit > 0 or paired == NONE)
    combination, count = pattern.combination, 0
    if not tabulated:
        combination, count = _list_members(work, has, pattern, paired)
    first, last = work.block.start[item], work.block.start[item + 1]
    classes, width = sizes(work)
    for offset in range(0, 2 * width, WIDTH):
        store(work.values, offset, filled(1.0))
    rescaled = False
    for begin in range(first, last, CHUNK_SIZE):
        if begin > first:
            rescaled |= _rescale_values(work, 2 * width)
        chunk = begin, min(begin + CHUNK_SIZE, last)
        for offset in range(0, width, WIDTH):
            if tabulated:
                _look_up_chunk(work, chunk, offset, combination, bit)
            else:
                _compute_chunk(work, chunk, offset, combination, count, paired)
    if not rescaled:
        return
    gold, top = work.block.gold[item], -math.inf
    for state in range(2 * width):
        work.logs[state] += math.log(work.values[state])
        possible = state % width < classes and (state < width or paired != NONE)
        if possible and (gold == UNKNOWN or gold == state % width):
            top = max(top, work.logs[state])
    for state in range(2 * width):
        work.values[state], work.logs[state] = math.exp(min(work.logs[state] - top, 0.0)), 0.0


@inner
def _look_up_chunk(
    work: Workspace, chunk: tuple[int, int], offset: int, combination: int, bit: int
) -> None:
    (classes, width), table, size = (sizes(work), work.tables.by_answer, work.tables.baseline.size)
    without, having = load(work.values, offset), load(work.values, width + offset)
    for row in range(np.uint64(chunk[0]), np.uint64(chunk[1])):
        at = (work.block.rater[row] * classes + work.block.answer[row]) * classes + offset
        without = without * load(table, combination * size + at)
        having = having * load(table, (combination + bit) * size + at)
    store(work.values, offset, without)
    store(work.values, width + offset, having)


@inner
def _compute_chunk(
    work: Workspace, chunk: tuple[int, int], offset: int, combination: int, count: int, paired: int
) -> None:
    tables, (classes, width) = work.tables, sizes(work)
    size, least = len(tables.baseline) * classes * width, filled(MIN_ODDS)
    without, having = load(work.values, offset), load(work.values, width + offset)
    for row in range(np.uint64(chunk[0]), np.uint64(chunk[1])):
        rater, given = work.block.rater[row], work.block.answer[row]
        scale = extra = filled(1.0)
        if interacting(work):
            scale = filled(math.exp(-interaction_among(work, rater, count)))
            if paired != NONE:
                extra = filled(math.exp(-interaction_with(work, rater, count, paired)))
        without_pair = with_pair = without_total = with_total = filled(0.0)
        start = combination * tables.baseline.size + offset
        for answer in range(classes):
            odds = load(tables.by_answer, start + (rater * classes + answer) * classes)
            at = (rater * classes + answer) * width + offset
            for member in range(count):
                odds = odds * load(tables.by_label, at + work.members[member] * size)
            more = odds * load(tables.by_label, at + max(paired, 0) * size)
            if interacting(work):
                right = load(work.right, answer * width + offset)
                wrong = load(work.wrong, answer * width + offset) * scale
                odds, more = odds * (right + wrong), more * (right + wrong * extra)
            without_total, with_total = without_total + odds, with_total + more
            # A choice by multiplying, since a branch would be mispredicted for most ratings.
            chosen = filled(work.right[np.uint32(given), answer])
            without_pair, with_pair = without_pair + odds * chosen, with_pair + more * chosen
        without = without * larger(without_pair / without_total, least)
        having = having * larger(with_pair / with_total, least)
    store(work.values, offset, without)
    store(work.values, width + offset, having)


@inner
def look_up_feature(work: Workspace, item: int, label: int, combination: int, bit: int) -> float:
    """The likelihood with a tabulated feature over that without, for an item with no rare ones."""
    (classes, _), table, size = sizes(work), work.tables.by_answer, work.tables.baseline.size
    off, on = (combination & ~bit) * size + label, (combination | bit) * size + label
    without, having, log_rest = 1.0, 1.0, 0.0
    for row in range(np.uint64(work.block.start[item]), np.uint64(work.block.start[item + 1])):
        at = (work.block.rater[row] * classes + work.block.answer[row]) * classes
        without *= table[np.uint64(off + at)]
        having *= table[np.uint64(on + at)]
        if without * having < 1e-200:
            without, having, log_rest = 1.0, 1.0, log_rest + math.log(having / without)
    return _bounded(having / without, log_rest) if log_rest else having / without


@inner
def _bounded(factor: float, log_rest: float) -> float:
    return math.exp(min(max(log_rest + math.log(factor), -600.0), 600.0))


@inner
def fill_rows(work: Workspace, item: int, label: int, has: Flags, pattern: Pattern) -> int:
    """Fill `rows` for the two functions below. Returns the number of `members`."""
    tables, (classes, _), first = work.tables, sizes(work), np.uint64(work.block.start[item])
    (combination, count), true = _list_members(work, has, pattern, NONE), np.uint32(label)
    for row in range(first, np.uint64(work.block.start[item + 1])):
        rater, shares = np.uint32(work.block.rater[row]), work.rows[row - first]
        at = combination * tables.baseline.size + work.block.rater[row] * classes * classes + label
        for answer in range(classes):
            shares[answer] = tables.by_answer[np.uint64(at + answer * classes)]
        if not count:
            continue
        if interacting(work):
            shares[true] *= math.exp(interaction_among(work, int(rater), count))
        for position in range(count):
            odds = tables.by_label[np.uint64(work.members[position]), rater]
            for answer in range(classes):
                shares[answer] *= odds[answer, true]
        total = 0.0
        for answer in range(classes):
            total += shares[answer]
        scale = 1.0 / total
        for answer in range(classes):
            shares[answer] *= scale
    return count


@inner
def added_ratios(work: Workspace, item: int, label: int, vector: int) -> None:
    """For one `vector` of features, the likelihood if each were added over the present one."""
    table, (classes, _) = work.tables.by_feature, sizes(work)
    first, last, rescaled = work.block.start[item], work.block.start[item + 1], False
    store(work.values, 0, filled(1.0))
    for begin in range(first, last, CHUNK_SIZE):
        if begin > first:
            rescaled |= _rescale_values(work, WIDTH)
        given = normalisers = filled(1.0)
        for row in range(begin, min(begin + CHUNK_SIZE, last)):
            matrix = vector * table.shape[1] + work.block.rater[np.uint64(row)]
            at, normaliser = (matrix * classes + label) * classes * WIDTH, filled(0.0)
            for answer in range(classes):
                share = filled(work.rows[np.uint64(row - first), answer])
                normaliser = normaliser + share * load(table, at + answer * WIDTH)
            given = given * load(table, at + work.block.answer[np.uint64(row)] * WIDTH)
            normalisers = normalisers * normaliser
        store(work.values, 0, load(work.values, 0) * (given / normalisers))
    for lane in range(WIDTH if rescaled else 0):
        work.values[lane], work.logs[lane] = _bounded(work.values[lane], work.logs[lane]), 0.0


@inner
def one_ratio(work: Workspace, item: int, label: int, count: int, feature: int, had: bool) -> float:
    """The likelihood with a feature over that without, given the item's other features."""
    ratio, log_rest, true = 1.0, 0.0, np.uint32(label)
    first, lane = np.uint64(work.block.start[item]), np.uint32(work.tables.lane[feature])
    table, own = work.tables.by_feature[lane // WIDTH], np.uint32(lane % WIDTH)
    for row in range(first, np.uint64(work.block.start[item + 1])):
        rater, given = np.uint32(work.block.rater[row]), work.block.answer[row]
        odds, shares = table[rater, true], work.rows[row - first]
        change, normaliser, scale = np.float64(odds[np.uint32(given), own]), 0.0, 1.0
        if interacting(work):
            scale = math.exp(-interaction_with(work, int(rater), count, feature))
            change *= 1.0 if given == label else scale
        for answer in range(sizes(work)[0]):
            factor = np.float64(odds[answer, own])
            if interacting(work) and answer != label:
                factor *= scale
            normaliser += shares[answer] / factor if had else shares[answer] * factor
        ratio *= change * normaliser if had else change / normaliser
        if not 1e-100 < ratio < 1e100:
            ratio, log_rest = 1.0, log_rest + math.log(ratio)
    return _bounded(ratio, log_rest) if log_rest else ratio
