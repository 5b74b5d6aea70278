"""The likelihood of a block's ratings with each item's label and features summed out.

With K features an item is in one of `classes * 2**K` states. State `label * 2**K + pattern` has
feature k if bit k of `pattern` is set. Arrays over states are padded to the SIMD width.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.columns import UNKNOWN
from dicast._data.ratings import Block
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.compile import compiled, inner
from dicast._utils.numerics.variates import index_at
from dicast.models.idbcc.simd import WIDTH, filled, load, store, total_of
from dicast.models.idbcc.state import Items

LEAST_PROBABILITY = 1e-18
_CHUNK_SIZE, _SMALL = 14, 1e-40  # so many ratings cannot make a weight this small underflow


class Mixture(NamedTuple):
    table: Floats  # rater x answer x state: the answer's probability
    patterns: Floats  # the prior probability of each pattern


class ExpectedCounts(NamedTuple):
    """Sums over items of the posterior probability of each state."""

    log_likelihood: float
    answers: Floats  # rater x answer x state
    states: Floats


class SortedBlock(NamedTuple):
    """A block's items in an order that makes loops predictable: by prior, then by their ratings."""

    order: Integers  # the item in each place
    start: Integers
    cell: Integers  # of each rating: rater * classes + answer
    priors: Floats  # row x class: the distinct priors of a label
    row: Codes  # of each item

    @classmethod
    def of(cls, block: Block, log_prior: Floats) -> "SortedBlock":
        (rows, classes), counts = log_prior.shape, np.diff(block.start)
        row = np.where(block.gold == UNKNOWN, np.arange(len(counts)) % rows, rows + block.gold)
        order = np.argsort(row * (counts.max(initial=0) + 1) + counts, kind="stable")
        start = np.append(0, counts[order].cumsum())
        moved = np.arange(start[-1]) + np.repeat(block.start[order] - start[:-1], counts[order])
        cell = (block.rater.astype(np.int64) * classes + block.answer)[moved]
        priors = np.vstack([np.exp(log_prior), np.eye(classes)])
        return cls(order, start, cell, priors, row[order].astype(np.int32))


def expected_counts(mixture: Mixture, block: SortedBlock) -> ExpectedCounts:
    return ExpectedCounts(*_add_items(mixture.table, mixture.patterns, *block[1:]))


def draw_items(
    rng: Generator, mixture: Mixture, serial: Integers, block: SortedBlock, items: Items
) -> Items:
    """Draw each item's label together with all its features, which have the ids `serial`."""
    uniform, work = rng.random(len(block.row)), np.zeros((2, mixture.table.shape[2]))
    drawn, state = np.empty((2, len(uniform)), np.int32)
    _draw_states(mixture.table, mixture.patterns, *block[1:], uniform, drawn, work)
    state[block.order] = drawn
    labels, pattern = np.divmod(state, np.int32(len(mixture.patterns)))
    has = (pattern[:, None] >> np.arange(len(serial))) & 1 == 1
    return Items(labels, serial, has, items.label_probabilities, has.astype(np.float32))


@inner
def _fill_prior(patterns: Floats, classes: Floats, prior: Floats) -> None:
    for label in range(classes.size):
        for pattern in range(patterns.size):
            prior[label * patterns.size + pattern] = classes[label] * patterns[pattern]


@inner
def _multiply(
    table: Floats, cell: Integers, first: int, last: int, before: Floats, weights: Floats
) -> float:
    """Put into `weights` the product of `before` and some ratings' rows, and return their sum."""
    size, sums = weights.size, filled(0.0)
    for offset in range(0, size, WIDTH):
        product = load(before, offset)
        for row in range(np.uint64(first), np.uint64(last)):
            product = product * load(table, cell[row] * size + offset)
        store(weights, offset, product)
        sums = sums + product
    return float(total_of(sums))


@inner
def _weigh_states(
    table: Floats, cell: Integers, first: int, last: int, prior: Floats, weights: Floats
) -> tuple[float, float]:
    """Prior times likelihood, less a factor. Returns their sum, and the log of that factor."""
    end, log_factor = min(first + _CHUNK_SIZE, last), 0.0
    total = _multiply(table, cell, first, end, prior, weights)
    while end < last:
        if total < _SMALL:
            log_factor += math.log(total)
            for offset in range(0, weights.size, WIDTH):
                store(weights, offset, load(weights, offset) * filled(1.0 / total))
        total = _multiply(table, cell, end, min(end + _CHUNK_SIZE, last), weights, weights)
        end += _CHUNK_SIZE
    return total, log_factor


@compiled
def _add_items(
    table: Floats,
    patterns: Floats,
    start: Integers,
    cell: Integers,
    priors: Floats,
    row: Codes,
) -> tuple[float, Floats, Floats]:
    # Arrays that are made here are aligned for vectors, which NumPy's need not be.
    answers, size = np.zeros(table.shape), table.shape[2]
    prior, weights, states = np.zeros(size), np.zeros(size), np.zeros(size)
    log_likelihood, pending = 0.0, 1.0  # `pending` is a product whose log is yet to be added
    for item in range(row.size):
        if item == 0 or row[item] != row[item - 1]:
            _fill_prior(patterns, priors[row[item]], prior)
        total, log_factor = _weigh_states(table, cell, start[item], start[item + 1], prior, weights)
        log_likelihood += log_factor
        if pending * total < 1e-200:
            log_likelihood, pending = log_likelihood + math.log(pending), 1.0
        pending *= total
        scale = filled(1.0 / total)
        for offset in range(0, weights.size, WIDTH):
            posterior = load(weights, offset) * scale
            store(states, offset, load(states, offset) + posterior)
            for rating in range(np.uint64(start[item]), np.uint64(start[item + 1])):
                at = cell[rating] * weights.size + offset
                store(answers, at, load(answers, at) + posterior)
    return log_likelihood + math.log(pending), answers, states


@compiled
def _draw_states(
    table: Floats,
    patterns: Floats,
    start: Integers,
    cell: Integers,
    priors: Floats,
    row: Codes,
    uniform: Floats,
    state: Codes,
    work: Floats,
) -> None:
    prior, weights = work[0], work[1]
    for item in range(row.size):
        if item == 0 or row[item] != row[item - 1]:
            _fill_prior(patterns, priors[row[item]], prior)
        total, _ = _weigh_states(table, cell, start[item], start[item + 1], prior, weights)
        state[item] = index_at(weights, weights.size, uniform[item] * total)
